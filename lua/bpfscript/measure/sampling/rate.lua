-- Whether an event is sampled by frequency or by period, and whether its totals are then exact.

local errors = require "bpfscript.util.errors"
local generic = require "bpfscript.events.generic"
local grammar = require "bpfscript.events.grammar"
local lists = require "bpfscript.util.lists"

local rate = {}

-- A sample of a thread copies and unwinds its stack, and so costs several of a program.
local THREAD_FREQUENCY, PROGRAM_FREQUENCY = 1000, 4000
-- On a large machine the default is lower, so that all CPUs together give no more samples a second than these.
local THREAD_SAMPLES, PROGRAM_SAMPLES = 50000, 200000
local LOWEST_DEFAULT = 49
-- The kernel's timer does not fire more often than this, in nanoseconds.
local SHORTEST_TIMER = 10000

local CLOCKS = lists.set { "cpu-clock", "task-clock" }
local OPTION_OF_TERM = { period = "period", freq = "frequency" }

---@class bs.SamplingRate  has one of the two
---@field frequency? integer  samples a second on a busy CPU
---@field period? integer  events for a sample, or nanoseconds of a clock

---@param event bs.Event
---@return boolean
function rate.is_clock(event)
  return CLOCKS[event.generic] == true
end

---@param event bs.Event
---@return boolean  the kernel counts it in software, and can give a sample for each
function rate.can_be_exact(event)
  return event.type == generic.TRACEPOINT or (event.type == generic.SOFTWARE and not rate.is_clock(event))
end

---@param text string  one event, such as "faults/period=10/"
---@return bs.SamplingRate?
local function from_terms(text)
  for _, term in ipairs(grammar.parse(text)[1].members[1].terms or {}) do
    local key = OPTION_OF_TERM[term.key]
    local value = tonumber(term.value or "")
    if key and not (value and value >= 1 and value < 2 ^ 31 and value % 1 == 0) then
      errors.raise("bad_data", ("event '%s': %s takes a whole number from 1"):format(text, term.key))
    elseif key then
      return { [key] = value }
    end
  end
end

---@param cpu_count integer  of the CPUs that are sampled
---@param of_programs? any
---@return integer
function rate.default_frequency(cpu_count, of_programs)
  local usual = of_programs and PROGRAM_FREQUENCY or THREAD_FREQUENCY
  local most = (of_programs and PROGRAM_SAMPLES or THREAD_SAMPLES) / cpu_count
  return math.max(math.min(usual, math.floor(most)), LOWEST_DEFAULT)
end

---As in perf, an event's own terms come before the options.
---@param text string  the event as it was given
---@param event bs.Event
---@param options bs.OncpuOptions
---@param cpu_count integer
---@return bs.SamplingRate
function rate.choose(text, event, options, cpu_count)
  local chosen = from_terms(text) or { frequency = options.frequency, period = options.period }
  if chosen.period and chosen.period < SHORTEST_TIMER and rate.is_clock(event) then
    errors.raise(
      "bad_data",
      ("a period of %s is in nanoseconds, and must be at least %d"):format(event.name, SHORTEST_TIMER)
    )
  elseif next(chosen) then
    return chosen
  elseif rate.can_be_exact(event) then
    return { period = 1 }
  end
  return { frequency = rate.default_frequency(cpu_count, options.program) }
end

return rate
