-- The keys that samples can be grouped by, and how each is read from a sample.

local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"

local keys = {}

---@alias bs.GroupKey
---| string  # one of keys.NAMES
---| fun(sample: bs.Sample): string|number|boolean|nil

keys.NAMES = {
  "comm",
  "pid",
  "tid",
  "cgroup",
  "executable",
  "command",
  "host",
  "state",
  "activity",
  "waker",
  "waker_comm",
  "cause",
  "span",
  "frame",
  "stack",
  "prog",
  "func",
  "line",
  "helper",
}

---The keys that stack_groups.lua deals with. The others depend only on a sample's labels.
keys.OF_STACKS = lists.set { "frame", "stack", "prog", "func", "line", "helper" }

---The fields that say more about the key of a row.
keys.DETAILS = { "comm", "host", "source", "stack", "waker_pid", "waker_tid" }

---Without the option `wakers`, a sample has no waker, but its cause may name one.
---@param sample bs.Sample
---@return { comm: string?, pid: integer?, tid: integer? }?
function keys.waker_of(sample)
  if sample.waker then
    return sample.waker
  end
  local holder = sample.holder
  local comm = holder and sample.cause and sample.cause:match "^.*, woken by (.*)/%d+$"
  return comm and { comm = comm, pid = assert(holder).pid, tid = assert(holder).tid } or nil
end

---@param thread { comm: string?, tid: integer? }
---@return string  as a cause would name it
function keys.thread_name(thread)
  local comm = thread.comm or model.NONE
  return thread.tid and ("%s/%d"):format(comm, thread.tid) or comm
end

---@type table<string, fun(sample: bs.Sample): any>
local READERS = {}

for _, name in ipairs { "comm", "cgroup", "host", "state", "cause", "span" } do
  READERS[name] = function(sample)
    return sample[name]
  end
end

-- Where a BPF program ran for no thread, its samples have one of these as their comm and cgroup.
local NO_THREAD = lists.set { "[hardirq]", "[softirq]", "[idle]" }

for _, name in ipairs { "pid", "tid" } do
  READERS[name] = function(sample)
    return sample[name] or NO_THREAD[sample.comm] and sample.comm or nil
  end
end

function READERS.activity(sample)
  return model.ACTIVITY[sample.state]
end

function READERS.waker(sample)
  local waker = keys.waker_of(sample)
  return waker and waker.comm
end

READERS.waker_comm = READERS.waker

---@param by any  what a script gave
---@return bs.GroupKey|bs.GroupKey[]  a list has at least two keys
function keys.checked(by)
  if type(by) ~= "table" then
    return type(by) == "function" and by or check.choice(by, keys.NAMES, "group")
  end
  local list = lists.unique(lists.map(by, function(key)
    return keys.checked(check.type(key, "string|function", "group: a key"))
  end))
  if not list[1] then
    errors.misuse "group: the list of keys is empty"
  end
  return list[2] and list or list[1]
end

---@param by bs.GroupKey  not one of OF_STACKS
---@return fun(sample: bs.Sample): any  nil for a sample that has no such key
function keys.reader(by)
  if type(by) ~= "function" then
    return READERS[check.choice(by, keys.NAMES, "group")]
  end
  return function(sample)
    return check.type(by(sample), "bytes|number|boolean|nil", "group: the function's result")
  end
end

---@param key any  a pid, a tid or any other key
---@param host string?  of a pid or tid, in a profile of several hosts
---@return any  what tells rows apart
function keys.identity(key, host)
  return host and ("%s\0%s"):format(key, host) or key
end

---@param samples bs.Sample[]
---@return integer
function keys.thread_count(samples)
  return #lists.unique(lists.map(samples, function(sample)
    return sample.tid and keys.identity(sample.tid, sample.host)
  end))
end

---A fixed order for keys of any type: numbers first.
---@param a any
---@param b any
---@return boolean
function keys.before(a, b)
  if type(a) ~= type(b) then
    return type(a) < type(b)
  elseif type(a) == "boolean" then
    return b and not a
  end
  return a < b
end

return keys
