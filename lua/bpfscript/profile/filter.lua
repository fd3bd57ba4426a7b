-- Profile:filter. Its conditions are tested once for each distinct set of labels and each distinct frame.

local check = require "bpfscript.util.check"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local table_views = require "bpfscript.core.table_views"
local tables = require "bpfscript.profile.tables"

local filter = {}

---Every key must hold. Each takes one value, or a list of which one must match.
---@class bs.Filter
---@field comm? string|string[]
---@field pid? integer|integer[]
---@field tid? integer|integer[]
---@field cgroup? string|string[]  with those below it
---@field state? string|string[]  states or activities
---@field cause? string|string[]  text or a Lua pattern, found in the cause
---@field span? integer|integer[]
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
  cause = "bytes|table",
  span = "integer|table",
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

---@param patterns string[]
---@param name string
---@return string?  the first that matches
function filter.first_match(patterns, name)
  for _, pattern in ipairs(patterns) do
    if filter.matches(pattern, name) then
      return pattern
    end
  end
end

---@param path string
---@return string  with one slash at each end
local function folder(path)
  return (("/%s/"):format(path):gsub("/+", "/"):gsub("^/sys/fs/cgroup/", "/"))
end

---@type table<string, fun(values: any[]): fun(sample: bs.Sample): any>
local TESTS = {}

for _, name in ipairs { "comm", "pid", "tid", "span" } do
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

function TESTS.cause(patterns)
  local wanted = cached_test(function(cause)
    return filter.first_match(patterns, cause)
  end)
  return function(sample)
    return sample.cause and wanted[sample.cause]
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

---@type table<string, fun(values: any[]): fun(frame: bs.Frame): any>
local FRAME_TESTS = {}

function FRAME_TESTS.frame(patterns)
  return function(frame)
    return filter.first_match(patterns, frame.name)
  end
end

function FRAME_TESTS.prog(programs)
  local wanted = lists.set(programs)
  return function(frame)
    return wanted[frame.program] or wanted[frame.program_id]
  end
end

---@class bs.FilterTests
---@field of_labels (fun(sample: bs.Sample): any)[]
---@field of_frames (fun(frame: bs.Frame): any)[]  for each, a stack needs one frame that passes

---@param conditions bs.Filter
---@return bs.FilterTests  which leave `from` and `to` to the caller
function filter.compile(conditions)
  local tests = { of_labels = {}, of_frames = {} }
  for name, given in pairs(check.options(conditions, SCHEMA, "filter")) do
    local make = TESTS[name] or FRAME_TESTS[name]
    if make then
      local values = lists.map(lists.of(given), function(value)
        return check.type(value, (SCHEMA[name]:gsub("|table", "")), "filter: " .. name)
      end)
      table.insert(TESTS[name] and tests.of_labels or tests.of_frames, make(values))
    end
  end
  return tests
end

---@generic T: bs.Sample
---@param samples T[]
---@param tests bs.FilterTests
---@return T[]
local function with_labels(samples, tests)
  for _, test in ipairs(tests.of_labels) do
    samples = lists.filter(samples, test)
  end
  return samples
end

---@param samples core.SampleTable
---@param tests bs.FilterTests
---@return core.SampleTable
local function passing_samples(samples, tests)
  if tests.of_labels[1] then
    local ids = lists.map(with_labels(samples:by_labels(), tests), function(labels)
      return labels.id
    end)
    samples = table_views.select(samples, "labels", ids)
  end
  for _, test in ipairs(tests.of_frames) do
    samples = table_views.select(samples, "frames", tables.frames_where(samples, test))
  end
  return samples
end

---@param profile bs.Profile
---@param tests bs.FilterTests
---@return core.SampleTable[]
---@return bs.Wait[]
function filter.by_tests(profile, tests)
  local waits = with_labels(lists.extend({}, profile.wait_list), tests)
  for _, test in ipairs(tests.of_frames) do
    local passes = cached_test(test)
    waits = lists.filter(waits, function(wait)
      return lists.filter(model.frames(wait), function(frame)
        return passes[frame]
      end)[1]
    end)
  end
  -- A view has the very samples of its table, and a script may use those as keys.
  profile.tables = tables.joined_in_memory(profile.tables)
  local kept = lists.map(profile.tables, function(samples)
    return passing_samples(samples, tests)
  end)
  return kept, waits
end

---@param profile bs.Profile
---@param is_wanted fun(sample: bs.Sample): any
---@return core.SampleTable[]
---@return bs.Wait[]
function filter.by_function(profile, is_wanted)
  local samples, ids, id = tables.summed(profile), {}, 0
  for sample in tables.each(samples) do
    id = id + 1
    if is_wanted(sample) then
      ids[#ids + 1] = id
    end
  end
  return { table_views.select(samples, "samples", ids) }, lists.filter(profile.wait_list, is_wanted)
end

return filter
