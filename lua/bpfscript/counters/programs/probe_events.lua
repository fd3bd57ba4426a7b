-- The perf events that probes read: one on each CPU, and the share of time for which each one counted.

local cpus = require "bpfscript.cpus"
local errors = require "bpfscript.errors"
local wait = require "bpfscript.wait"

local probe_events = {}

-- An event whose clock falls this far behind ours is dead: its CPU has been offline.
local LAG_SECONDS, LAG_SHARE = 0.05, 0.01

---@class bs.ProbeEvents
---@field prober core.Prober
---@field events bs.Event[]  by meter
---@field times table<integer, table<integer, { enabled: number, running: number, at: number }>>  by meter, CPU
local Events = {}
Events.__index = Events

---@param self bs.ProbeEvents
---@param meter integer
---@param cpu integer
local function open(self, meter, cpu)
  local event, leader = self.events[meter], nil
  for earlier = meter - 1, 1, -1 do
    local other = self.events[earlier]
    leader = event.group and other.group == event.group and self.times[earlier][cpu] and earlier or leader
  end
  self.times[meter][cpu] = nil
  self.prober:open_event(meter, cpu, event, leader)
  local enabled, running = self.prober:event_times(meter, cpu)
  self.times[meter][cpu] = { enabled = enabled or 0, running = running or 0, at = wait.now() }
end

function Events:start()
  local online = cpus.online()
  for meter, event in ipairs(self.events) do
    self.times[meter] = {}
    for _, cpu in ipairs(cpus.within(online, event.cpus)) do
      open(self, meter, cpu)
    end
  end
end

function Events:stop()
  self.prober:close_events()
end

---@param self bs.ProbeEvents
---@param meter integer
---@param cpu integer
---@return number? share  nil if the event is not alive on that CPU
local function take_share(self, meter, cpu)
  local before, earliest = self.times[meter][cpu], wait.now()
  local enabled, running = self.prober:event_times(meter, cpu)
  if not (before and enabled and running) then
    return nil
  end
  self.times[meter][cpu] = { enabled = enabled, running = running, at = wait.now() }
  enabled, running = enabled - before.enabled, running - before.running
  if enabled / 1e9 < (earliest - before.at) * (1 - LAG_SHARE) - LAG_SECONDS then
    return nil
  end
  return enabled > 0 and running / enabled or 0
end

---Also opens events again on CPUs that have come online.
---@return table<integer, table<integer, number>> shares  since the last call, by meter and CPU
function Events:take_shares()
  local shares, online = {}, self.events[1] and cpus.online()
  for meter, event in ipairs(self.events) do
    shares[meter] = {}
    for _, cpu in ipairs(cpus.within(online, event.cpus)) do
      shares[meter][cpu] = take_share(self, meter, cpu)
      if not shares[meter][cpu] then
        errors.try(open, self, meter, cpu)
      end
    end
  end
  return shares
end

---@param prober core.Prober
---@param events bs.Event[]
---@return bs.ProbeEvents
function probe_events.new(prober, events)
  return setmetatable({ prober = prober, events = events, times = {} }, Events)
end

return probe_events
