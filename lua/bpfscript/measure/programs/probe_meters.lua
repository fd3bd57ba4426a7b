-- Gives each event that probes can count a meter: the place of its readings in their cells.

local core = require "bpfscript.core.probe"
local cpus = require "bpfscript.system.cpus"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local probe_events = require "bpfscript.measure.programs.probe_events"

local probe_meters = {}

---The meter that is no perf event.
probe_meters.CLOCK = 0

---@class bs.ProbeMeters
---@field counted bs.Event[]  the perf events, by meter
---@field meter_of table<bs.Event, integer>
---@field cpus_of table<integer, table<integer, boolean>|true>  by meter; true where it counts on all
---@field failures table<bs.Event, bs.Error>

---@param event bs.Event
---@return bs.Error? failure
function probe_meters.try_event(event)
  if event.uncore then
    return errors.new("unsupported", ("%s counts a whole package, not a program"):format(event.name))
  end
  local _, failure =
    errors.catch("unsupported", core.try_event, event, cpus.within(cpus.online(), event.cpus)[1] or 0)
  return failure
end

---@param events bs.Event[]
---@return bs.ProbeMeters
---@return integer multiplexable  a bit for each meter whose event can be off the PMU
function probe_meters.assign(events)
  local counted, multiplexable = {}, 0
  local meters = { counted = counted, meter_of = {}, cpus_of = {}, failures = {} }
  for _, event in ipairs(events) do
    if not event.run_time then
      meters.failures[event] = probe_meters.try_event(event)
    end
    if event.run_time then
      meters.meter_of[event] = probe_meters.CLOCK
      meters.cpus_of[probe_meters.CLOCK] = true
    elseif not meters.failures[event] then
      table.insert(counted, event)
      local meter = #counted
      meters.meter_of[event] = meter
      meters.cpus_of[meter] = event.cpus and lists.set(event.cpus) or true
      -- A group goes on and off the PMU as one.
      if event.group or not probe_events.needs_no_counter(event) then
        multiplexable = multiplexable + 2 ^ meter
      end
    end
  end
  if #counted > core.max_events then
    errors.raise(
      "limit",
      ("probes count at most %d events at once, not %d"):format(core.max_events, #counted)
    )
  end
  return meters, multiplexable
end

return probe_meters
