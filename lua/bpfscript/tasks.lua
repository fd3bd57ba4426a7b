-- Processes and threads, as /proc shows them. Any of them can end at any moment.

local lists = require "bpfscript.lists"
local sysfs = require "bpfscript.sysfs"

local tasks = {}

---@class bs.Thread
---@field pid integer
---@field tid integer
---@field comm string

---@param folder string
---@return integer[]
local function ids_in(folder)
  local ids = lists.map(sysfs.list(folder), function(name)
    return name:find "^%d+$" and tonumber(name) or nil
  end)
  table.sort(ids)
  return ids
end

---@return integer[]
function tasks.pids()
  return ids_in "/proc"
end

---@param tid integer
---@return string?
function tasks.comm(tid)
  return (sysfs.read(("/proc/%d/task/%d/comm"):format(tid, tid)))
end

---@param tid integer
---@return bs.Thread?
function tasks.thread(tid)
  local pid = (sysfs.read(("/proc/%d/status"):format(tid)) or ""):match "\nTgid:%s*(%d+)"
  local comm = tasks.comm(tid)
  return pid and comm and { pid = tonumber(pid), tid = tid, comm = comm }
end

---@param pid integer
---@return bs.Thread[]  none if the process is gone
function tasks.threads(pid)
  return lists.map(ids_in(("/proc/%d/task"):format(pid)), function(tid)
    local comm = tasks.comm(tid)
    return comm and { pid = pid, tid = tid, comm = comm }
  end)
end

---Tells a thread from a later one with the same id.
---@param tid integer
---@return string? birth  nil once it has ended
function tasks.birth(tid)
  local stat = sysfs.read(("/proc/%d/task/%d/stat"):format(tid, tid)) or ""
  return stat:match("^.*%) [^ZX]" .. (" %S+"):rep(18) .. " (%d+)")
end

return tasks
