-- Print each call of a function or hit of a probe point, or sum their stacks
local bs = require "bpfscript"

local FLUSH_SECONDS, MOST_LINES_HELD = 0.05, 1000

local flags = bs.script.parse(arg, {
  name = "trace.lua",
  summary = "Print each call of a function, or each hit of another probe point, with its arguments and stack.\n"
    .. "Or sum their stacks into a profile.",
  usage = "--at POINT [OPTIONS] [[--] COMMAND...]",
  command = true,
  examples = {
    "bpfscript trace.lua --at syscall:openat -- ls",
    "bpfscript trace.lua --at syscall:openat -f 'path = str(arg1), retval' --where 'retval < 0' -a",
    "bpfscript trace.lua --at uprobe:checkout -f duration --where 'duration > 5000000' --stack -p 1234",
    "bpfscript trace.lua --at uprobe:libc:malloc --sum arg0 --save malloc.pb.gz -- ./shop",
  },
}, function(parser)
  parser:option("--at", "Trace this probe point (see list.lua --points)."):argname("POINT"):count "*"
  parser
    :option("-f --fields", "Print these, and not the point's arguments.")
    :argname("[NAME=]EXPR,...")
    :count "*"
  bs.script.where_flag(parser, "Keep only the events for which this holds.")
  parser:flag("-g --stack", "Print each event's stack.")
  parser:option("--sum", "Sum this by stack, and print no events. 1 counts them."):argname "EXPR"
  parser:option("--save", "Save those sums, by default of 1, for report.lua."):argname "FILE"
  parser:flag("--whole-stacks", "Show every frame of those stacks.")
  bs.script.target_flags(parser)
  parser:flag("-i --no-inherit", "Leave out the targets' child processes.")
  bs.script.duration_flag(parser)
  bs.script.output_flags(parser)
  parser:option("--buffer", "Megabytes for unread events."):argname("MB"):convert(bs.script.integer(1, 1024))
  parser:option("--memory", "Megabytes for stacks."):argname("MB"):convert(bs.script.integer(1, 2 ^ 20))
  parser:option("--max-points", "Let --at match this many."):argname("N"):convert(bs.script.integer(1))
  parser:option("--method", "For kernel functions."):argname("METHOD"):choices { "auto", "fentry", "kprobe" }
end)

local sum = flags.sum or flags.save and "1"
if not flags.at[1] then
  bs.script.usage "--at is missing"
elseif sum and (flags.fields[1] or flags.json) then
  bs.script.usage "--sum and --save print no events, so they cannot be combined with -f or -j"
end

local options = bs.script.targets(flags)
options.at, options.fields, options.stack = flags.at, flags.fields[1] and flags.fields, flags.stack
options.where = flags.where
options.sum, options.inherit = sum == "1" or sum, not flags.no_inherit
options.buffer, options.memory =
  flags.buffer and flags.buffer * 2 ^ 20, flags.memory and flags.memory * 2 ^ 20
options.max_points, options.method = flags.max_points, flags.method

---@param session bs.TraceSession
---@param output bs.Output
---@return bs.TraceResult
local function print_events(session, output)
  local format, lines = bs.trace_format(session, { json = flags.json }), {}
  local function flush()
    if lines[1] then
      local held = lines
      lines = {}
      output:print(table.concat(held, "\n"))
    end
  end
  local events = session:events(flags.duration)
  -- Only now, so that the heading says that the probes are in place.
  output:print(format.heading)
  bs.with(bs.timer(FLUSH_SECONDS, flush), function()
    for event in events do
      lines[#lines + 1] = format.line(event)
      if #lines == MOST_LINES_HELD then
        flush()
      end
    end
  end)
  flush()
  local result = session:read()
  io.stderr:write(tostring(result), "\n")
  return result
end

---@param session bs.Session
---@param output bs.Output
---@param file? bs.RecordingFile
---@return bs.Profile
local function sum_stacks(session, output, file)
  local profile = session:run(flags.duration)
  if file then
    file:save(profile)
    io.stderr:write(
      ("Saved %s in %s\n"):format(bs.text.plural(profile.count, "event"), bs.text.printable(flags.save))
    )
  end
  if flags.output or not file then
    output:print(profile:top():text { whole_stacks = flags.whole_stacks })
  end
  return profile
end

return bs.with(bs.output(flags.output, { live = true, owner_only = true }), function(output)
  local file = flags.save and bs.record.file(flags.save)
  if flags.command then
    local needs_stdout = flags.json and output.shares_stdout or file and file.shares_stdout
    options.child = bs.spawn(flags.command, { stdout_to_stderr = needs_stdout })
  end
  local ok, result = pcall(function()
    return bs.with(bs.trace(options), function(session)
      return (sum and sum_stacks or print_events)(session, output, file)
    end)
  end)
  if file then
    file:close()
  end
  if not ok then
    bs.errors.try(function()
      return options.child and options.child:close()
    end)
    error(result, 0)
  end
  bs.script.notes(result.notes)
  return bs.script.end_command(options.child)
end)
