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
---@field package known table<string, boolean>  by key, the command included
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

---@param self bs.Descendants
---@param entry bs.ProcessEntry
local function add(self, entry)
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
  -- The descriptor is of the process that was listed only if that is still there.
  local again = tasks.process(entry.id)
  if again and again.key == entry.key and self.sessions[again.session] and not poll({ pidfd }, 0)[pidfd] then
    self.known[entry.key] = true
    self.members[#self.members + 1] = { owner = owner, pidfd = pidfd }
  else
    owner:close()
  end
end

---A mark that we have too came from above us, so our siblings have it. The id must not have been reused either.
---@param self bs.Descendants
---@param entry bs.ProcessEntry
---@param mark number  that was just read of it
---@return boolean
local function is_members_own(self, entry, mark)
  return self.known[entry.key] and mark ~= mark_of "self" and (tasks.process(entry.id) or {}).key == entry.key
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
    belongs = belongs or self.known[entry.key] or self.marks[mark]
    if belongs and not self.known[entry.key] then
      add(self, entry)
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
    setmetatable({ members = {}, known = {}, sessions = {}, marks = { [mark] = true } }, Descendants)
  self.depth = #namespaces.pids_of "self"
  local id = (sysfs.read("/proc/self/fdinfo/" .. pidfd) or ""):match "\nPid:%s*(%d+)"
  local command, own = id and tasks.process(id), tasks.process "self"
  if command and own then
    self.known[command.key] = true
    self.sessions = lists.set { command.session, own.session }
  end
  return self
end

return descendants
