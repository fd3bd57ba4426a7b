-- Keeps the programs told what their own probes cost. Calls whose probes cost the same are of one class, and each
-- class has a trial: the same probes around nothing, in this process.

local core = require "bpfscript.core.point_probes"
local lists = require "bpfscript.util.lists"
local plan = require "bpfscript.measure.points.plan"

local overhead = {}

local INSTRUCTIONS = { emulated = 0, nop = 1, stepped = 2, ["return"] = 3 }
local TRIAL_SYSCALL = "sched_get_priority_min"
local TRIAL_FUNCTION = ({ x64 = "__x64_sys_", arm64 = "__arm64_sys_" })[jit.arch] .. TRIAL_SYSCALL
-- A uprobe's cost drifts with the machine's state, and one trial alone is noisy.
local WEIGHT_OF_A_REPEAT = 0.25

---@class bs.OverheadClass
---@field number integer
---@field trial integer
---@field is_in_kernel boolean
---@field sites bs.PlannedSite[]
---@field is_known? boolean

---@class bs.PointOverhead
---@field package sites bs.SitePlan
---@field package trial_point integer
---@field package classes bs.OverheadClass[]
---@field package by_name table<string, bs.OverheadClass>
local Overhead = {}
Overhead.__index = Overhead

---@param first string  the instruction under the first probe
---@param second string  that under the second, or "return" for a return probe
---@return bs.ResolvedPoint
---@return integer trial
local function user_trial(first, second)
  local code = core.trial_function(INSTRUCTIONS[first], INSTRUCTIONS[second])
  local begins = { hook = "uprobe", path = code.path, offset = code.first, arguments = {} }
  local ends = { hook = "uprobe", path = code.path, offset = code.second, arguments = {} }
  if second == "return" then
    ends.hook, ends.offset = "uretprobe", code.first
  end
  return { name = "a function of our own", kind = "span", begins = { begins }, ends = { ends } }, code.trial
end

---@param hook string
---@return bs.ResolvedPoint
local function kernel_trial(hook)
  if hook == "syscall" then
    return {
      name = "syscall:" .. TRIAL_SYSCALL,
      kind = "syscall",
      begins = { { hook = "syscall_enter", arguments = {} } },
      ends = { { hook = "syscall_exit", arguments = {} } },
    }
  end
  local point = require("bpfscript.events.points").resolve("kernel:" .. TRIAL_FUNCTION, {})[1]
  if hook == "kprobe" then
    point.begins[1].btf_id, point.ends[1].btf_id = nil, nil
  end
  return point
end

---@param point bs.ResolvedPoint
---@return string
local function end_of(point)
  local site = point.ends[1]
  return site.hook == "uprobe" and (site.instruction or "stepped") or "return"
end

---Adds the class's trial to the plan, if it is the first of it.
---@param point bs.ResolvedPoint
---@param site bs.Site  one of its begins
---@return integer
function Overhead:class_of(point, site)
  local hook = plan.hook_of(site, self.sites.method)
  local first, second = site.instruction or "stepped", point.ends[1] and end_of(point) or "return"
  local is_function = hook == "fentry" or hook == "kprobe"
  local name = hook == "uprobe" and first .. " " .. second or is_function and hook or "syscall"
  if not self.by_name[name] then
    local trial_point, trial
    if hook == "uprobe" then
      trial_point, trial = user_trial(first, second)
    else
      trial_point, trial = kernel_trial(name), core.syscall_trial
    end
    local class = { number = #self.classes + 1, trial = trial, is_in_kernel = hook ~= "uprobe" }
    class.sites = self.sites:add(trial_point, self.trial_point, function()
      return class.number
    end, true)
    self.classes[class.number], self.by_name[name] = class, class
  end
  return self.by_name[name].number
end

---These share one system call, so each is attached only for its own trial. It raises if the kernel refuses one.
---@param probes core.PointProbes
---@param group integer
---@param attached core.PointPlace[]  a link on system calls serves the trial too, and to attach it twice is slow
function Overhead:try_kernel(probes, group, attached)
  local has_link = {}
  for _, place in ipairs(attached) do
    has_link[place.hook] = place.hook == plan.HOOKS.syscall_enter or place.hook == plan.HOOKS.syscall_exit
  end
  for _, class in ipairs(self.classes) do
    if class.is_in_kernel and not class.is_known then
      local sites = lists.filter(class.sites, function(site)
        return not has_link[site.hook]
      end)
      probes:attach(sites, group, 0)
      class.is_known = probes:run_trial(class.trial, class.number, 1)
      probes:detach { groups = { group } }
    end
  end
end

---@return bs.PlannedSite[]  for `try_uprobes`, to be attached to this process
function Overhead:uprobes()
  local sites = {}
  for _, class in ipairs(self.classes) do
    lists.extend(sites, class.is_in_kernel and {} or class.sites)
  end
  return sites
end

---@param probes core.PointProbes
function Overhead:try_uprobes(probes)
  for _, class in ipairs(self.classes) do
    if not class.is_in_kernel then
      local was_hit = probes:run_trial(class.trial, class.number, class.is_known and WEIGHT_OF_A_REPEAT or 1)
      class.is_known = class.is_known or was_hit
    end
  end
end

---@return boolean
function Overhead:is_known()
  return not lists.filter(self.classes, function(class)
    return not class.is_known
  end)[1]
end

---@param sites bs.SitePlan
---@param point_count integer
---@return bs.PointOverhead
function overhead.new(sites, point_count)
  return setmetatable({ sites = sites, trial_point = point_count + 1, classes = {}, by_name = {} }, Overhead)
end

return overhead
