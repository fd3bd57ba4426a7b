-- Keeps the probes that method "auto" chose to 5% of one CPU, by moving the busiest programs to statistics and
-- bursts, and back when they have calmed down. If the session asks who pays, they move to samples instead, for good.

local busy_programs = require "bpfscript.measure.programs.busy_programs"
local errors = require "bpfscript.util.errors"
local extensions = require "bpfscript.measure.programs.extensions"
local lists = require "bpfscript.util.lists"
local probe_budget = require "bpfscript.measure.programs.probe_budget"
local statistics = require "bpfscript.core.statistics"
local stats = require "bpfscript.measure.programs.stats"
local wait = require "bpfscript.system.wait"

local probe_guard = {}

-- Shares of one CPU. A program returns well below the limit, so that it does not keep changing sides.
local LIMIT, CALM_LIMIT = 0.05, 0.025
local CALM_SECONDS = 3
-- For how long runs are counted before any probe is attached.
local SURVEY_SECONDS = 0.004

---@class bs.GuardedProbe
---@field runs number  that it had seen at the last look
---@field rate number  of runs, before that look

---@class bs.ProbeGuard: bs.CostlyProbes
---@field package probe bs.ProbeMethod
---@field package busy bs.BusyPrograms
---@field package relief bs.BusyPrograms|bs.BusyPayers  takes the programs that are too busy
---@field package extensions bs.ExtensionMethod  which has a budget of its own
---@field package probed table<bs.Subject, bs.GuardedProbe>
---@field package found_busy table<bs.Subject, boolean>  by the survey
---@field package periods table<bs.Subject, { since: number, runs: number }>  over which busy programs are judged
---@field package budget bs.ProbeBudget
---@field package looked number
local Guard = {}
Guard.__index = Guard

---@param subject bs.Subject
---@return boolean
local function has_statistics(subject)
  return subject.program.type ~= "ext"
end

---@param self bs.ProbeGuard
---@param rate number  of runs
---@return number  the share of a CPU that probing them takes
local function load_of(self, rate)
  return rate > 0 and rate * self.probe:seconds_a_run() or 0
end

---@param rates table<bs.Subject, number>
---@return number
local function total_of(rates)
  local total = 0
  for _, rate in pairs(rates) do
    total = total + rate
  end
  return total
end

---@param self bs.ProbeGuard
---@param rates table<bs.Subject, number>
---@return bs.Subject[]  the fewest without which the rest leave room for the bursts
local function busiest(self, rates)
  local subjects, chosen, rest = {}, {}, total_of(rates)
  for subject in pairs(rates) do
    table.insert(subjects, subject)
  end
  table.sort(subjects, function(one, other)
    return rates[one] > rates[other]
  end)
  for _, subject in ipairs(subjects) do
    if load_of(self, rest) > LIMIT - busy_programs.BUDGET then
      table.insert(chosen, subject)
      rest = rest - rates[subject]
    end
  end
  return chosen
end

---@param subjects bs.Subject[]
---@return table<bs.Subject, number>  runs a second
local function survey_rates(subjects)
  local switch, rates = statistics.enable(), {}
  errors.finally(function()
    local started = wait.now()
    for _, subject in ipairs(subjects) do
      rates[subject] = stats.runs_of(subject.program.id)
    end
    wait.pause(SURVEY_SECONDS)
    for subject, before in pairs(rates) do
      rates[subject] = ((stats.runs_of(subject.program.id) or before) - before) / (wait.now() - started)
    end
  end, function()
    switch:close()
  end)
  return rates
end

---Finds those that are too busy already, so that `watch` spares them a probe.
---@param subjects bs.Subject[]
function Guard:survey(subjects)
  subjects = lists.filter(subjects, has_statistics)
  local rates = subjects[1] and survey_rates(subjects) or {}
  self.found_busy = load_of(self, total_of(rates)) > LIMIT and lists.set(busiest(self, rates)) or {}
end

---@param subject bs.Subject  whose probe has just begun
function Guard:adopt(subject)
  self.probed[subject] = { runs = self.probe:runs_of(subject) or 0, rate = 0 }
end

---In place of the probe method's.
---@param subject bs.Subject
---@return boolean whole
function Guard:watch(subject)
  if not has_statistics(subject) then
    self.extensions:watch(subject)
  elseif self.found_busy[subject] or subject.too_busy then
    self.found_busy[subject] = nil
    self.relief:watch(subject)
  else
    self.probe:watch(subject)
    self:adopt(subject)
  end
  return false
end

---@param self bs.ProbeGuard
---@return table<bs.Subject, number>  of the probed programs
local function latest_rates(self)
  local rates = {}
  for subject, probed in pairs(self.probed) do
    rates[subject] = probed.rate
  end
  return rates
end

---@return number  the seconds that the probes have cost since the last call
function Guard:spent()
  local now, all = wait.now(), 0
  for subject, probed in pairs(self.probed) do
    local runs = self.probe:runs_of(subject)
    if runs then
      all = all + runs - probed.runs
      probed.runs, probed.rate = runs, (runs - probed.runs) / math.max(now - self.looked, 1e-9)
    else
      self.probed[subject] = nil
    end
  end
  self.looked = now
  return load_of(self, all)
end

---@param self bs.ProbeGuard
---@param subject bs.Subject  a busy one
local function hand_back_if_calm(self, subject)
  local now, period = wait.now(), self.periods[subject]
  if period and now - period.since < CALM_SECONDS then
    return
  end
  self.periods[subject] = { since = now, runs = subject.runs }
  local rate = period and (subject.runs - period.runs) / (now - period.since)
  if rate and load_of(self, rate + total_of(latest_rates(self))) < CALM_LIMIT then
    local _, refusal = errors.catch("unsupported", self.busy.hand_back, self.busy, subject)
    if not refusal then
      self.periods[subject] = nil
      self:adopt(subject)
      self.probed[subject].rate = rate
    end
  end
end

function Guard:collect()
  self.extensions:collect()
  self.busy:collect()
  for subject in pairs(self.busy.watches) do
    hand_back_if_calm(self, subject)
  end
end

---@return number due
function Guard:poll()
  if self.budget:is_used_up() then
    for _, subject in ipairs(busiest(self, latest_rates(self))) do
      self.relief:take_over(subject)
      self.probed[subject] = nil
    end
    self.budget:renew()
  end
  return math.min(self.budget.due, self.busy:poll(), self.extensions:poll())
end

function Guard:start()
  self.budget = probe_budget.new(self, LIMIT)
  self.budget:renew(true)
  self.extensions:start()
end

function Guard:calibrate()
  self.busy:calibrate()
end

---A busy program that has become idle returns to its probe, which lets go of it if it was abandoned.
---@param idle bs.Subject[]
function Guard:release(idle)
  self.extensions:release(idle)
end

---@param subject bs.Subject
function Guard:forget(subject)
  self.probed[subject], self.periods[subject] = nil, nil
  self.busy:forget(subject)
  self.extensions:forget(subject)
end

function Guard:stop()
  self.probed, self.periods, self.found_busy = {}, {}, {}
  self.busy:stop()
  self.extensions:stop()
end

---@param probe bs.ProbeMethod
---@param busy_payers? bs.BusyPayers
---@return bs.ProbeGuard
function probe_guard.new(probe, busy_payers)
  local busy = busy_programs.new(probe)
  return setmetatable({
    probe = probe,
    busy = busy,
    relief = busy_payers or busy,
    extensions = extensions.guest_of(probe, LIMIT),
    probed = {},
    periods = {},
    found_busy = {},
    looked = 0,
  }, Guard)
end

return probe_guard
