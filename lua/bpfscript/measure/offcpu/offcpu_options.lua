-- Checks the options of bs.offcpu, and converts them to those of the recorder in C.

local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local recorder = require "bpfscript.measure.sampling.recorder"

local offcpu_options = {}

---Its `event` is sampled to divide running time; "dummy" is none.
---@class bs.OffCpuOptions: bs.RecorderOptions
---@field states? string|string[]  whose stacks are kept
---@field min_wait? bs.Duration
---@field threshold? bs.Duration  waits this long are also listed one by one
---@field causes? boolean  false leaves out why each thread waits
---@field wakers? boolean
---@field span? string  a probe point that has an end, or "marks"
---@field label? string  an expression
---@field slower? bs.Duration  spans this long are slow
---@field timeline? boolean  keeps every switch and wake-up

local SCHEMA = recorder.schema {
  states = "string|table",
  min_wait = "number|string",
  threshold = "number|string",
  causes = "boolean",
  wakers = "boolean",
  span = "string",
  label = "string",
  slower = "number|string",
  timeline = "boolean",
}

local DEFAULTS = { event = "cpu-clock", frequency = 199, threshold = 0.5, memory = 192 * 2 ^ 20 }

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
  elseif not own.span and (own.label or own.slower) then
    errors.misuse("bs.offcpu: %s needs span", own.label and "label" or "slower")
  elseif own.span and (own.cpus or own.min_wait) then
    errors.misuse("bs.offcpu: span cannot be combined with %s", own.cpus and "cpus" or "min_wait")
  end
  recorder.check(own, "bs.offcpu")
  return own
end

---@param name string
---@return bs.Event[]  one for each PMU that has the event; none for "dummy"
function offcpu_options.events(name)
  local events = require("bpfscript.events").parse(name)
  if events[#events].item ~= 1 or events[1].run_time or events[1].uncore then
    errors.raise("unsupported", ("cannot sample '%s': name one event that threads cause"):format(name))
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

---@param own bs.OffCpuOptions
---@param targets bs.Targets
---@param frequency integer  of on-CPU samples; 0 for none
---@return core.RecorderOptions
function offcpu_options.for_recorder(own, targets, frequency)
  local options = recorder.target_set(targets, own.inherit)
  options.waits, options.threads = true, true
  options.cpus = targets.some_cpus and targets.cpus or {}
  options.states = state_bits(own.states or model.STATES)
  options.min_wait = recorder.nanoseconds(own.min_wait or 0, "bs.offcpu: min_wait")
  options.threshold = recorder.nanoseconds(own.threshold, "bs.offcpu: threshold")
  options.causes = own.causes ~= false
  options.wakers, options.frequency = own.wakers, frequency
  options.timeline = own.timeline
  return options
end

return offcpu_options
