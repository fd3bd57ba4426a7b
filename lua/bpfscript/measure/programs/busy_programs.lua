-- Programs that run too often to be probed all the time. Statistics give their runs and time, and probes give
-- their perf events in bursts. Between bursts, a run is taken to cost what it did in the last one.

local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local probe_budget = require "bpfscript.measure.programs.probe_budget"
local probe_handover = require "bpfscript.measure.programs.probe_handover"
local probe_target = require "bpfscript.measure.programs.probe_target"
local program_totals = require "bpfscript.measure.programs.program_totals"
local stats = require "bpfscript.measure.programs.stats"
local sums = require "bpfscript.util.sums"

local busy_programs = {}

-- The share of one CPU that the bursts of a session may take.
busy_programs.BUDGET = 0.01

local ALL = program_totals.ALL

---@class bs.BusyWatch
---@field counted bs.Subject  where the statistics record; it is emptied into the real subject
---@field probed? bs.Subject  the same for the probe, during a burst
---@field runs number  that the probe had seen when its cost was last asked for
---@field burst? bs.RunTotals  what the latest burst that had runs saw
---@field continues? boolean  that burst is the present one

---@class bs.BusyPrograms: bs.BudgetedProbes
---@field watches table<bs.Subject, bs.BusyWatch>
---@field package probe bs.ProbeMethod
---@field package stats bs.StatsMethod
---@field package counters bs.Event[]  the events that only probes give
---@field package budget bs.ProbeBudget
local Busy = {}
Busy.__index = Busy

---@param self bs.BusyPrograms
---@param watch bs.BusyWatch
---@param runs number  that no probe saw
---@return table<bs.Event, bs.EventTotals>
local function estimated_counters(self, watch, runs)
  local events = program_totals.unmeasured(self.counters, runs)
  for _, event in ipairs(self.counters) do
    if watch.burst and watch.burst.events[event] then
      events[event] = sums.scaled(watch.burst.events[event], runs / watch.burst.runs)
    end
    events[event].estimated = events[event].eligible
  end
  return events
end

---The statistics include the probes' cost during a burst, so its time too is taken from the probe.
---@param self bs.BusyPrograms
---@param counted bs.RunTotals  by the statistics, which also cover the moments of attaching and detaching
---@param seen bs.RunTotals  by the probe
local function add_burst(self, counted, seen)
  counted.lost = seen.lost
  counted.events = sums.scaled(seen.events, counted.runs / seen.runs)
  for _, event in ipairs(self.counters) do
    local totals = counted.events[event]
    if totals then
      totals.estimated = math.max(0, totals.eligible - seen.events[event].eligible)
    end
  end
end

---The probes must have been collected.
---@param self bs.BusyPrograms
---@param subject bs.Subject
local function pass_on(self, subject)
  local watch = self.watches[subject]
  self.stats:collect_one(watch.counted)
  local news = watch.counted:take()
  local counted = news.groups[ALL]
  local seen = counted and watch.probed and watch.probed:take().groups[ALL]
  if seen and seen.runs > seen.lost then
    add_burst(self, counted, seen)
    watch.burst, watch.continues = sums.add(watch.continues and watch.burst or {}, seen), true
  elseif counted then
    sums.add(counted.events, estimated_counters(self, watch, counted.runs))
  end
  news.busy = true
  subject:record(news)
end

function Busy:estimate()
  for subject in pairs(self.watches) do
    pass_on(self, subject)
  end
end

function Busy:take()
  self.probe:collect()
  self:estimate()
end

---@param self bs.BusyPrograms
---@param subject bs.Subject
local function begin_burst(self, subject)
  local watch, probed = self.watches[subject], program_totals.new_subject(subject.program)
  self.probe:watch(probed)
  watch.probed, watch.runs, watch.continues = probed, 0, false
end

---@param self bs.BusyPrograms
---@param watch bs.BusyWatch
local function end_burst(self, watch)
  if watch.probed then
    self.probe:forget(watch.probed)
    watch.probed = nil
  end
end

