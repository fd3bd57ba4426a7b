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
  "host",
  "state",
  "activity",
  "waker",
  "frame",
  "stack",
  "prog",
  "func",
  "line",
  "helper",
}

keys.OF_LABELS = lists.set { "comm", "pid", "tid", "cgroup", "host", "state", "activity", "waker" }

---Time in a helper belongs to the BPF code that called it.
---@param sample bs.Sample
---@return bs.Frame?
function keys.charged_frame(sample)
  return model.innermost_bpf(sample.stack) or model.leaf(sample)
end

---@type table<string, fun(sample: bs.Sample): any>
local READERS = {}

for _, name in ipairs { "comm", "pid", "tid", "cgroup", "host", "state" } do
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

-- The leaf alone: groups.lua charges the other frames.
function READERS.frame(sample)
  local leaf = model.leaf(sample)
  return leaf and leaf.name
end

function READERS.stack(sample)
  return model.stack_key(model.frames(sample))
end

function READERS.prog(sample)
  local frame = model.innermost_bpf(sample.stack)
  return frame and (frame.program or frame.name)
end

function READERS.func(sample)
  local frame = keys.charged_frame(sample)
  return frame and frame.name
end

function READERS.line(sample)
  local frame = keys.charged_frame(sample)
  if frame and frame.file and frame.line then
    return ("%s:%d"):format(frame.file, frame.line)
  end
end

function READERS.helper(sample)
  local _, depth = model.innermost_bpf(sample.stack)
  local called = depth and sample.stack[depth + 1]
  if called and called.kind == "kernel" then
    return called.name
  end
end

---@param by bs.GroupKey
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
