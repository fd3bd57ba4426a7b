-- Turns the conditions of Profile:filter into a test of a sample.

local check = require "bpfscript.util.check"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"

local filter = {}

---Every key must hold. Each takes one value, or a list of which one must match.
---@class bs.Filter
---@field comm? string|string[]
---@field pid? integer|integer[]
---@field tid? integer|integer[]
---@field cgroup? string|string[]  with those below it
---@field state? string|string[]  states or activities
---@field frame? string|string[]  text or a Lua pattern, found in a name on the stack
---@field prog? string|integer|(string|integer)[]  the name or id of a BPF program on the stack
---@field from? number|string  seconds since 1970, or text such as "1.5s" or "14:05:09"
---@field to? number|string

local SCHEMA = {
  comm = "bytes|table",
  pid = "integer|table",
  tid = "integer|table",
  cgroup = "string|table",
  state = "string|table",
  frame = "bytes|table",
  prog = "string|integer|table",
  from = "number|string",
  to = "number|string",
}

local STATE_NAMES = lists.unique(lists.extend({ unpack(model.ACTIVITIES) }, model.STATES))

---Decides once for each distinct value.
---@param decide fun(value: any): any
---@return table<any, boolean>
local function cached_test(decide)
  return model.memo(function(value)
    return decide(value) and true or false
  end)
end

---@param pattern string
---@param name string
---@return boolean
function filter.matches(pattern, name)
  if name:find(pattern, 1, true) then
    return true
  elseif pattern:find "^%[[^%]]*%]$" then
    -- "[lost]" means the marker, not any name with one of four letters.
    return false
  end
  local valid, found = pcall(string.find, name, pattern)
  return valid and found ~= nil
end

---@param decide fun(frame: bs.Frame): any
---@return fun(sample: bs.Sample): boolean
local function any_frame(decide)
  local wanted = cached_test(decide)
  return function(sample)
    for _, frame in ipairs(sample.stack) do
      if wanted[frame] then
        return true
      end
    end
    return sample.root ~= nil and wanted[sample.root]
  end
end

---@param path string
---@return string  with one slash at each end
local function folder(path)
  return (("/%s/"):format(path):gsub("/+", "/"):gsub("^/sys/fs/cgroup/", "/"))
end

---@type table<string, fun(values: any[]): fun(sample: bs.Sample): any>
local TESTS = {}

for _, name in ipairs { "comm", "pid", "tid" } do
  TESTS[name] = function(values)
    local wanted = lists.set(values)
    return function(sample)
      return wanted[sample[name]]
    end
  end
end

function TESTS.cgroup(paths)
  local wanted = cached_test(function(cgroup)
    return lists.filter(paths, function(path)
      return folder(cgroup):find(folder(path), 1, true) == 1
    end)[1]
  end)
  return function(sample)
    return sample.cgroup and wanted[sample.cgroup]
  end
end

function TESTS.state(names)
  local wanted = lists.set(lists.map(names, function(name)
    return check.choice(name, STATE_NAMES, "filter: state")
  end))
  return function(sample)
    return wanted[sample.state] or wanted[model.ACTIVITY[sample.state]]
  end
end

function TESTS.frame(patterns)
  return any_frame(function(frame)
    return lists.filter(patterns, function(pattern)
      return filter.matches(pattern, frame.name)
    end)[1]
  end)
end

function TESTS.prog(programs)
  local wanted = lists.set(programs)
  return any_frame(function(frame)
    return wanted[frame.program] or wanted[frame.program_id]
  end)
end

---@param conditions bs.Filter
---@return fun(sample: bs.Sample): boolean  which leaves `from` and `to` to the caller
function filter.compile(conditions)
  local tests = {}
  for name, given in pairs(check.options(conditions, SCHEMA, "filter")) do
    if TESTS[name] then
      tests[#tests + 1] = TESTS[name](lists.map(lists.of(given), function(value)
        return check.type(value, (SCHEMA[name]:gsub("|table", "")), "filter: " .. name)
      end))
    end
  end
  return function(sample)
    for _, test in ipairs(tests) do
      if not test(sample) then
        return false
      end
    end
    return true
  end
end

return filter