---The owner may have replaced a program's entry meanwhile, and then this burst goes without it.
function Busy:attach()
  for subject, watch in pairs(self.watches) do
    if not watch.probed then
      errors.catch("unsupported", begin_burst, self, subject)
    end
  end
end

function Busy:detach()
  for _, watch in pairs(self.watches) do
    if watch.probed then
      self.probe:unlink(watch.probed)
    end
  end
  self:take()
  for _, watch in pairs(self.watches) do
    end_burst(self, watch)
  end
end

---@return number
function Busy:spent()
  return probe_budget.spent_on(self.probe, self.watches)
end

---@param self bs.BusyPrograms
local function start_if_idle(self)
  if not next(self.watches) then
    self.stats:start()
    self.budget = probe_budget.new(self, busy_programs.BUDGET)
  end
end

---@param self bs.BusyPrograms
---@param subject bs.Subject
---@return bs.BusyWatch
local function count(self, subject)
  local counted = program_totals.new_subject(subject.program)
  self.stats:watch(counted)
  self.watches[subject] = { counted = counted, runs = 0 }
  return self.watches[subject]
end

---Raises what a probe would.
---@param subject bs.Subject
function Busy:watch(subject)
  local _, failure = errors.try(function()
    probe_target.find(subject.program)
    start_if_idle(self)
    count(self, subject)
    if self.counters[1] then
      begin_burst(self, subject)
      self.budget:resume()
    end
  end)
  if failure then
    self:forget(subject)
    error(failure)
  end
end

---@param self bs.BusyPrograms
---@param subject bs.Subject
---@param runs number  that came while it changed sides
local function record_unseen(self, subject, runs)
  if runs > 0 then
    local events = program_totals.unmeasured(self.stats.clocks, runs)
    sums.add(events, estimated_counters(self, self.watches[subject], runs))
    subject:record { groups = { [ALL] = { runs = runs, lost = 0, events = events } } }
  end
end

---Takes a program from its probe without a gap: the statistics are on before the probe goes.
---@param subject bs.Subject
function Busy:take_over(subject)
  start_if_idle(self)
  local unseen = probe_handover.to_statistics(self.probe, subject, function()
    return self.stats.watches[count(self, subject).counted]
  end)
  record_unseen(self, subject, unseen)
  if self.counters[1] then
    self.budget:resume()
    self:attach()
  end
end

---Gives a program back to a probe of its own. Raises `unsupported`, and keeps it, if it cannot have one now.
---@param subject bs.Subject
function Busy:hand_back(subject)
  local watch = self.watches[subject]
  self:collect()
  end_burst(self, watch)
  self.probe:watch(subject)
  -- A new probe passes over what it saw while it was being attached.
  local before_probe = probe_handover.lead_of_statistics(self.probe, subject)
    + self.probe.watches[subject].runs
  record_unseen(self, subject, before_probe - self.stats.watches[watch.counted].runs)
  self:forget(subject)
end

function Busy:collect()
  if next(self.watches) then
    self.budget:collect()
  end
end

function Busy:calibrate()
  if next(self.watches) then
    self.stats:calibrate()
  end
end

---@return number due
function Busy:poll()
  return next(self.watches) and math.min(self.budget:poll(), self.stats:poll()) or math.huge
end

---@param subject bs.Subject
function Busy:forget(subject)
  local watch = self.watches[subject]
  if watch then
    end_burst(self, watch)
    self.stats:forget(watch.counted)
    self.watches[subject] = nil
  end
  if not next(self.watches) then
    self.stats:stop()
  end
end

function Busy:stop()
  for subject in pairs(self.watches) do
    self:forget(subject)
  end
  self.stats:stop()
end

---@param probe bs.ProbeMethod  which also has the session's other probes, so that they share its counters
---@return bs.BusyPrograms
function busy_programs.new(probe)
  local counters = lists.filter(probe.events, function(event)
    return not event.run_time and not probe:cannot_count(event)
  end)
  local self = { probe = probe, stats = stats.open(probe.events), counters = counters, watches = {} }
  return setmetatable(self, Busy)
end

return busy_programs
