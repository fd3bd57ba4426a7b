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
---@field gap? boolean  runs may have been missed, and not counted as lost

tally.ALL = "all"

---@return bs.ProgramTally
function tally.new()
  return { groups = {}, seconds = 0, watched = 0 }
end

---Adds one tree of numbers to another; flags are ORed.
---@param into table
---@param more table
---@return table into
function tally.add(into, more)
  for key, value in pairs(more) do
    if type(value) == "table" then
      into[key] = tally.add(into[key] or {}, value)
    elseif type(value) == "number" then
      into[key] = (into[key] or 0) + value
    else
      into[key] = into[key] or value
    end
  end
  return into
end

---One program in a session.
---@class bs.Meter
---@field program bs.Program
---@field method? bs.ProgramMethod  nil until it is measured, and where it cannot be
---@field refusal? bs.Error  why it cannot be probed
---@field total bs.ProgramTally
---@field pending bs.ProgramTally  since the last interval
---@field active? boolean  it has run since the last look for abandoned programs
---@field ended? boolean  it was unloaded

---@param meter bs.Meter
---@param news table  any part of a bs.ProgramTally
function tally.record(meter, news)
  tally.add(meter.total, news)
  tally.add(meter.pending, news)
  meter.active = meter.active or next(news.groups or {}) ~= nil
end

return tally
