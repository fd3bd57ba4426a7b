-- Show what grew and what shrank between two runs, and fail on a regression
local bs = require "bpfscript"

local STATUS = { pass = 0, error = 1, regressed = 3 }
local KEYS = {
  "stack",
  "frame",
  "func",
  "line",
  "prog",
  "helper",
  "comm",
  "cgroup",
  "executable",
  "command",
  "state",
  "waker",
  "cause",
}

local flags = bs.script.parse(arg, {
  name = "diff.lua",
  summary = "Show what grew and what shrank between two recordings, or two -j results\n"
    .. "of stat.lua, bench.lua or list.lua. Exits with 3 on a regression,\n"
    .. "and with 1 if something cannot be compared.",
  usage = "[OPTIONS] BEFORE AFTER",
  examples = {
    "bpfscript diff.lua main.json branch.json",
    "bpfscript diff.lua main.json branch.json --fail-above 5% --event run-time --floor 3ns",
    "bpfscript diff.lua main.json branch.json --fail-above 10% --event verified-insns,jited-bytes",
    "bpfscript diff.lua before.pb.gz after.pb.gz --by func",
    "bpfscript diff.lua before.pb.gz after.pb.gz -o change.html",
  },
}, function(parser)
  parser:argument("before", "The baseline.")
  parser:argument("after", "The run to judge.")
  parser:option("--fail-above", "Fail if a figure grew by more than this, such as 5%."):argname "PERCENT"
  parser
    :option("--floor", "Never fail on growth up to this: a count, or a time such as 3ns.")
    :argname "AMOUNT"
  parser
    :option("-e --event", "Only these events; in recordings, running, runnable or blocked.")
    :argname("EVENT,...")
    :count "*"
  parser:option("--prog", "Only these BPF programs: names or globs."):argname("NAME,..."):count "*"
  parser:flag("--totals", "Compare totals, not figures per second: for a fixed amount of work.")
  parser
    :option("--by", "List the changes in recordings by this.")
    :choices(KEYS)
    :argname("KEY")
    :default "stack"
  parser:option("--top", "List this many of them."):argname("N"):convert(bs.script.integer(0)):default "10"
  bs.script.output_flags(parser, { output = "NAME.html or NAME.svg draws two recordings." })
end)

---Commas separate the names, except between the slashes of an event such as cpu/event=0x3c,umask=0/.
---@param words string[]
---@return string[]?
local function event_names(words)
  local found = {}
  for _, word in ipairs(words) do
    -- Those commas become NULs while the list is split.
    local guarded = word:gsub("/[^/]*/", function(terms)
      return (terms:gsub(",", "\0"))
    end)
    for name in (guarded .. ","):gmatch "%s*(.-)%s*," do
      found[#found + 1] = name:gsub("%z", ",")
    end
  end
  if #found > 0 then
    return found
  end
end

local format = flags.output and bs.format_of(flags.output)
local inputs = { flags.before, flags.after }
if flags.floor and not flags.fail_above then
  bs.script.usage "--floor needs --fail-above"
end

local result = bs.compare(flags.before, flags.after, {
  fail_above = flags.fail_above,
  floor = flags.floor,
  event = event_names(flags.event),
  prog = bs.script.items(flags.prog, "--prog"),
  totals = flags.totals,
})

-- The report goes to the file of -o, unless the flame graph does.
local report_path = flags.output
if format then
  if not result.diff then
    bs.script.usage("%s needs two recordings: counts have no stacks to draw", flags.output)
  end
  result.diff:save(flags.output, { format = format, inputs = inputs })
  report_path = nil
end

local parts = { flags.json and result:json() or tostring(result) }
if result.diff and flags.top > 0 then
  local changes = result.diff:top(flags.top, flags.by)
  parts[2] = flags.json and changes:json() or "\n" .. tostring(changes)
end
bs.with(bs.output(report_path, { inputs = inputs }), function(output)
  output:print(table.concat(parts, "\n"))
end)

bs.script.notes(result.notes)
if result.verdict == "error" then
  io.stderr:write("bpfscript: ", result.summary, "\n")
elseif flags.fail_above or result.verdict ~= "pass" then
  io.stderr:write(result.summary, "\n")
end
return STATUS[result.verdict]
