-- The flags of stat.lua that are about runs: those of BPF programs, and those of probe points.

local bs = require "bpfscript"

local run_flags = {}

-- By the name under which each is parsed.
local ONLY_FOR_RUNS = { method = "--method", hist = "--hist", split = "--by" }
local ONLY_FOR_PROGRAMS = { func = "--func", duty = "--duty" }
local ONLY_FOR_POINTS = { value = "--value", where = "--where", max_points = "--max-points" }
local NOT_FOR_PROGRAMS = {
  cpu = "-C",
  for_each_cgroup = "--for-each-cgroup",
  no_merge = "--no-merge",
}

local WHY_NOT_FOR_POINTS = {
  prog = { "--prog", "measure programs and points in two runs" },
  bpf_prog = { "-b", "measure programs and points in two runs" },
  duty = { "--duty", "bursts would miss the calls that outlast them" },
  func = { "--func", "name the function in the point" },
  no_merge = { "--no-merge", "an uncore PMU does not count for a thread" },
}

local BY_PAYER = bs.lists.set { "comm", "pid", "cgroup" }
local PROGRAM_METHODS = "auto probe stats sample"
local POINT_METHODS = "auto probe fentry kprobe"

---A second --by adds keys.
---@param result table
---@param _ string
---@param keys string
local function add_keys(result, _, keys)
  result.split = result.split and ("%s, %s"):format(result.split, keys) or keys
end

---@param parser table
function run_flags.define(parser)
  parser:option("--prog", "Measure " .. bs.script.SELECTOR_HELP):argname("SELECTOR"):count "*"
  parser:option("-b --bpf-prog", "The same, summed and printed as perf does."):argname("ID,..."):count "*"
  parser
    :option(
      "--at",
      "Measure the calls of a function, or the hits of another probe point (see list.lua --points)."
    )
    :argname("POINT")
    :count "*"
  parser
    :option(
      "--method",
      "For programs: auto, probe, stats or sample. For points: auto, probe, fentry or kprobe."
    )
    :argname("METHOD")
    :choices { "auto", "probe", "stats", "sample", "fentry", "kprobe" }
  parser:flag("--hist", "Show how the cost of a run is spread.")
  parser
    :option(
      "--by",
      "A row for each value of these expressions. For programs: retval, cpu, comm, pid or cgroup."
    )
    :argname("KEY,...")
    :target("split")
    :action(add_keys)
  parser:option("--value", "Add up this expression at the points."):argname("EXPR"):overwrite(false)
  bs.script.where_flag(parser, "Count only the calls for which this holds.")
  parser
    :option("--top", "Print only the largest keys, points or payers; 0 is all.")
    :argname("N")
    :convert(bs.script.integer(0))
  parser
    :option("--max-points", "Let --at match this many points, and not only 100.")
    :argname("N")
    :convert(bs.script.integer(1))
  parser:option("--func", "Measure this subprogram alone."):argname "NAME"
  parser
    :option("--duty", "Probe programs in bursts, for this share of the time.")
    :argname("PERCENT")
    :convert(bs.script.percentage)
end

---@param value any  of a flag
---@return boolean
local function is_given(value)
  return value and (type(value) ~= "table" or value[1] ~= nil)
end

---@param flags table
---@param names table<string, string>
---@return string?  the first of those flags that was given
local function first_given(flags, names)
  for _, key in ipairs(bs.lists.sorted_keys(names)) do
    if is_given(flags[key]) then
      return names[key]
    end
  end
end

---@param flags table  with --prog or -b
---@return string?  a flag that does not go with it
local function conflicting_flag(flags)
  local stray = first_given(flags, NOT_FOR_PROGRAMS)
  if flags.prog[1] and flags.bpf_prog[1] then
    return "-b"
  elseif stray then
    return stray
  elseif flags.by and flags.by ~= "cpu" then
    return "--per-" .. flags.by
  elseif flags.bpf_prog[1] and flags.hist then
    return "--hist"
  elseif flags.bpf_prog[1] and (flags.split == "retval" or BY_PAYER[flags.split]) then
    return "--by " .. flags.split
  end
