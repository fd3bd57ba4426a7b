-- The perf events that probes read: one on each CPU, opened again when a CPU comes back online.

local cpus = require "bpfscript.system.cpus"
local errors = require "bpfscript.util.errors"
local wait = require "bpfscript.system.wait"

local probe_events = {}

-- An event whose clock falls this far behind ours is dead: its CPU has been offline.
local LAG_SECONDS, LAG_SHARE = 0.05, 0.01

local SOFTWARE, TRACEPOINT = 1, 2

---@param event bs.Event
---@return boolean  the kernel counts it without the PMU
function probe_events.needs_no_counter(event)
  return event.type == SOFTWARE or event.type == TRACEPOINT
end

---@class bs.ProbeEvents
---@field table core.EventTable
---@field events bs.Event[]  by meter
---@field times table<integer, table<integer, { enabled: number, running: number, at: number }>>  by meter, CPU
local Events = {}
Events.__index = Events

---@param self bs.ProbeEvents
---@param meter integer
---@param cpu integer
---@return { enabled: number, running: number, at: number }?  nil where no event is open
local function read_times(self, meter, cpu)
  local enabled, running = self.table:times(meter, cpu)
  return enabled and { enabled = enabled, running = running, at = wait.now() }
end

---@param self bs.ProbeEvents
---@param meter integer
---@param cpu integer
local function open(self, meter, cpu)
  local event = self.events[meter]
  local leader
  for earlier = meter - 1, 1, -1 do
    if event.group and self.events[earlier].group == event.group and self.times[earlier][cpu] then
      leader = earlier
    end
  end
  self.times[meter][cpu] = nil
  self.table:add(meter, cpu, event, leader)
  self.times[meter][cpu] = read_times(self, meter, cpu) or { enabled = 0, running = 0, at = wait.now() }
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
  self.table:clear()
end

function Events:close()
  self.table:close()
end

---@alias bs.EventTimes { enabled: number, running: number }

---@param self bs.ProbeEvents
---@param meter integer
---@param cpu integer
---@return bs.EventTimes?  since the last call; nil unless the event was alive all that time
local function take_times(self, meter, cpu)
  local before = self.times[meter][cpu]
  local earliest = wait.now()
  local now = read_times(self, meter, cpu)
  if not (before and now) then
    return nil
  end
  self.times[meter][cpu] = now
  local enabled = now.enabled - before.enabled
  if enabled / 1e9 >= (earliest - before.at) * (1 - LAG_SHARE) - LAG_SECONDS then
    return { enabled = enabled, running = now.running - before.running }
  end
end

---Also opens events again on CPUs that have come online.
---@return table<integer, table<integer, bs.EventTimes|false>> alive  since the last call, by meter and CPU
function Events:take_alive()
  local alive = {}
  local online = self.events[1] and cpus.online()
  for meter, event in ipairs(self.events) do
    alive[meter] = {}
    for _, cpu in ipairs(cpus.within(online, event.cpus)) do
      alive[meter][cpu] = take_times(self, meter, cpu) or false
      if not alive[meter][cpu] then
        errors.try(open, self, meter, cpu)
      end
    end
  end
  return alive
end

---@param event_table core.EventTable  which it closes
---@param events bs.Event[]
---@return bs.ProbeEvents
function probe_events.new(event_table, events)
  return setmetatable({ table = event_table, events = events, times = {} }, Events)
end

return probe_events
