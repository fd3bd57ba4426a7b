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
}, bs.stat.flags)

local options = bs.stat.options(flags)

-- Counts once. With -I, prints each interval and returns their sum.
---@param session bs.Session
---@param printer bs.StatPrinter
---@return bs.Counts
local function count(session, printer)
  if flags.delay and options.child then
    options.child:wait(flags.delay)
  elseif flags.delay then
    bs.sleep(flags.delay)
  end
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

return bs.with(bs.stat.printer(flags), function(printer)
  local runs = bs.stat.tally()
  local needs_stdout = (flags.json or flags.field_separator ~= nil) and printer.output.shares_stdout
  local status
  repeat
    if flags.command then
      options.child = bs.spawn(flags.command, { stdout_to_stderr = needs_stdout })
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
  until runs.count == flags["repeat"] or bs.interrupted()
  printer:total(runs:mean(), options.child)
  return status
end)
