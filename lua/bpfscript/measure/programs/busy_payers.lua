-- Who pays for programs that run too often to be probed. A burst would miss most short processes, so the session's
-- statistics count such a program from then on, and its samples divide that among the payers.

local errors = require "bpfscript.util.errors"
local probe_handover = require "bpfscript.measure.programs.probe_handover"
local program_totals = require "bpfscript.measure.programs.program_totals"

local busy_payers = {}

---@class bs.BusyPayersParts
---@field probe bs.ProbeMethod
---@field stats bs.StatsMethod
---@field sample bs.SampleMethod
---@field ensure_running fun(method: bs.ProgramMethod)  the session then reads it, and stops it

---@class bs.BusyPayers: bs.BusyPayersParts
---@field failure? bs.Error  why there are no samples
local BusyPayers = {}
BusyPayers.__index = BusyPayers

---The probe must go even if there can be no samples.
---@param self bs.BusyPayers
local function start(self)
  self.ensure_running(self.stats)
  if not self.failure then
    self.failure = select(2, errors.try(self.ensure_running, self.sample))
  end
end

---@param subject bs.Subject
function BusyPayers:watch(subject)
  start(self)
  self.stats:watch(subject)
  self.sample:watch(subject)
  subject.too_busy = true
end

---@param subject bs.Subject  which has a probe
function BusyPayers:take_over(subject)
  start(self)
  -- The samples so far are of runs that the probe has.
  self.sample:collect()
  local unseen = probe_handover.to_statistics(self.probe, subject, function()
    self.stats:watch(subject)
    return self.stats.watches[subject]
  end)
  self.sample:watch(subject)
  subject.too_busy = true
  if unseen > 0 then
    local events = program_totals.unmeasured(self.stats.clocks, unseen)
    subject:record { groups = { [program_totals.ALL] = { runs = unseen, lost = 0, events = events } } }
  end
end

---@param parts bs.BusyPayersParts  becomes the result
---@return bs.BusyPayers
function busy_payers.new(parts)
  return setmetatable(parts, BusyPayers) --[[@as bs.BusyPayers]]
end

return busy_payers
