-- Reads processes and threads from /proc. Any of them can end at any moment.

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
---@field key string  no other process ever has it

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
---@return string? ticks  nil once it has ended
function tasks.start_time(tid)
  local stat = sysfs.read(("/proc/%d/task/%d/stat"):format(tid, tid)) or ""
  return stat:match("^.*%) [^ZX]" .. (" %S+"):rep(18) .. " (%d+)")
end

---@param id string  the name of its folder in /proc
---@return bs.ProcessEntry?
function tasks.process(id)
  local stat = sysfs.read(("/proc/%s/stat"):format(id)) or ""
  local parent, session, start_time = stat:match("^.*%) %S (%d+) %S+ (%d+)" .. (" %S+"):rep(15) .. " (%d+)")
  return parent and { id = id, parent = parent, session = session, key = id .. " " .. start_time }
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

return tasks
