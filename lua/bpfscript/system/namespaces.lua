-- The PID namespace that we run in, and how /proc relates to it.

local errors = require "bpfscript.util.errors"
local files = require "bpfscript.core.files"
local sysfs = require "bpfscript.system.sysfs"

local namespaces = {}

-- The kernel gives its first PID namespace this fixed inode number.
local FIRST_PID_NAMESPACE = 0xEFFFFFFC

---@param name string  of a process's folder in /proc
---@return integer[]  its id in the PID namespace of /proc, and in each below that; none if it is gone
function namespaces.pids_of(name)
  local status, ids = sysfs.read(("/proc/%s/status"):format(name)) or "", {}
  for id in (status:match "\nNSpid:([^\n]*)" or status:match "\nPid:([^\n]*)" or ""):gmatch "%d+" do
    ids[#ids + 1] = tonumber(id)
  end
  return ids
end

---@return boolean  false inside a PID namespace, where other tasks have no id
function namespaces.sees_all_tasks()
  local status = files.status "/proc/self/ns/pid"
  return not status or status.inode == FIRST_PID_NAMESPACE
end

---Raises unless /proc numbers tasks as our system calls do. Otherwise an id there is some other task's.
function namespaces.check_proc()
  if #namespaces.pids_of "self" ~= 1 then
    local cause = files.status "/proc/1" and "belongs to another PID namespace" or "is not mounted"
    errors.raise(
      "unsupported",
      "cannot look up processes: /proc " .. cause,
      "mount this namespace's own, as `unshare --mount-proc` does"
    )
  end
end

return namespaces
