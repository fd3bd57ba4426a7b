-- Show where the time in a recording went, or convert it for another tool
local bs = require "bpfscript"

local DEFAULT_INPUT = "bpfscript.pb.gz"
local TABLE_ROWS, ALL_ROWS = 20, 2 ^ 53
local FORMATS = "folded html svg pprof perf perfetto"
local KEYS = "comm pid tid cgroup executable command host state activity waker waker_comm cause "
  .. "span frame stack prog func line helper"

local flags = bs.script.parse(arg, {
  name = "report.lua",
  summary = "Show where the time in a recording went, or convert it for another tool.",
  usage = "[OPTIONS] [FILE...]",
  examples = {
    "bpfscript report.lua                                # the split of wall time, the largest causes",
    "bpfscript report.lua --state blocked --exclude idle --by comm,cause",
    "bpfscript report.lua --waker 4711 --exclude frame=epoll_wait --whole-stacks",
    "bpfscript report.lua --cause futex --by stack",
    "bpfscript report.lua --callers fsync",
    "bpfscript report.lua --waits --from 14:05:09 --to 14:05:12",
    "bpfscript report.lua --spans",
    "bpfscript report.lua --against-typical -o slow.html",
    "bpfscript report.lua --critical-path                # after record.lua --off-cpu --timeline",
    "bpfscript report.lua -i web1.pb.gz -i web2.pb.gz -o fleet.html",
    "bpfscript report.lua -i after.pb.gz --diff before.pb.gz -o change.svg",
  },
}, function(parser)
  local function option(names, value, help)
    return parser:option(names, help):argname(value)
  end
  local one_of = bs.script.choice
  parser:argument("file", "The same as -i."):args "*"
  option(
    "-i --input",
    "FILE",
    "A recording, pprof file, folded stacks or perf script's text; several are merged. Default: "
      .. DEFAULT_INPUT
      .. "."
  ):count "*"
  option("--diff", "BEFORE", "Show what changed since this recording."):count "*"
  parser:flag("--against-typical", "Show what a slow span has more of than a typical one.")
  option("--unit", "UNIT", "What folded stacks weigh in: ns, us, ms or s."):convert(one_of "ns us ms s")
  option(
    "--values",
    "NAME",
    "Which values of a pprof file to read, such as alloc_space, or which of perf's events."
  )
  parser:flag("--critical-path", "Keep only the time that decided when the command, or one --span, ended.")
  option("--path-of", "ID", "Take the critical path of this process or thread."):convert(bs.script.integer(1))
  bs.report.filter_flags(parser)
  parser:mutex(
    option("--by", "KEY,...", "Add up by one or more of " .. KEYS:gsub(" ", ", ") .. "."):count "*",
    parser:flag("--waits", "List the long waits by time."),
    parser:flag("--spans", "List the slowest spans, below a histogram of all."),
    parser:flag("--tree", "Show the tree of callers, from the innermost frames."),
    option("--callers", "FUNCTION", "Show the tree of what calls a function."),
    option("--callees", "FUNCTION", "Show the tree of what a function calls.")
  )
  option("--top", "N", "Show the N largest."):convert(bs.script.integer(1))
  parser:flag("--idle", "Do not fold the waits of idle threads into one line.")
  parser:flag("--whole-stacks", "Show every frame of each stack.")
  local format_help = "Write " .. FORMATS:gsub(" ", ", ") .. "; the ending of -o also chooses."
  option("--format", "FORMAT", format_help):convert(one_of(FORMATS))
  option("--title", "TEXT", "The title of a flame graph.")
  bs.script.output_flags(parser)
  bs.report.perf_flags(parser)
end)

local by = bs.script.items(flags.by, "--by", bs.script.choice(KEYS))
local format = flags.format
if flags.output and not format then
  format = bs.format_of(flags.output)
end
local is_flame_graph = format == "html" or format == "svg"
local comparison = flags.diff[1] and "--diff" or flags.against_typical and "--against-typical"
local is_tree = flags.tree or flags.callers or flags.callees
local is_listing = by or flags.waits or flags.spans or is_tree or flags.json
if format and (is_listing or flags.top) then
  bs.script.usage(
    "the format %s holds the whole profile, so it takes no --by, --top, -j or other view",
    format
  )
elseif not (format or flags.json) and (flags.output or ""):lower():find "%.jsonl?$" then
  bs.script.usage("%s would hold a table as text: add -j for JSON", flags.output)
