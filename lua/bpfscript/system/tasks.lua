-- Reads processes and threads from /proc. Any of them can end at any moment.
-- It goes by `status` and `comm`, since a process that is stuck in an exec blocks those who read its `stat`.

local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local sysfs = require "bpfscript.system.sysfs"

local tasks = {}

---@class bs.Thread
---@field pid integer
---@field tid integer
---@field comm string

---Its ids are those of /proc, which may belong to an outer PID namespace.
---@class bs.ProcessEntry
---@field id string
---@field parent string
---@field session string

---@param folder string
---@return integer[]
local function ids_in(folder)
  local ids = lists.map(sysfs.list(folder), function(name)
    return tonumber(name:match "^%d+$")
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

---@param id integer|string
---@return string  empty if the task is gone
local function status_of(id)
  return sysfs.read(("/proc/%s/status"):format(id)) or ""
end

---@param tid integer
---@return bs.Thread?
function tasks.thread(tid)
  local pid = status_of(tid):match "\nTgid:%s*(%d+)"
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

---@param tid integer
---@return integer? pid  nil once the thread has ended
function tasks.process_of_living(tid)
  return tonumber(status_of(tid):match "\nState:%s*[^%sZX].-\nTgid:%s*(%d+)" or "")
end

---@param id string  the name of its folder in /proc
---@return bs.ProcessEntry?
function tasks.process(id)
  local status = status_of(id)
  local parent = status:match "\nPPid:%s*(%d+)"
  return parent and { id = id, parent = parent, session = status:match "\nNSsid:%s*(%d+)" or "0" }
end

---@return bs.ProcessEntry[]
function tasks.processes()
  return lists.map(tasks.pids(), function(pid)
    return tasks.process(tostring(pid))
  end)
end

---@param processes bs.ProcessEntry[]
---@return table<string, bs.ProcessEntry[]>  by their parent's id
function tasks.by_parent(processes)
  local children = {}
  for _, process in ipairs(processes) do
    children[process.parent] = children[process.parent] or {}
    table.insert(children[process.parent], process)
  end
  return children
end

---@param pids integer[]
---@return integer[]  each of those and of their descendants once
function tasks.with_descendants(pids)
  local children = tasks.by_parent(tasks.processes())
  local found, is_found = lists.extend({}, pids), lists.set(pids)
  -- The list grows as it is walked.
  for _, parent in ipairs(found) do
    for _, child in ipairs(children[tostring(parent)] or {}) do
      local pid = assert(tonumber(child.id))
      if not is_found[pid] then
        is_found[pid] = true
        found[#found + 1] = pid
      end
    end
  end
  return found
end

---Opening a perf event on one of these would block, as reading its `stat` does.
---@param pids integer[]
---@return integer[]
function tasks.stuck_in_exec(pids)
  local readers = require("bpfscript.core.readers").open()
  return errors.finally(function()
    return lists.filter(pids, function(pid)
      return readers:blocks(("/proc/%d/task/%d/stat"):format(pid, pid))
    end)
  end, function()
    readers:close()
  end)
end

return tasks
