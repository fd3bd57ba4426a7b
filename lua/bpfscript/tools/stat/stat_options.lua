-- Turns perf stat's flags into the options of bs.counters.

local bs = require "bpfscript"

local stat_options = {}

-- The defaults of bs.counters, which -d adds to where there is no -e. A clock comes before the first list.
local DEFAULT_EVENTS =
  "context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses"
local DEFAULT_PROGRAM_EVENTS = "run-time,cycles,instructions"
local DEFAULT_POINT_EVENTS = "run-time"

-- What each -d adds.
local DETAILS = {
  "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
  "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
  "L1-dcache-prefetches,L1-dcache-prefetch-misses",
}

---@param flags table
---@return boolean
local function has_filter(flags)
  return bs.lists.filter(flags.event, function(given)
    return given.filter
  end)[1] ~= nil
end

---@param flags table
---@return table[]  for each event, the -e that named it
local function flag_of_each_event(flags)
  local found = {}
  for _, given in ipairs(flags.event) do
    local events = bs.parse_events(given.text)
    for _ = 1, events[#events].item do
      table.insert(found, given)
    end
  end
  return found
end

---@param flags table
---@return string[]  for each event of -e; "" is none
local function filters_of(flags)
  return bs.lists.map(flag_of_each_event(flags), function(given)
    return given.filter or ""
  end)
end

---@param flags table
local function check_combinations(flags)
  local function refuse(wrong, complaint)
    if wrong then
      bs.script.usage(complaint)
    end
  end
  local has_cgroups = flags.cgroup[1] or flags.for_each_cgroup
  local word = flags.command and flags.command[1]
  refuse(
    word == "record" or word == "report",
    ("stat.lua does not have perf stat's '%s'; give a command of that name by its path"):format(word)
  )
  local of_runs = flags.at[1] or flags.prog[1] or flags.bpf_prog[1]
  refuse(
    of_runs and flags.null,
    "-n cannot be combined with --prog, -b or --at; -e run-time counts only the time"
  )
  refuse(
    of_runs and (flags.filter_without_event or has_filter(flags)),
    "--filter is for the tracepoints that -e counts; with --at, use --where"
  )
  refuse(flags.filter_without_event, "--filter must follow the -e that it applies to")
  refuse(flags.json and flags.field_separator, "-j and -x cannot be combined")
  refuse(flags.output and flags.log_fd, "-o and --log-fd cannot be combined")
  refuse(flags.interval_count and not flags.interval, "--interval-count needs -I")
  refuse(flags.cgroup[1] and flags.for_each_cgroup, "-G and --for-each-cgroup cannot be combined")
  refuse(
    flags.for_each_cgroup and (flags.pid[1] or flags.tid[1]),
    "--for-each-cgroup cannot be combined with -p or -t"
  )
  refuse(has_cgroups and flags.by == "thread", "--per-thread cannot be combined with cgroups")
  refuse(flags["repeat"] ~= 1 and not (flags.command or flags.duration), "-r needs a command or --duration")
end

---@param named string[]
---@return boolean
local function only_uncore(named)
  local found = false
  for _, event in ipairs(bs.parse_events(named)) do
    found = found or event.uncore == true
    if not event.uncore and event.tool ~= "duration_time" then
      return false
    end
  end
  return found
end

---@param named string[]
---@param defaults string[]  that -d adds to, where there is no -e
---@param level integer  how often -d was given
---@return string[]?
local function with_details(named, defaults, level)
  if level > 0 then
    return bs.lists.extend(named[1] and named or defaults, { unpack(DETAILS, 1, math.min(level, #DETAILS)) })
  end
  return named[1] and named
end

---@return string[]?  the events that .perfconfig puts on shared counters
local function configured_shared()
  local names, path = bs.shared_events()
  if names and bs.script.verbose then
    bs.script.note(("%s: stat.bpf-counter-events = %s"):format(path, table.concat(names, ",")))
  end
  return names
end

---@param flags table
---@return bs.CounterOptions
function stat_options.from_flags(flags)
  flags["repeat"] = flags["repeat"] or 1
  check_combinations(flags)
  local named = bs.lists.map(flags.event, function(given)
    return given.text
  end)
  local of_runs = require("bpfscript.tools.stat.run_flags").options(flags)
  if of_runs then
    local defaults = flags.at[1] and DEFAULT_POINT_EVENTS or DEFAULT_PROGRAM_EVENTS
    of_runs.events = with_details(named, { defaults }, flags.detailed)
    return of_runs --[[@as bs.CounterOptions]]
  end

  -- As in perf, a command only times the events that no task has.
  if flags.command and not (flags.all_cpus or flags.pid[1] or flags.tid[1]) and only_uncore(named) then
    flags.all_cpus = true
  end
  local chosen = bs.script.targets(flags)
  if flags.for_each_cgroup then
    chosen.cgroup = require("bpfscript.tools.stat.cgroup_flags").each(flags.for_each_cgroup)
  elseif chosen.cgroup and flags.event[1] and flags.event[1].cgroups_before == 0 then
    chosen.cgroup = nil
    chosen.event_cgroups =
      require("bpfscript.tools.stat.cgroup_flags").paired(flags.cgroup, flag_of_each_event(flags))
    chosen.cpus = chosen.cpus or "all"
  end

  local on_command = flags.command and not (chosen.cpus or chosen.cgroup)
  local clock = (chosen.pid or chosen.tid or on_command) and "task-clock" or "cpu-clock"
  chosen.events = with_details(named, { clock, DEFAULT_EVENTS }, flags.detailed)
  if flags.null then
    chosen.events = named[1] and named or { "duration_time" }
  end
  chosen.event_filters = has_filter(flags) and filters_of(flags) or nil
  chosen.by = flags.by
  chosen.merge = "uncore"
  if flags.no_merge then
    chosen.merge = "none"
  elseif flags.hybrid_merge then
    chosen.merge = "all"
  end
  chosen.inherit = not flags.no_inherit
  chosen.shared = flags.bpf_counters or configured_shared()
  chosen.attr_map = flags.bpf_attr_map
  return chosen
end

return stat_options
