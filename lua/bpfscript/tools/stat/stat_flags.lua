-- Defines the flags of perf stat's command line.

local bs = require "bpfscript"

local stat_flags = {}

local AGGREGATIONS = {
  { "-A --no-aggr", "cpu", "A row for each CPU." },
  { "--per-thread", "thread", "A row for each thread." },
  { "--per-core", "core", "A row for each core." },
  { "--per-cluster", "cluster", "A row for each cluster of cores." },
  { "--per-cache", "cache", "A row for each last-level cache." },
  { "--per-die", "die", "A row for each die." },
  { "--per-socket", "socket", "A row for each socket." },
  { "--per-node", "node", "A row for each NUMA node." },
}

local IN_LUA = "count the events with -e, and divide them in a script that calls bs.counters"

-- The flags of perf 6.1 to 6.12 that we lack, and what to do instead.
local REFUSED = {
  ["-g --group"] = "use -e '{a,b}'",
  ["--all-user"] = "use -e '{a,b}:u', or :u on each event",
  ["--all-kernel"] = "use -e '{a,b}:k', or :k on each event",
  ["--pfm-events"] = "use -e, which takes libpfm4's names",
  ["--cputype"] = "name the kind of core in the event, as in -e cpu_core/cycles/",
  ["--inherit --scale"] = "leave it out: that is the default",
  ["--no-scale"] = "multiply each count by the percentage for which it ran, which -x and -j print",
  ["--quiet"] = "use -o /dev/null",
  ["-S --sync"] = "use --pre sync",
  ["--percore-show-thread"] = "use -A",
  ["--interval-clear"] = "run stat.lua --duration 1s under watch",
  ["--table"] = "use -r for the mean, or run stat.lua -j --append -o FILE once for each run",
  ["--control"] = "use -D, or a script that calls session:start() and session:stop()",
  ["--exclude-perf"] = [[use --filter 'comm != "bpfscript"']],
  ["-M --metrics --metric-no-group --metric-no-merge --metric-no-threshold --metric-only"] = IN_LUA,
  ["-T --transaction --iostat --record-tpebs --smi-cost --td-level --topdown"] = IN_LUA,
}

---@param word string
---@return number?, string?
local function period(word)
  local seconds, complaint = bs.script.milliseconds(word)
  if seconds and seconds < 0.001 then
    return nil, ("an interval of '%s' is shorter than the limit of 1 ms"):format(word)
  end
  return seconds, complaint
end

---@param word string
---@return string?, string?
local function separator(word)
  if word == "" then
    return nil, "the separator of -x cannot be empty"
  end
  return word == "\\t" and "\t" or word
end

---A -G applies to the events before it, so the two flags are kept in one list.
---@param result table
---@param _ string
---@param text string
local function add_events(result, _, text)
  table.insert(result.event, { text = text, cgroups_before = #result.cgroup })
end

---A --filter applies to the events of the -e before it. A second one has to hold too.
---@param result table
---@param _ string
---@param filter string
local function add_filter(result, _, filter)
  local given = result.event[#result.event]
  if given then
    given.filter = given.filter and ("(%s) && (%s)"):format(given.filter, filter) or filter
  else
    result.filter_without_event = true
  end
end

---@param parser table
local function define_counting(parser)
  parser
    :option("-e --event", "Count these events (see list.lua --events).")
    :argname("EVENT,...")
    :count "*"
    :action(add_events)
  parser
    :option("--filter", "Count only the hits that match, of the tracepoints in the -e before it.")
    :argname("FILTER")
    :count("*")
    :action(add_filter)
  parser:flag("-n --null", "Count no events by default: only measure the time.")
  parser:flag("-d --detailed", "Add cache events; up to three times for more."):count "*"
  bs.script.target_flags(parser)
  parser
    :option("--for-each-cgroup", "Count every event in each: names, or regular expressions.")
    :argname "NAME,..."
  parser:flag("-i --no-inherit", "Leave out threads and children that start later.")
  parser:flag("--bpf-counters", "Use the counters that all tools share.")
  parser:option("--bpf-attr-map", "The registry of shared counters."):argname "PATH"
end

---@param parser table
local function define_time(parser)
  bs.script.duration_flag(parser)
  parser
    :option("--timeout", "The same, in milliseconds.")
    :argname("MS")
    :target("duration")
    :convert(bs.script.milliseconds)
  parser:option("-D --delay", "Wait this long before counting."):argname("MS"):convert(bs.script.milliseconds)
  parser
    :option("-I --interval-print", "Print each interval's counts.")
    :argname("MS")
    :target("interval")
    :convert(period)
  parser
    :option("--interval-count", "Stop after this many intervals.")
    :argname("N")
    :convert(bs.script.integer(0))
  parser:flag("--summary", "Print totals after the intervals.")
  parser
    :option("-r --repeat", "Print the mean of this many runs; 0 is until Ctrl-C.")
    :argname("N")
    :convert(bs.script.integer(0))
end

---@param parser table
local function define_output(parser)
  for _, aggregation in ipairs(AGGREGATIONS) do
    parser:flag(aggregation[1], aggregation[3]):action(function(result)
      result.by = aggregation[2]
    end)
  end
  parser:flag("--no-merge", "A row for each PMU of an uncore event.")
  parser:flag("--hybrid-merge", "One row for both kinds of core.")
  parser
    :option("-x --field-separator", "Print fields with this between them.")
    :argname("SEP")
    :convert(separator)
  parser:flag("-j --json --json-output", "Print one JSON object a line.")
  parser:option("-o --output", "Write to this file."):argname "FILE"
  parser:flag("--append", "Add to that file.")
  parser:option("--log-fd", "Write to this descriptor."):argname("N"):convert(bs.script.integer(0))
  parser:flag("-B --big-num", "Group digits by thousands, whatever the locale.")
  parser:flag("--no-big-num", "Never group digits.")
  parser:flag("--no-csv-summary", "Leave the word 'summary' out of -x totals.")
end

---@param parser table
function stat_flags.define(parser)
  require("bpfscript.tools.stat.run_flags").define(parser)
  define_counting(parser)
  define_time(parser)
  define_output(parser)
  bs.script.refuse(parser, REFUSED, "perf stat")
end

return stat_flags
