-- Profile:filter. Its conditions are tested once for each distinct set of labels and each distinct frame.

local check = require "bpfscript.util.check"
local keys = require "bpfscript.profile.keys"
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
---@field waker? string|integer|(string|integer)[]  its name, its pid or tid, or "NAME/TID"
---@field idle? boolean  is a wait of a thread that did no work
---@field exclude? bs.Filter  what meets any one of these goes
---@field from? number|string  seconds since 1970, or text such as "1.5s" or "14:05:09"
---@field to? number|string

local EXCLUDABLE = {
  comm = "bytes|table",
  pid = "integer|table",
  tid = "integer|table",
  cgroup = "string|table",
  state = "string|table",
  cause = "bytes|table",
  span = "integer|table",
  frame = "bytes|table",
  prog = "string|integer|table",
  waker = "bytes|integer|table",
  idle = "boolean",
}

local SCHEMA = lists.copy(EXCLUDABLE)
SCHEMA.exclude, SCHEMA.from, SCHEMA.to = "table", "number|string", "number|string"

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

---@type table<string, fun(values: any[], profile: bs.Profile): fun(sample: bs.Sample): any>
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

function TESTS.waker(values)
  local wanted = lists.set(values)
  return function(sample)
    local waker = keys.waker_of(sample)
    return waker
      and (wanted[waker.comm] or wanted[waker.pid] or wanted[waker.tid] or wanted[keys.thread_name(waker)])
  end
end

function TESTS.idle(values, profile)
  local is_idle = require("bpfscript.profile.why.idle_threads").of(profile).is_idle
  return function(sample)
    return is_idle(sample) == values[1]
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

---A stack passes if one of its frames matches, or with `excludes` if none does.
---@alias bs.FrameTest { matches: (fun(frame: bs.Frame): any), excludes: boolean }

---@class bs.FilterTests
---@field of_labels (fun(sample: bs.Sample): any)[]
---@field of_frames bs.FrameTest[]

---@param tests bs.FilterTests
---@param conditions bs.Filter
---@param profile bs.Profile
---@param excludes boolean
local function add_tests(tests, conditions, profile, excludes)
  local caller = excludes and "filter: exclude" or "filter"
  for name, given in pairs(check.options(conditions, excludes and EXCLUDABLE or SCHEMA, caller)) do
    local values = EXCLUDABLE[name]
      and lists.map(lists.of(given), function(value)
        return check.type(value, (SCHEMA[name]:gsub("|table", "")), ("%s: %s"):format(caller, name))
      end)
    if TESTS[name] then
      local matches = TESTS[name](values, profile)
      table.insert(tests.of_labels, function(sample)
        return (matches(sample) and true or false) ~= excludes
      end)
    elseif FRAME_TESTS[name] then
      table.insert(tests.of_frames, { matches = FRAME_TESTS[name](values), excludes = excludes })
    end
  end
end

---@param conditions bs.Filter
---@param profile bs.Profile  that they are for
---@return bs.FilterTests  which leave `from` and `to` to the caller
function filter.compile(conditions, profile)
  local tests = { of_labels = {}, of_frames = {} }
  add_tests(tests, conditions, profile, false)
  add_tests(tests, conditions.exclude or {}, profile, true)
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
    samples = table_views.select(samples, "frames", tables.frames_where(samples, test.matches), test.excludes)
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
    local matches = cached_test(test.matches)
    waits = lists.filter(waits, function(wait)
      local found = lists.filter(model.frames(wait), function(frame)
        return matches[frame]
      end)
      return (found[1] ~= nil) ~= test.excludes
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
