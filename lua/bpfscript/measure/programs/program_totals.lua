-- What has been measured of one program over some time, whatever the method.

local tally = {}

---One event over some runs.
---@class bs.EventTally
---@field eligible number  the runs on CPUs where the event counts
---@field measured number  of those, the ones that `raw` covers; a fraction where the counter was multiplexed
---@field raw number
---@field overhead number  the part of `raw` that is the method's own cost
---@field samples? number  where the figure comes from samples
---@field buckets? table<integer, number>

---@class bs.RunTally
---@field runs number
---@field lost number
---@field events table<bs.Event, bs.EventTally>

---@class bs.ProgramTally
---@field groups table<integer|string, bs.RunTally>  by CPU or return value; under `tally.ALL` otherwise
---@field seconds number  for which the program was to be measured
---@field watched number  of those, the seconds for which it was
---@field estimate? boolean  some runs were not seen, and are scaled from a burst
---@field inner? table<bs.Event, number>  what the probes on its freplace programs added to its readings
---@field gap? boolean  runs may have been missed, and not counted as lost

tally.ALL = "all"

---@return bs.ProgramTally
function tally.new()
  return { groups = {}, seconds = 0, watched = 0 }
end

tally.add = require("bpfscript.util.sums").add

---@param tree table  of numbers
---@param factor number
---@return table
function tally.scaled(tree, factor)
  local scaled = {}
  for key, value in pairs(tree) do
    scaled[key] = type(value) == "table" and tally.scaled(value, factor) or value * factor
  end
  return scaled
end

---@param events bs.Event[]
---@param runs number
---@return table<bs.Event, bs.EventTally>  for runs that are to be costed at the mean of others
function tally.unmeasured(events, runs)
  local tallies = {}
  for _, event in ipairs(events) do
    tallies[event] = { eligible = runs, measured = 0, raw = 0, overhead = 0 }
  end
  return tallies
end

---@param counted bs.ProgramTally
---@param event bs.Event
---@return number  as read, in all groups
function tally.raw(counted, event)
  local sum = 0
  for _, group in pairs(counted.groups) do
    sum = sum + (group.events[event] and group.events[event].raw or 0)
  end
  return sum
end

---One program in a session, or one callback of a program.
---@class bs.Meter
---@field program bs.Program
---@field func? string  the function that is measured, where it is not the program's entry
---@field parent? bs.Meter  of a callback: its program's
---@field has_callbacks? boolean  some were seen to run
---@field method? bs.ProgramMethod|bs.CallbackMethod  nil until it is measured, and where it cannot be
---@field probe_due? number  statistics count it until it has run, or until this time
---@field refusal? bs.Error  why it cannot be probed
---@field total bs.ProgramTally
---@field pending bs.ProgramTally  since the last interval
---@field active? boolean  it has run since the last look for abandoned programs
---@field ended? boolean  it was unloaded, or has left the selected device
---@field nested? number  the share of its time that lies in another selected program's
---@field probes_cost? table<bs.Event, number>  of an freplace program: what its holder has yet to be told of

---@param program bs.Program
---@return bs.Meter
function tally.meter(program)
  return { program = program, total = tally.new(), pending = tally.new() }
end

---@param meter bs.Meter
---@param news table  any part of a bs.ProgramTally
function tally.record(meter, news)
  tally.add(meter.total, news)
  tally.add(meter.pending, news)
  meter.active = meter.active or next(news.groups or {}) ~= nil
end

return tally
