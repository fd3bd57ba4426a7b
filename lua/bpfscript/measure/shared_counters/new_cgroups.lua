-- Lets a running source of shared counters take on new cgroups, with all that they counted since their mkdir.
-- The kernel gives each new cgroup a spare target. Until it is wanted, it only adds to the watched one above it.

local lists = require "bpfscript.util.lists"

local new_cgroups = {}

---@class bs.NewCgroups
---@field package follower core.Follower
---@field package subjects bs.SharedSubjects
---@field package members bs.SharedEvent[]
---@field package target_of table<integer, integer>  by a cgroup's id
---@field package unwanted table<integer, "unread"|"read">  by id; one that is read again since then can go
local NewCgroups = {}
NewCgroups.__index = NewCgroups

---Must come before each read, or the counts of a new cgroup would be missing from those above it.
function NewCgroups:collect()
  for _, created in ipairs(self.follower:new_cgroups()) do
    self.target_of[created.id] = created.target
    -- It has no children yet, so the deepest still come first.
    if created.above then
      table.insert(self.subjects.sums, 1, { from = created.target, to = created.above })
    end
  end
end

function NewCgroups:note_read()
  for id in pairs(self.unwanted) do
    self.unwanted[id] = "read"
  end
end

---New tables, since readers know a cell by its table.
---@param self bs.NewCgroups
---@param target integer
---@param cgroup bs.Cgroup?
local function assign(self, target, cgroup)
  self.subjects.list[target] = { cgroup = cgroup }
  for _, member in ipairs(self.members) do
    for _, read in ipairs(member.reads) do
      read.cells[target] = {
        event = member.event,
        cpu = read.cells[target].cpu,
        cgroup = cgroup,
        value = 0,
        enabled = 0,
        running = 0,
      }
    end
  end
end

---The target above takes over its counts and its children, so no total changes.
---@param self bs.NewCgroups
---@param target integer
local function recycle(self, target)
  local parent = 0
  self.subjects.sums = lists.filter(self.subjects.sums, function(sum)
    if sum.from == target then
      parent = sum.to
    end
    return sum.from ~= target
  end)
  self.subjects.sums = lists.filter(self.subjects.sums, function(sum)
    if sum.to == target then
      sum.to = parent
    end
    return sum.to ~= 0
  end)
  self.follower:recycle(target, parent)
  assign(self, target, nil)
end

---@param self bs.NewCgroups
---@param ids integer[]
local function release(self, ids)
  for _, id in ipairs(ids) do
    self.follower:unwatch(id)
  end
  -- After this no CPU counts for them, and no later cgroup names one as the target above it.
  self.follower:flush()
  self:collect()
  for _, id in ipairs(ids) do
    recycle(self, self.target_of[id])
    self.target_of[id], self.unwanted[id] = nil, nil
  end
end

---The others go at a later call: a removed cgroup has yet to be read, and a new one may be too new for the list.
---@param wanted bs.Cgroup[]
---@return boolean  false if one of them has no target of its own, and then nothing has changed
function NewCgroups:choose(wanted)
  self:collect()
  local is_wanted, list = {}, self.subjects.list
  for _, cgroup in ipairs(wanted) do
    local subject = list[self.target_of[cgroup.id]]
    if not subject or is_wanted[cgroup.id] or (subject.cgroup or cgroup).name ~= cgroup.name then
      return false
    end
    is_wanted[cgroup.id] = true
  end
  for _, cgroup in ipairs(wanted) do
    if not list[self.target_of[cgroup.id]].cgroup then
      assign(self, self.target_of[cgroup.id], cgroup)
    end
  end
  local spent = {}
  for id in pairs(self.target_of) do
    if is_wanted[id] then
      self.unwanted[id] = nil
    elseif self.unwanted[id] == "read" then
      table.insert(spent, id)
    else
      self.unwanted[id] = "unread"
    end
  end
  if spent[1] then
    release(self, spent)
  end
  return true
end

---@param follower core.Follower
---@param subjects bs.SharedSubjects
---@param members bs.SharedEvent[]
---@return bs.NewCgroups
function new_cgroups.follow(follower, subjects, members)
  local target_of = {}
  for _, key in ipairs(subjects.keys) do
    target_of[key.id] = key.target
  end
  return setmetatable(
    { follower = follower, subjects = subjects, members = members, target_of = target_of, unwanted = {} },
    NewCgroups
  )
end

return new_cgroups
