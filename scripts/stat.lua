-- Count what BPF programs, functions, commands, processes, CPUs or cgroups cost
local bs = require "bpfscript"

local flags = bs.script.parse(arg, {
  name = "stat.lua",
  summary = "Count what BPF programs (--prog) or the calls of any function (--at) cost.\n"
    .. "Or count the events of commands, processes, CPUs and cgroups, as perf stat does.",
  usage = "[OPTIONS] [[--] COMMAND...]",
  command = true,
  examples = {
    "bpfscript stat.lua --prog 42 --duration 5s",
    "bpfscript stat.lua --prog dev:eth0 -e instructions --hist -I 1000",
    "bpfscript stat.lua --at uprobe:./shop:checkout --hist -- ./shop",
    "bpfscript stat.lua --at syscall:read --by 'file(arg0)' --value retval -p 1234",
    "bpfscript stat.lua -- make",
    "bpfscript stat.lua -e cycles:u,instructions:u -r 5 -- ./benchmark",
    "bpfscript stat.lua -p 1234 --per-thread --duration 10s",
    "bpfscript stat.lua -a -A -e cs -I 1000 -x,",
    "bpfscript stat.lua --for-each-cgroup '^system.slice/' --bpf-counters -e cycles -j --duration 5s",
  },
}, function(parser)
  bs.stat.flags(parser)
  parser:option("--pre", "Run this shell command before each run, uncounted."):argname "COMMAND"
  parser:option("--post", "Run this one after each run."):argname "COMMAND"
end)

local options = bs.stat.options(flags)

-- Counts once. With -I, prints each interval and returns their sum.
---@param session bs.Session
---@param printer bs.StatPrinter
---@return bs.Counts
local function count(session, printer)
  bs.script.delay(flags.delay, options.child)
  if bs.interrupted() then
    return session:read()
  elseif not flags.interval then
    if not (options.child or flags.duration) and printer.output.is_terminal then
      bs.script.note "counting until Ctrl-C"
    end
    return session:run(flags.duration)
  end
  local intervals = bs.stat.tally()
  for delta in session:every(flags.interval, flags.duration) do
    printer:interval(delta)
    intervals:add(delta)
    if intervals.count == flags.interval_count then
      break
    end
  end
  return intervals:sum()
end

-- A program's name or id without --prog is taken for a command.
---@param failure any
local function add_hint(failure)
  local not_found = type(failure) == "table" and failure.status == 127
  if not_found and pcall(bs.programs, flags.command[1], { required = true }) then
    failure.hint = ("to measure that BPF program, use --prog %s"):format(flags.command[1])
  end
end

-- Runs the command of --pre or --post, if there is one.
---@param key "pre"|"post"
---@param spawning table  the options of bs.spawn
---@return string? complaint
local function run_hook(key, spawning)
  if flags[key] and not bs.interrupted() then
    local status = bs.with(bs.spawn({ "/bin/sh", "-c", flags[key] }, spawning), function(hook)
      return hook:wait()
    end)
    if status ~= 0 and not bs.interrupted() then
      return ("the command of --%s ended with status %d"):format(key, status)
    end
  end
end

return bs.with(bs.stat.printer(flags), function(printer)
  local runs = bs.stat.tally()
  local needs_stdout = (flags.json or flags.field_separator ~= nil) and printer.output.shares_stdout
  local spawning, status = { stdout_to_stderr = needs_stdout }, 0
  local complaint
  repeat
    complaint = run_hook("pre", spawning)
    if complaint or (flags.pre and bs.interrupted()) then
      break
    elseif flags.command then
      options.child = bs.spawn(flags.command, spawning)
    end
    local ok, result = pcall(function()
      return bs.with(bs.counters(options), function(session)
        return count(session, printer)
      end)
    end)
    status = options.child and options.child:close() or 0
    if not ok then
      add_hint(result)
      error(result, 0)
    end
    runs:add(result)
    complaint = run_hook("post", spawning)
  until complaint or runs.count == flags["repeat"] or bs.interrupted()
  if runs.count > 0 then
    printer:total(runs:mean(), options.child)
  end
  if complaint then
    io.stderr:write("bpfscript: ", complaint, "\n")
  end
  return complaint and 1 or status
end)
