-- Samples the clock instead of cycles, on a machine that cannot sample those.

local errors = require "bpfscript.util.errors"
local events = require "bpfscript.events"

local clock_fallback = {}

---@generic T
---@param name string  of the event
---@param allowed? boolean
---@param sample fun(name: string): T  raises `unsupported` before it has set anything up
---@return T sampled
---@return string? note  if it is the clock
function clock_fallback.sample(name, allowed, sample)
  local event = allowed and events.parse(name)[1]
  if not (event and event.generic == "cycles") then
    return sample(name)
  end
  local sampled, failure = errors.catch("unsupported", sample, name)
  if not failure then
    return sampled
  end
  local rings = (event.modifiers or ""):gsub("[^uk]", "")
  local clock = rings == "" and "cpu-clock" or "cpu-clock:" .. rings
  local instead = ("instead of %s, which this machine cannot sample"):format(name)
  sampled, failure = errors.try(sample, clock)
  if failure then
    failure.hint = failure.hint or ("%s was tried %s"):format(clock, instead)
    error(failure)
  end
  return sampled, ("%s was sampled %s"):format(clock, instead)
end

return clock_fallback