end

---@param word string?
---@param choices string
---@param complaint string
local function check_choice(word, choices, complaint)
  local _, wrong = bs.script.choice(choices)(word or choices:match "%S+")
  if wrong then
    bs.script.usage("%s: %s", complaint, wrong)
  end
end

---@param flags table
---@return bs.ProgramCounterOptions
local function program_options(flags)
  local selecting = flags.prog[1] and "--prog" or "-b"
  local conflict = conflicting_flag(flags)
  if conflict then
    bs.script.usage("%s cannot be combined with %s", selecting, conflict)
  elseif flags.by and flags.split and flags.split ~= "cpu" then
    bs.script.usage("-A cannot be combined with --by %s", flags.split)
  elseif flags.hist and BY_PAYER[flags.split] then
    bs.script.usage("--hist cannot be combined with --by %s; choose one payer with -p or -G", flags.split)
  elseif flags.no_inherit and not flags.pid[1] then
    bs.script.usage("with %s, -i needs -p", selecting)
  end
  check_choice(flags.method, PROGRAM_METHODS, "--method of programs")
  check_choice(flags.split, "retval cpu comm pid cgroup", "--by of programs")
  local targets = bs.script.targets(flags)
  return {
    pid = targets.pid,
    tid = targets.tid,
    cgroup = targets.cgroup,
    inherit = not flags.no_inherit,
    program = flags.prog[1] and flags.prog or flags.bpf_prog,
    sum = selecting == "-b",
    hooks = selecting ~= "-b",
    method = flags.method,
    hist = flags.hist,
    by = flags.split or flags.by,
    func = flags.func,
    duty = flags.duty,
  }
end

---@param flags table
---@return string?  the keys of --by, after those of -A or --per-thread
local function point_keys(flags)
  if flags.by and flags.by ~= "cpu" and flags.by ~= "thread" then
    bs.script.usage(
      "--at cannot be combined with --per-%s: calls are split by CPU (-A) or by thread",
      flags.by
    )
  elseif flags.by and flags.split then
    return ("%s, %s"):format(flags.by == "thread" and "comm, tid" or "cpu", flags.split)
  end
  return flags.split or flags.by
end

---@param flags table
---@return table
local function point_options(flags)
  for _, key in ipairs(bs.lists.sorted_keys(WHY_NOT_FOR_POINTS)) do
    if is_given(flags[key]) then
      bs.script.usage("--at cannot be combined with %s: %s", unpack(WHY_NOT_FOR_POINTS[key]))
    end
  end
  check_choice(flags.method, POINT_METHODS, "--method of points")
  local options = bs.script.targets(flags)
  if flags.for_each_cgroup then
    options.cgroup = require("bpfscript.tools.stat.cgroup_flags").each(flags.for_each_cgroup)
  end
  options.at, options.by, options.value, options.where = flags.at, point_keys(flags), flags.value, flags.where
  options.method, options.hist, options.max_points = flags.method, flags.hist, flags.max_points
  options.inherit = not flags.no_inherit
  return options
end

---@param flags table
---@return table?  options of bs.counters, without events; nil unless the flags select programs or points
function run_flags.options(flags)
  if flags.at[1] then
    return point_options(flags)
  end
  local function refuse_given(names, needed)
    local stray = first_given(flags, names)
    if stray then
      bs.script.usage("%s needs %s", stray, needed)
    end
  end
  refuse_given(ONLY_FOR_POINTS, "--at")
  if flags.top and not (flags.prog[1] and BY_PAYER[flags.split]) then
    bs.script.usage "--top needs --at, or --prog with --by comm, pid or cgroup"
  end
  if flags.prog[1] or flags.bpf_prog[1] then
    return program_options(flags)
  end
  refuse_given(ONLY_FOR_PROGRAMS, "--prog")
  refuse_given(ONLY_FOR_RUNS, "--prog or --at")
end

return run_flags
