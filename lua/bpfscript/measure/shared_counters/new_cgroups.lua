-- Lets a running source of shared counters take on new cgroups, with all that they counted since their mkdir.
-- The kernel gives each new cgroup a spare target. Until it is wanted, it only adds to the watched one above it.

local lists = require "bpfscript.util.lists"

local births = {}

---@class bs.Births
---@field package follower core.Follower
---@field package subjects bs.SharedSubjects
---@field package members bs.SharedMember[]
---@field package target_of table<integer, integer>  by a cgroup's id
---@field package unwanted table<integer, "unread"|"read">  by id; one that is read again since then can go
local Births = {}
Births.__index = Births

---Must come before each read, or the counts of a new cgroup would be missing from those above it.
function Births:collect()
  for _, birth in ipairs(self.follower:births()) do
    self.target_of[birth.id] = birth.target
    -- It has no children yet, so the deepest still come first.
    if birth.above then
      table.insert(self.subjects.sums, 1, { from = birth.target, to = birth.above })
    end
  end
end

function Births:note_read()
  for id in pairs(self.unwanted) do
    self.unwanted[id] = "read"
  end
end

---New tables, since readers know a cell by its table.
---@param self bs.Births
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
---@param self bs.Births
---@param target integer
local function recycle(self, target)
  local heir
  self.subjects.sums = lists.filter(self.subjects.sums, function(sum)
    heir = sum.from == target and sum.to or heir
    return sum.from ~= target
  end)
  self.subjects.sums = lists.filter(self.subjects.sums, function(sum)
    sum.to = sum.to == target and (heir or 0) or sum.to
    return sum.to ~= 0
  end)
  self.follower:recycle(target, heir or 0)
  assign(self, target, nil)
end

---@param self bs.Births
---@param ids integer[]
local function release(self, ids)
  for _, id in ipairs(ids) do
    self.follower:unwatch(id)
  end
  -- After this no CPU counts for them, and no later birth names one as the target above it.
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
function Births:choose(wanted)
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
    self.unwanted[id] = not is_wanted[id] and (self.unwanted[id] or "unread") or nil
    spent[#spent + 1] = self.unwanted[id] == "read" and id or nil
  end
  if spent[1] then
    release(self, spent)
  end
  return true
end

---@param follower core.Follower
---@param subjects bs.SharedSubjects
---@param members bs.SharedMember[]
---@return bs.Births
function births.follow(follower, subjects, members)
  local target_of = {}
  for _, key in ipairs(subjects.keys) do
    target_of[key.id] = key.target
  end
  return setmetatable(
    { follower = follower, subjects = subjects, members = members, target_of = target_of, unwanted = {} },
    Births
  )
end

return births
