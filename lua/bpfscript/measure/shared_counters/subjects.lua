-- A session's targets as a follower takes them: numbered, each with the ids that lead to it.

local lists = require "bpfscript.util.lists"

local subjects = {}

---What one set of cells is about. With no thread and no cgroup it is all of the session's tasks or CPUs.
---@class bs.SharedSubject
---@field thread? bs.Thread
---@field cgroup? bs.Cgroup

---@class bs.SharedSubjects
---@field scope "cpus"|"tasks"|"cgroups"
---@field list bs.SharedSubject[]  by target
---@field keys core.FollowerKey[]
---@field sums { from: integer, to: integer }[]  in this order, each target's counts are added to another's

---@param self bs.SharedSubjects
---@param threads bs.Thread[]
local function add_threads(self, threads)
  for _, thread in ipairs(threads) do
    self.list[#self.list + 1] = { thread = thread }
    self.keys[#self.keys + 1] = { id = thread.tid, target = #self.list }
  end
end

---The kernel credits only the nearest watched cgroup, so each is added to the one above it, the deepest first.
---@param self bs.SharedSubjects
---@param cgroups bs.Cgroup[]
local function add_cgroups(self, cgroups)
  local by_path, paths, second_names = {}, {}, {}
  for target, cgroup in ipairs(cgroups) do
    local path = cgroup.path:gsub("/%.%f[/%z]", "")
    self.list[target] = { cgroup = cgroup }
    if by_path[path] then
      second_names[#second_names + 1] = { from = by_path[path], to = target }
    else
      by_path[path], paths[#paths + 1] = target, path
      self.keys[#self.keys + 1] = { id = cgroup.id, target = target }
    end
  end
  table.sort(paths, function(a, b)
    return #a > #b
  end)
  for _, path in ipairs(paths) do
    local above = path
    repeat
      above = above:match "^(.*)/"
    until not above or by_path[above]
    if above then
      table.insert(self.sums, { from = by_path[path], to = by_path[above] })
    end
  end
  lists.extend(self.sums, second_names)
end

---@param plan bs.CounterPlan
---@return bs.SharedSubjects
function subjects.of(plan)
  local targets = plan.targets
  local self = { scope = plan.per_thread and "tasks" or targets.kind, list = {}, keys = {}, sums = {} }
  if targets.kind == "cgroups" then
    add_cgroups(self, targets.cgroups)
  elseif plan.per_thread then
    add_threads(self, targets:threads_to_count())
  else
    self.list[1] = {}
    for _, id in ipairs(lists.extend(lists.extend({}, targets.pids), targets.tids)) do
      self.keys[#self.keys + 1] = { id = id, target = 1, process = #self.keys < #targets.pids }
    end
  end
  return self
end

---Turns each target's own counts into those that include its descendants.
---@param self bs.SharedSubjects
---@param cells bs.Cell[]  by target
function subjects.sum_up(self, cells)
  for _, sum in ipairs(self.sums) do
    local from, to = cells[sum.from], cells[sum.to]
    to.value, to.enabled = to.value + from.value, to.enabled + from.enabled
    to.running = to.running + from.running
  end
end

return subjects
