-- How often the kernel lets an event be sampled.

local sysfs = require "bpfscript.system.sysfs"
local text = require "bpfscript.util.text"

local frequency = {}

-- The kernel's timer does not fire more often than this.
local HIGHEST = 100000
local LOWERED = "sampled at %s Hz, the most that the kernel allows (kernel.perf_event_max_sample_rate)"

---The kernel lowers its limit by itself when samples take long, so a frequency above it is no error.
---@param asked integer  samples a second
---@return integer granted
---@return string? note  if that is less
function frequency.grant(asked)
  local limit = tonumber((sysfs.read "/proc/sys/kernel/perf_event_max_sample_rate")) or HIGHEST
  local granted = math.min(asked, limit, HIGHEST)
  return granted, granted < asked and LOWERED:format(text.number(granted)) or nil
end

return frequency
