-- Which samples of BPF programs fell in the runs that some processes, threads or cgroups caused.
--
-- Whole CPUs are sampled all the same. That shows the targets' share, and misses no short process.

local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local recorder = require "bpfscript.measure.sampling.recorder"
local tasks = require "bpfscript.system.tasks"

local program_targets = {}

---@param handle core.Recorder
---@param targets bs.Targets
---@param inherit? boolean
local function choose(handle, targets, inherit)
  if targets.kind == "tasks" then
    local set, pids = recorder.target_set(targets, inherit), targets:running_pids()
    set.pids = set.inherit and tasks.with_descendants(pids) or pids
    handle:choose(set, 0)
  end
end

---The recorder hears of forks only while it runs, so the children are listed again once it does.
---@param handle core.Recorder  that samples programs, with their payers
---@param targets bs.Targets
---@param inherit? boolean
function program_targets.start(handle, targets, inherit)
  choose(handle, targets, inherit)
  handle:start(0)
  choose(handle, targets, inherit)
end

---@param targets bs.Targets
---@return fun(sample: bs.Sample): boolean  false also for an interrupt that hit a target
function program_targets.test(targets)
  if targets.kind ~= "cgroups" then
    -- The recorder gives only targets their ids.
    return function(sample)
      return targets.kind == "cpus" or sample.pid ~= nil
    end
  end
  local top = require("bpfscript.system.cgroups").hierarchy().path
  local is_inside = model.memo(function(name)
    return lists.filter(targets.cgroups, function(cgroup)
      return (top .. name .. "/"):find(cgroup.path .. "/", 1, true) == 1
    end)[1] ~= nil
  end)
  return function(sample)
    return sample.cgroup ~= nil and is_inside[sample.cgroup]
  end
end

return program_targets
