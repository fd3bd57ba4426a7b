-- freplace programs beside method "stats", or under the guard of method "auto". The kernel keeps no statistics for
-- them, so they are probed.
--
-- Nothing can replace an freplace program, so these probes are never in an owner's way. Between bursts, its
-- runs are taken to keep their proportion to those of the program that holds it.

local lists = require "bpfscript.util.lists"
local probe = require "bpfscript.measure.programs.probe"
local probe_budget = require "bpfscript.measure.programs.probe_budget"
local program_totals = require "bpfscript.measure.programs.program_totals"
local statistics = require "bpfscript.core.statistics"
local stats = require "bpfscript.measure.programs.stats"
local sums = require "bpfscript.util.sums"

local extensions = {}

local BUDGET = 0.002

---@class bs.ExtensionWatch
---@field probed bs.Subject  where the probe records; it is emptied into the real subject
---@field holders table<integer, number>  the runs of each program that holds it, as last read
---@field runs number  that the probe had seen when its cost was last asked for
---@field by_time { base: number, groups: table }  what the latest burst saw, in so many seconds
---@field by_holders { base: number, groups: table }  the part of it with a known number of the holders' runs

---@class bs.ExtensionMethod: bs.ProgramMethod, bs.BudgetedProbes
---@field package clocks bs.Event[]
---@field package needs_burst? boolean  some program's proportion to its holders is not known
---@field package share? number  of one CPU, for the probes
---@field package is_guest? boolean  `probe` is the session's, which starts and stops it
---@field package switch? { close: function }  of the statistics, which a guest needs from its first pause on
---@field package probe? bs.ProbeMethod
---@field package budget bs.ProbeBudget
---@field package watches table<bs.Subject, bs.ExtensionWatch>
local Extensions = { name = "probe" }
Extensions.__index = Extensions

---@return { base: number, groups: table }
local function no_burst()
  return { base = 0, groups = {} }
end

---@param subject bs.Subject
---@param watch bs.ExtensionWatch
---@return number? runs  since the last call; nil unless the same programs have held it throughout
local function take_holders_runs(subject, watch)
  local before = watch.holders
  local more = 0
  watch.holders = {}
  for _, id in ipairs(subject.program.extends) do
    watch.holders[id] = stats.runs_of(id)
    more = more + (watch.holders[id] or 0) - (before[id] or 0)
  end
  local now = table.concat(lists.sorted_keys(watch.holders), " ")
  if now ~= table.concat(lists.sorted_keys(before), " ") then
    watch.by_holders = no_burst()
    return nil
  end
  return now ~= "" and more or nil
end

---@param self bs.ExtensionMethod
---@param amend fun(watch: bs.ExtensionWatch, news: bs.ProgramTotals, holders_runs: number?)  may add to the news
local function pass_on(self, amend)
  if next(self.watches) then
    self.probe:collect()
  end
  for subject, watch in pairs(self.watches) do
    local probed = watch.probed
    local news = probed:take()
    amend(watch, news, take_holders_runs(subject, watch))
    subject:record(news)
    subject.ended = probed.ended
    subject.probes_cost = sums.add(subject.probes_cost or {}, probed.probes_cost or {})
    probed.probes_cost = nil
    probed.program = subject.program
    if subject.ended then
      self.watches[subject] = nil
    end
  end
end

function Extensions:take()
  pass_on(self, function(watch, news, holders_runs)
    sums.add(watch.by_time, { base = news.watched, groups = news.groups })
    if holders_runs then
      sums.add(watch.by_holders, { base = holders_runs, groups = news.groups })
    end
  end)
end

---@param watch bs.ExtensionWatch
---@return boolean  false for holders that are not known, or are entered by a tail call
local function holders_have_run(watch)
  for _, runs in pairs(watch.holders) do
    if runs > 0 then
      return true
    end
  end
  return false
end

