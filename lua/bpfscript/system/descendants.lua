-- Finds and signals the processes that a command started. Each is held by pidfd, since ids are reused.
-- Those in a session of their own are daemons, and are left out.

local core = require "bpfscript.core.child"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local namespaces = require "bpfscript.system.namespaces"
local poll = require("bpfscript.core.wait").poll
local sysfs = require "bpfscript.system.sysfs"
local tasks = require "bpfscript.system.tasks"
local wait = require "bpfscript.system.wait"
local watch = require("bpfscript.core.targets").watch

local descendants = {}

-- As in child.c. A lower limit is one that somebody chose, and an unrelated process may have it too.
local LEAST_MARK = 2 ^ 52

---@class bs.Descendant
---@field owner core.Descriptor
---@field pidfd integer
---@field signal? integer  the last that it was sent
---@field is_forbidden? boolean  we may not signal it

---@class bs.Descendants
---@field members bs.Descendant[]  parents first
---@field package pidfds table<string, integer>  of the members and the command, by their ids in /proc
---@field package sessions table<string, boolean>  ours and the command's
---@field package marks table<number, boolean>  the command's, and those of commands that a member measures
---@field package depth integer  of our PID namespace in /proc's, from 1
local Descendants = {}
Descendants.__index = Descendants

---A command's mark is its limit on file locks, which Linux ignores and its descendants inherit.
---@param id string
---@return number?
local function mark_of(id)
  local limits = sysfs.read(("/proc/%s/limits"):format(id)) or ""
  local limit = tonumber(limits:match "\nMax file locks +(%d+)" or "")
  if limit and limit >= LEAST_MARK and limit < 2 * LEAST_MARK then
    return limit
  end
end

---While a process has not ended, no other can have had its id.
---@param self bs.Descendants
---@param id string
---@return boolean
local function is_known(self, id)
  local pidfd = self.pidfds[id]
  return pidfd ~= nil and not poll({ pidfd }, 0)[pidfd]
end

---@param self bs.Descendants
---@param entry bs.ProcessEntry
---@param mark number?  that was read of it
local function add(self, entry, mark)
  local pid = namespaces.pids_of(entry.id)[self.depth]
  local owner, pidfd
  errors.try(function()
    if pid then
      owner, pidfd = watch(pid)
    end
  end)
  if not (owner and pidfd) then
    return
  end
  -- The id may have passed to another process since it was listed, so this one must belong too.
  local again = tasks.process(entry.id)
  local belongs = again
    and self.sessions[again.session]
    and mark_of(entry.id) == mark
    and (self.marks[mark] or again.parent == entry.parent)
  if belongs and not poll({ pidfd }, 0)[pidfd] then
    self.pidfds[entry.id] = pidfd
    self.members[#self.members + 1] = { owner = owner, pidfd = pidfd }
  else
    owner:close()
  end
end

---A mark that we have too came from above us, so our siblings have it.
---@param self bs.Descendants
---@param entry bs.ProcessEntry
---@param mark number  that was just read of it
---@return boolean
local function is_members_own(self, entry, mark)
  return is_known(self, entry.id) and mark ~= mark_of "self"
end

---Adds those that are not yet members: the children of members, and orphans that have a member's mark.
function Descendants:find()
  local entries = lists.filter(tasks.processes(), function(entry)
    return self.sessions[entry.session]
  end)
  local children, listed = tasks.by_parent(entries), {}
  for _, entry in ipairs(entries) do
    listed[entry.id] = true
  end
  local has_new_mark
  local function visit(entry, belongs)
    local mark = mark_of(entry.id)
    local was_known = is_known(self, entry.id)
    belongs = belongs or was_known or self.marks[mark]
    if belongs and not was_known then
      add(self, entry, mark)
    end
    if mark and not self.marks[mark] and is_members_own(self, entry, mark) then
      self.marks[mark] = true
      has_new_mark = true
    end
    for _, child in ipairs(children[entry.id] or {}) do
      visit(child, belongs)
    end
  end
  repeat
    has_new_mark = false
    for _, entry in ipairs(entries) do
      if not listed[entry.parent] then
        visit(entry, false)
      end
    end
  until not has_new_mark
end

---@param self bs.Descendants
---@return bs.Descendant[]
local function still_running(self)
  local ended = poll(
    lists.map(self.members, function(member)
      return member.pidfd
    end),
    0
  )
  return lists.filter(self.members, function(member)
    return not ended[member.pidfd]
  end)
end

---@return integer
function Descendants:running()
  return #still_running(self)
end

---Sends each member the signal, once.
---@param signal integer
function Descendants:signal(signal)
  for _, member in ipairs(self.members) do
    if member.signal ~= signal then
      member.signal = signal
      member.is_forbidden = not core.signal(member.pidfd, signal)
    end
  end
end

---Signals and waits until none is left. A process that one of them starts to clean up is signalled only once
---they have all ended.
---@param signal integer
---@param deadline number
function Descendants:finish(signal, deadline)
  repeat
    self:signal(signal)
    for _, member in ipairs(self.members) do
      wait.block {
        deadline = deadline,
        descriptors = { member.pidfd },
        patient = true,
        done = function()
          return member.is_forbidden or poll({ member.pidfd }, 0)[member.pidfd]
        end,
      }
    end
    local count = #self.members
    self:find()
  until #self.members == count or wait.now() >= deadline
end

function Descendants:close()
  for _, member in ipairs(self.members) do
    member.owner:close()
  end
end

---@param pidfd integer  of a command that runs
---@param mark number  its own
---@return bs.Descendants  with no members yet
function descendants.of(pidfd, mark)
  local self =
    setmetatable({ members = {}, pidfds = {}, sessions = {}, marks = { [mark] = true } }, Descendants)
  self.depth = #namespaces.pids_of "self"
  local id = (sysfs.read("/proc/self/fdinfo/" .. pidfd) or ""):match "\nPid:%s*(%d+)"
  local command, own = id and tasks.process(id), tasks.process "self"
  if command and own then
    self.pidfds[command.id] = pidfd
    self.sessions = lists.set { command.session, own.session }
  end
  return self
end

return descendants
