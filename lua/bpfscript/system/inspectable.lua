-- The processes whose descriptors and namespaces can be looked at in /proc without blocking.
--
-- Those links wait for a lock that a process holds during part of an exec, where it can be stuck for ever.
-- Asking by way of a reader process is slow, so only those are asked whose status would fit that.

local errors = require "bpfscript.util.errors"
local files = require "bpfscript.core.files"
local lists = require "bpfscript.util.lists"

local inspectable = {}

-- A status lists all of a process's groups.
local LONGEST_STATUS = 2 ^ 20

---A reader that was left waiting stays as long as the process is stuck, so each is asked only once.
---@type table<integer, string>  by pid: how often it had slept when it was found stuck
local stuck = {}

---@param pid integer
---@return boolean lives  and is no thread of the kernel
---@return string? sleeps  if it may be stuck in an exec: how often it has slept
local function look_at(pid)
  local status = files.read(("/proc/%d/status"):format(pid), LONGEST_STATUS) or ""
  local code = status:match "\nVmExe:%s*(%d+)"
  if not code then
    return false
  end
  -- Its other threads have ended by then. It waits either to drop its memory, or with a new one that is empty.
  local may_be_stuck = (code == "0" or status:find "\nState:%s*D") and status:find "\nThreads:%s*1\n"
  return true, may_be_stuck and status:match "\nvoluntary_ctxt_switches:%s*(%d+)" or nil
end

---@param pids integer[]
---@return integer[]  those that can be looked at, in the same order
function inspectable.among(pids)
  local suspects, sleeps_of = {}, {}
  local living = lists.filter(pids, function(pid)
    local lives, sleeps = look_at(pid)
    if sleeps ~= stuck[pid] then
      stuck[pid] = nil
      suspects[#suspects + 1] = sleeps and pid
    end
    return lives
  end)
  -- Most were only waiting for a moment.
  suspects = lists.filter(suspects, function(pid)
    sleeps_of[pid] = select(2, look_at(pid))
    return sleeps_of[pid]
  end)
  local blocking = suspects[1] and errors.try(require("bpfscript.system.tasks").stuck_in_exec, suspects)
  for _, pid in ipairs(blocking or suspects) do
    stuck[pid] = sleeps_of[pid]
  end
  return lists.filter(living, function(pid)
    return not stuck[pid]
  end)
end

---@return integer[]  all that can, in order
function inspectable.pids()
  local pids = lists.map(assert(files.list "/proc"), tonumber)
  table.sort(pids)
  return inspectable.among(pids)
end

return inspectable
