-- Checks the options of bs.offcpu, and converts them to those of the recorder in C.

local cgroups = require "bpfscript.system.cgroups"
local check = require "bpfscript.util.check"
local duration = require "bpfscript.util.duration"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local session = require "bpfscript.session"
local tasks = require "bpfscript.system.tasks"

local offcpu_options = {}

---@class bs.OffCpuOptions
---@field pid? integer|integer[]
---@field tid? integer|integer[]
---@field child? bs.Child
---@field cgroup? string|string[]
---@field cpus? string|integer|integer[]
---@field inherit? boolean  false leaves out child processes
---@field event? string  sampled to split running time; "dummy" for none
---@field frequency? integer
---@field states? string|string[]  whose stacks are kept
---@field min_wait? bs.Duration
---@field threshold? bs.Duration  waits this long are also listed one by one
---@field wakers? boolean
---@field memory? integer  in bytes
---@field symfs? string
---@field cumulative? boolean  false forgets each interval once it is given

local SCHEMA = session.schema {
  inherit = "boolean",
  event = "string",
  frequency = "integer",
  states = "string|table",
  min_wait = "number|string",
  threshold = "number|string",
  wakers = "boolean",
  memory = "integer",
  symfs = "string",
  cumulative = "boolean",
}

local DEFAULTS = { event = "cpu-clock", frequency = 199, threshold = 0.5, memory = 128 * 2 ^ 20 }
local SMALLEST_MEMORY, LARGEST_MEMORY = 2 ^ 20, 2 ^ 40
local EVERY_PROCESS = -1

offcpu_options.STATE_NAMES = lists.unique(lists.extend(lists.extend({}, model.STATES), model.ACTIVITIES))

---@param given any
---@return bs.OffCpuOptions  with the defaults filled in
function offcpu_options.check(given)
  local own = lists.copy(check.options(given, SCHEMA, "bs.offcpu"))
  for key, value in pairs(DEFAULTS) do
    own[key] = own[key] or value
  end
  if own.program then
    errors.misuse "bs.offcpu: a BPF program has no waits of its own; bs.oncpu samples one"
  elseif own.memory < SMALLEST_MEMORY or own.memory > LARGEST_MEMORY then
    errors.misuse "bs.offcpu: memory: expected from 1 MB to 1 TB, in bytes"
  elseif own.frequency < 1 then
    errors.misuse "bs.offcpu: frequency: expected at least 1"
  end
  return own
end

---@param own bs.OffCpuOptions
---@return bs.Event[]  one for each PMU that has the event; none for "dummy"
function offcpu_options.events(own)
  local events = require("bpfscript.events").parse(own.event)
  if events[#events].item ~= 1 or events[1].run_time or events[1].uncore then
    errors.raise("unsupported", ("cannot sample '%s': name one event that threads cause"):format(own.event))
  elseif events[1].generic == "dummy" then
    return {}
  end
  return events
end

---@param names string|string[]
---@return integer  a bit for each state
local function state_bits(names)
  for _, name in ipairs(lists.of(names)) do
    check.choice(name, offcpu_options.STATE_NAMES, "bs.offcpu: states")
  end
  local wanted = lists.set(lists.of(names))
  local bits = 0
  for position, state in ipairs(model.STATES) do
    if wanted[state] or wanted[model.ACTIVITY[state]] then
      bits = bits + 2 ^ (position - 1)
    end
  end
  return bits
end

---@param length bs.Duration
---@param name string
---@return integer
local function nanoseconds(length, name)
  return math.min(math.floor(duration.seconds(length, "bs.offcpu: " .. name) * 1e9 + 0.5), 2 ^ 53)
end

---@param targets bs.Targets
---@return integer[]
local function followed(targets)
  if targets.kind ~= "tasks" then
    return { EVERY_PROCESS }
  end
  local owners = lists.map(targets.tids, function(tid)
    return (tasks.thread(tid) or {}).pid
  end)
  return lists.unique(lists.extend(owners, targets.pids))
end

---@param own bs.OffCpuOptions
---@param targets bs.Targets
---@param frequency integer  of on-CPU samples; 0 for none
---@return core.OffCpuOptions
function offcpu_options.for_recorder(own, targets, frequency)
  -- Without a mounted hierarchy, threads only lack their cgroup's name.
  local hierarchy = errors.try(cgroups.hierarchy) or { version = 2 }
  return {
    pids = targets.pids,
    tids = targets.tids,
    cgroups = lists.map(targets.cgroups, function(cgroup)
      return cgroup.id
    end),
    cpus = targets.some_cpus and targets.cpus or {},
    followed = followed(targets),
    inherit = own.inherit ~= false,
    unified = hierarchy.version == 2,
    cgroup_mount = hierarchy.path,
    states = state_bits(own.states or model.STATES),
    min_wait = nanoseconds(own.min_wait or 0, "min_wait"),
    threshold = nanoseconds(own.threshold, "threshold"),
    wakers = own.wakers,
    memory = own.memory,
    frequency = frequency,
    symfs = own.symfs,
  }
end

return offcpu_options
