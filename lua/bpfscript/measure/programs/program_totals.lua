-- What is measured of one program, whatever the method, and the subject that holds it until the session asks.

local sums = require "bpfscript.util.sums"

local program_totals = {}

---One event over some runs.
---@class bs.EventTotals
---@field eligible number  the runs on CPUs where the event counts
---@field measured number  of those, the ones that `raw` covers; a fraction where the counter was multiplexed
---@field raw number
---@field overhead number  the part of `raw` that is the method's own cost
---@field estimated? number  of the eligible runs, those that fell between a busy program's bursts
---@field samples? number  where the figure comes from samples
---@field buckets? table<integer, number>

---@class bs.RunTotals
---@field runs number
---@field lost number
---@field events table<bs.Event, bs.EventTotals>
---@field names? table<string, number>  of a process that pays: its runs or samples under each name
---@field unsampled? boolean  the program ran, but no sample fell in a run for the targets

---@class bs.ProgramTotals
---@field groups table<integer|string, bs.RunTotals>  by CPU, return value or payer, or `program_totals.ALL`
---@field seconds number  for which the program was to be measured
---@field watched number  of those, the seconds for which it was
---@field estimate? boolean  some runs were not seen, and are scaled from a burst
---@field busy? boolean  it ran too often to be probed throughout, so statistics counted its runs and time
---@field inner? table<bs.Event, number>  what the probes on its freplace programs added to its readings
---@field shares? bs.PayerShares  by which the group `ALL` is divided among payers
---@field gap? boolean  runs may have been missed, and not counted as lost

program_totals.ALL = "all"

---@return bs.ProgramTotals
function program_totals.new()
  return { groups = {}, seconds = 0, watched = 0 }
end

---@param events bs.Event[]
---@param runs number
---@return table<bs.Event, bs.EventTotals>  for runs that are to be costed at the mean of others
function program_totals.unmeasured(events, runs)
  local totals = {}
  for _, event in ipairs(events) do
    totals[event] = { eligible = runs, measured = 0, raw = 0, overhead = 0 }
  end
  return totals
end

---What a session measures: one program, or one callback of a program.
---@class bs.Subject
---@field program bs.Program
---@field func? string  the function that is measured, where it is not the program's entry
---@field parent? bs.Subject  of a callback: its program's
---@field has_callbacks? boolean  some were seen to run
---@field method? bs.ProgramMethod|bs.CallbackMethod  nil until it is measured, and where it cannot be
---@field probe_due? number  statistics count it until it has run, or until this time
---@field too_busy? boolean  for a probe, so samples have been telling who pays since that was found
---@field refusal? bs.Error  why it cannot be probed
---@field news? bs.ProgramTotals  what has not been taken yet
---@field runs number  so far
---@field raw table<bs.Event, number>  as read so far
---@field active? boolean  it has run since the last look for abandoned programs
---@field ended? boolean  it was unloaded, or has left the selected device
---@field merged_into? bs.Subject  which has taken over its totals
---@field forgotten? boolean  its totals are to be dropped
---@field nested? number  the share of its time that lies in another selected program's
---@field probes_cost? table<bs.Event, number>  of an freplace program: its probes' cost, not yet charged to its holder
local Subject = {}
Subject.__index = Subject

---@param news table  any part of a bs.ProgramTotals
function Subject:record(news)
  self.news = sums.add(self.news or program_totals.new(), news)
  for _, group in pairs(news.groups or {}) do
    self.active = true
    self.runs = self.runs + group.runs
    for event, totals in pairs(group.events) do
      self.raw[event] = (self.raw[event] or 0) + totals.raw
    end
  end
end

---What `record` would do, and quicker, since most of a machine's programs are idle.
---@param seconds number  for which it was watched, and did not run
function Subject:record_idle(seconds)
  local news = self.news or program_totals.new()
  news.seconds, news.watched = news.seconds + seconds, news.watched + seconds
  self.news = news
end

---@return bs.ProgramTotals  what was recorded since the last call
function Subject:take()
  local news = self.news or program_totals.new()
  self.news = nil
  return news
end

---@param program bs.Program
---@return bs.Subject
function program_totals.new_subject(program)
  return setmetatable({ program = program, runs = 0, raw = {} }, Subject)
end

return program_totals