---The time has to serve where the holders' runs say nothing.
---@param watch bs.ExtensionWatch
---@param news bs.ProgramTotals
---@param holders_runs? number
local function extrapolate(watch, news, holders_runs)
  local burst, base = watch.by_time, news.seconds
  if holders_runs and watch.by_holders.base > 0 then
    burst, base = watch.by_holders, holders_runs
  elseif holders_runs == 0 and holders_have_run(watch) then
    base = 0
  end
  news.groups = {}
  if base > 0 and burst.base > 0 then
    news.groups = sums.scaled(burst.groups, base / burst.base)
  end
  news.estimate = true
end

function Extensions:estimate()
  pass_on(self, function(watch, news, holders_runs)
    extrapolate(watch, news, holders_runs)
    if (holders_runs or 0) > 0 and watch.by_holders.base == 0 then
      self.needs_burst = true
    end
  end)
end

---@param self bs.ExtensionMethod
---@return table<bs.Subject, boolean>
local function all_probed(self)
  local probed = {}
  for _, watch in pairs(self.watches) do
    probed[watch.probed] = true
  end
  return probed
end

function Extensions:attach()
  self.needs_burst = false
  self.probe:attach_all(all_probed(self))
  -- Attaching takes a while, and the runs meanwhile are estimated from the last burst.
  for subject, watch in pairs(self.watches) do
    self.probe:discard(watch.probed)
    local news = watch.probed:take()
    extrapolate(watch, news, take_holders_runs(subject, watch))
    subject:record(news)
    watch.by_time, watch.by_holders = no_burst(), no_burst()
  end
end

function Extensions:detach()
  self.probe:detach_all(all_probed(self))
  if self.is_guest and not self.switch then
    -- So far the holders' runs were not counted, so the proportions have yet to be found.
    self.switch, self.needs_burst = statistics.enable(), true
    for _, watch in pairs(self.watches) do
      watch.by_holders = no_burst()
    end
  end
end

---@return number
function Extensions:spent()
  return probe_budget.spent_on(self.probe, self.watches)
end

---Raises `unsupported` where there are no probes.
function Extensions:start()
  if not self.is_guest then
    self.probe = self.probe or probe.open(self.clocks, {})
    self.probe:start()
  end
  self.needs_burst = false
  self.budget = probe_budget.new(self, self.share)
end

---@param subject bs.Subject
---@return boolean whole
function Extensions:watch(subject)
  self.budget:resume()
  local probed = program_totals.new_subject(subject.program)
  local watch = { probed = probed, holders = {}, runs = 0, by_time = no_burst(), by_holders = no_burst() }
  self.probe:watch(probed)
  take_holders_runs(subject, watch)
  self.watches[subject] = watch
  return false
end

function Extensions:collect()
  self.budget:collect()
end

function Extensions:calibrate()
  self.probe:calibrate()
end

---@return number due
function Extensions:poll()
  if self.needs_burst then
    self.budget:resume()
  end
  return math.min(self.budget:poll(), self.probe:poll())
end

---@param idle bs.Subject[]
function Extensions:release(idle)
  self.probe:release(lists.map(idle, function(subject)
    return self.watches[subject] and self.watches[subject].probed
  end))
end

---@param subject bs.Subject
function Extensions:forget(subject)
  if self.watches[subject] then
    self.probe:forget(self.watches[subject].probed)
    self.watches[subject] = nil
  end
end

function Extensions:stop()
  self.watches = {}
  if self.switch then
    self.switch:close()
    self.switch = nil
  end
  if self.probe and not self.is_guest then
    self.probe:stop()
  end
end

function Extensions:close()
  self.watches = {}
  if self.probe then
    self.probe:close()
  end
end

Extensions.cannot_count = stats.cannot_count

---@param clocks bs.Event[]  the run-time events
---@param frugal? boolean
---@return bs.ExtensionMethod
function extensions.new(clocks, frugal)
  return setmetatable({ clocks = clocks, share = frugal and BUDGET or nil, watches = {} }, Extensions)
end

---For a session that probes anyway. Its freplace programs then have all its events.
---@param shared bs.ProbeMethod
---@param share number  of one CPU
---@return bs.ExtensionMethod
function extensions.guest_of(shared, share)
  return setmetatable({ probe = shared, is_guest = true, share = share, watches = {} }, Extensions)
end

return extensions