elseif flags.title and not is_flame_graph then
  bs.script.usage "--title is for the formats html and svg"
elseif flags.idle and (format or is_listing or comparison) then
  bs.script.usage "--idle is for the summary; other views have idle threads unless you give --exclude idle"
elseif flags.against_typical and (flags.diff[1] or flags.span[1] or flags.from or flags.to) then
  bs.script.usage "--against-typical compares all slow spans, so it takes no --diff, --span, --from or --to"
elseif comparison and (flags.waits or flags.spans or is_tree or (format and not is_flame_graph)) then
  bs.script.usage("%s goes with --by, -j and the formats html and svg", comparison)
end

local conditions = bs.report.conditions(flags)
local path_span
if flags.critical_path and conditions.span then
  if conditions.span[2] or flags.path_of then
    bs.script.usage "a critical path is of one span, process or thread"
  end
  path_span, conditions.span = conditions.span[1], nil
end

---@param whole bs.Profile
---@return bs.Profile
local function critical_path(whole)
  if not flags.path_of then
    return whole:critical_path { span = path_span }
  end
  local is_process = whole:filter({ pid = flags.path_of }).total > 0
  return whole:critical_path { [is_process and "pid" or "tid"] = flags.path_of }
end

---@param paths string[]
---@return bs.Profile
local function open(paths)
  local whole = bs.load(paths, { unit = flags.unit, values = flags.values })
  whole = (flags.critical_path or flags.path_of) and critical_path(whole) or whole
  local kept = next(conditions) and whole:filter(conditions) or whole
  bs.script.notes(whole.notes)
  if flags.from or flags.to then
    bs.script.note "--from and --to keep long waits alone, since nothing else has a time"
  end
  if kept.total == 0 and whole.total ~= 0 then
    bs.script.note(("nothing in %s passes the filters"):format(table.concat(paths, ", ")))
  end
  return kept
end

---@param paths string[]
---@return string?
local function partial_hint(paths)
  local partials = {}
  for _, path in ipairs(paths) do
    bs.lists.extend(partials, bs.record.partials(path))
  end
  return partials[1] and "to see a recording that was not finished, name " .. bs.lists.some_of(partials)
end

local named = bs.lists.extend(flags.input, flags.file)
local measured = named[1] and named or { DEFAULT_INPUT }
local ok, profile = pcall(open, measured)
if not ok then
  local failure = profile --[[@as bs.Error]]
  if failure.kind == "not_found" and failure.errno then
    failure.hint = partial_hint(measured)
      or not named[1] and "make one with record.lua, or name a file with -i"
      or nil
  end
  error(failure, 0)
elseif not named[1] then
  bs.script.notes { partial_hint(measured) }
end
local value = flags.diff[1] and profile:diff(open(flags.diff))
  or flags.against_typical and profile:slow_against_typical()
  or profile

local inputs = bs.lists.extend(bs.lists.copy(measured), flags.diff)
if format then
  value:save(flags.output or "-", { format = format, title = flags.title, inputs = inputs })
  return 0
end

local layout = { whole_stacks = flags.whole_stacks }
local summary_options = { count = flags.top, idle = flags.idle, whole_stacks = flags.whole_stacks }

---@return bs.Rows?  unless the view is the summary
local function rows()
  if flags.waits then
    return profile:timeline(flags.top)
  elseif flags.spans then
    return profile:slowest(flags.top or not flags.json and TABLE_ROWS or nil)
  elseif is_tree then
    local tree = flags.callees and profile:callees(flags.callees) or profile:callers(flags.callers)
    return flags.top and tree:top(flags.top) or tree
  end
  return is_listing and value:top(flags.top or flags.json and ALL_ROWS or TABLE_ROWS, by) or nil
end

local stuck, listed = flags.spans and profile:stuck(), rows()
local shown = listed and (flags.json and listed:json() or listed:text(layout))
  or value:summary(summary_options)
if stuck and not flags.json then
  shown = ("%s\n\n%s"):format(profile:span_counts(), shown)
  if stuck.total > 0 then
    shown = ("%s\n\nStill waiting inside a span at the end: %s"):format(shown, stuck:summary(summary_options))
  end
end
bs.with(bs.output(flags.output, { inputs = inputs }), function(output)
  output:print(shown)
end)
