-- The flags of stat.lua that are about BPF programs.

local bs = require "bpfscript"

local program_flags = {}

-- By the name under which each is parsed.
local ONLY_FOR_PROGRAMS =
  { method = "--method", hist = "--hist", split = "--by", func = "--func", duty = "--duty" }
local NOT_FOR_PROGRAMS = {
  pid = "-p",
  tid = "-t",
  cpu = "-C",
  cgroup = "-G",
  for_each_cgroup = "--for-each-cgroup",
  no_inherit = "-i",
  no_merge = "--no-merge",
}

---@param parser table
function program_flags.define(parser)
  parser:option("--prog", "Measure " .. bs.script.SELECTOR_HELP):argname("SELECTOR"):count "*"
  parser:option("-b --bpf-prog", "The same, summed and printed as perf does."):argname("ID,..."):count "*"
  parser
    :option("--method", "How to measure programs: auto, probe, stats or sample.")
    :argname("METHOD")
    :choices { "auto", "probe", "stats", "sample" }
  parser:flag("--hist", "Show how the cost of a run is spread.")
  parser
    :option("--by", "A row for each return value (retval) or each CPU (cpu).")
    :argname("KEY")
    :target("split")
    :choices { "retval", "cpu" }
  parser:option("--func", "Measure this subprogram alone."):argname "NAME"
  parser
    :option("--duty", "Probe in bursts, for this share of the time.")
    :argname("PERCENT")
    :convert(bs.script.percentage)
end

---@param flags table
---@param names table<string, string>
---@return string?  the first of those flags that was given
local function first_given(flags, names)
  for _, key in ipairs(bs.lists.sorted_keys(names)) do
    if flags[key] and (type(flags[key]) ~= "table" or flags[key][1]) then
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
  elseif flags.bpf_prog[1] and flags.split == "retval" then
    return "--by retval"
  end
end

---@param flags table
---@return bs.ProgramCounterOptions?  without events; nil unless the flags select programs
function program_flags.options(flags)
  if not flags.prog[1] and not flags.bpf_prog[1] then
    local stray = first_given(flags, ONLY_FOR_PROGRAMS)
    if stray then
      bs.script.usage("%s needs --prog", stray)
    end
    return nil
  end
  local selecting = flags.prog[1] and "--prog" or "-b"
  local conflict = conflicting_flag(flags)
  if conflict then
    bs.script.usage("%s cannot be combined with %s", selecting, conflict)
  elseif flags.by and flags.split == "retval" then
    bs.script.usage "-A cannot be combined with --by retval"
  end
  return {
    program = flags.prog[1] and flags.prog or flags.bpf_prog,
    sum = selecting == "-b",
    method = flags.method,
    hist = flags.hist,
    by = flags.split or flags.by,
    func = flags.func,
    duty = flags.duty,
  }
end

return program_flags
