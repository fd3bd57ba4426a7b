-- perf's target flags, for the scripts that share them.

local lists = require "bpfscript.util.lists"
local script = require "bpfscript.flags"

local target_flags = {}

---@param word string
---@return string?, string?
local function cpu_list(word)
  local list, complaint = require("bpfscript.system.cpus").parse(word)
  return list and word, complaint
end

---@param parser table
function target_flags.define(parser)
  parser:option("-p --pid", "Measure these processes."):argname("PID,..."):convert(script.ids):count "*"
  parser:option("-t --tid", "Measure these threads."):argname("TID,..."):convert(script.ids):count "*"
  parser:flag("-a --all-cpus", "Measure the whole machine.")
  parser:option("-C --cpu", "Measure on these CPUs, such as 0-3,5."):argname("LIST"):convert(cpu_list)
  parser:option("-G --cgroup", "Measure these cgroups and those below."):argname("NAME,..."):count "*"
end

---@param groups integer[][]
---@return integer[]?
local function flatten(groups)
  local all = {}
  for _, group in ipairs(groups) do
    lists.extend(all, group)
  end
  return all[1] and all
end

---@param flags table
---@return table options  with the keys pid, tid, cpus and cgroup, where they were given
function target_flags.options(flags)
  local names = {}
  for name in table.concat(flags.cgroup, ","):gmatch "[^,]+" do
    names[#names + 1] = name
  end
  local options = { pid = flatten(flags.pid), tid = flatten(flags.tid), cgroup = names[1] and names }
  options.cpus = flags.cpu or flags.all_cpus and "all" or nil
  if flags.cgroup[1] and not options.cgroup then
    script.usage "-G needs a cgroup's name"
  elseif options.cgroup and (options.pid or options.tid) then
    script.usage "-G cannot be combined with -p or -t"
  end
  return options
end

return target_flags
