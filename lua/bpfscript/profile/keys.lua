-- The keys that samples can be grouped by, and how each is read from a sample.

local check = require "bpfscript.util.check"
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

---@type table<string, fun(sample: bs.Sample): any>
local READERS = {}

for _, name in ipairs { "comm", "pid", "tid", "cgroup", "host", "state", "cause", "span" } do
  READERS[name] = function(sample)
    return sample[name]
  end
end

function READERS.activity(sample)
  return model.ACTIVITY[sample.state]
end

function READERS.waker(sample)
  return sample.waker and sample.waker.comm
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
