-- Divides a program's runs and time, which the statistics give in all, among payers by their samples.

local lists = require "bpfscript.util.lists"
local losses = require "bpfscript.util.losses"
local payers = require "bpfscript.measure.programs.payers"
local program_totals = require "bpfscript.measure.programs.program_totals"
local sums = require "bpfscript.util.sums"

local payer_shares = {}

-- The statistics overstate short runs, and count the time in which a run was preempted. So only a gap as wide
-- as this is taken for runs that samples cannot see.
local SEEN_IF_ABOVE, STANDARD_ERRORS = 0.6, 4

---@alias bs.SampledSum { raw: number, samples: number }

---@class bs.PayerShare
---@field time bs.SampledSum  of the event that stands for time
---@field events table<bs.Event, bs.SampledSum>  of those that were asked for
---@field names table<string, number>

---@class bs.PayerShares
---@field expected number  the samples that the run time should get
---@field least_expected number  the same, if measuring added twice as much to each run as was calibrated
---@field groups table<string, bs.PayerShare>

---@param whole bs.RunTotals
---@param part number  from 0 to 1
---@param share? bs.PayerShare
---@return bs.RunTotals
local function part_of(whole, part, share)
  local runs = sums.scaled(whole, part)
  runs.names = share and share.names
  for event, totals in pairs(runs.events) do
    if totals.samples then
      local own = share and share.events[event] or { raw = 0, samples = 0 }
      totals.raw, totals.samples = own.raw, own.samples
    elseif share then
      totals.samples = share.time.samples
    end
  end
  return runs
end

---@param shares bs.PayerShares
---@return bs.SampledSum all
---@return number seen  the part of the run time that the samples stand for
local function coverage(shares)
  local all = { raw = 0, samples = 0 }
  for _, share in pairs(shares.groups) do
    sums.add(all, share.time)
  end
  local most = all.samples + STANDARD_ERRORS * math.sqrt(all.samples)
  if all.raw == 0 then
    return all, 0
  end
  return all, most < SEEN_IF_ABOVE * shares.least_expected and all.samples / shares.expected or 1
end

---@param who bs.Payers
---@param counted bs.ProgramTotals
---@return bs.ProgramTotals  in which no group lacks its payer
local function divide(who, counted)
  local whole = counted.groups[program_totals.ALL]
  if not (whole and who.keys_groups) then
    return counted
  end
  local divided, groups = lists.copy(counted), sums.add({}, counted.groups)
  divided.groups, groups[program_totals.ALL] = groups, nil
  local shares = counted.shares or { expected = 0, least_expected = 0, groups = {} }
  local all, seen = coverage(shares)
  for group, share in pairs(shares.groups) do
    if group ~= payers.OTHERS and share.time.raw > 0 then
      sums.add(groups, { [group] = part_of(whole, seen * share.time.raw / all.raw, share) })
    end
  end
  if seen < 1 and who.has_targets then
    divided.gap = true
  elseif seen < 1 then
    sums.add(groups, { [payers.UNKNOWN] = part_of(whole, 1 - seen) })
  end
  if not (who.split or groups[payers.TARGETS]) then
    groups[payers.TARGETS] = { runs = 0, lost = 0, events = {}, unsampled = true }
  end
  return divided
end

---@param subjects bs.Subject[]
---@param totals bs.TotalsBySubject  before they were divided
---@return bs.Losses
local function notes_on(subjects, totals)
  local busy, unseen, record = {}, {}, losses.new()
  for _, subject in ipairs(subjects) do
    local counted = totals[subject]
    if subject.too_busy then
      table.insert(busy, subject.program:label())
    end
    if counted and counted.shares and counted.groups[program_totals.ALL] then
      record:note "who pays is estimated from samples of time, and the runs are divided as the time is"
      if select(2, coverage(counted.shares)) < 1 then
        table.insert(unseen, subject.program:label())
      end
    end
  end
  if busy[1] then
    local words = "probing %s throughout would take over 5%% of a CPU; method probe counts every run"
    record:note(words:format(lists.some_of(lists.unique(busy))))
  end
  if unseen[1] then
    local words = "no sample shows who pays for some time of %s: "
      .. "it ran too briefly, had interrupts off, or was preempted"
    record:note(words:format(lists.some_of(lists.unique(unseen))))
  end
  return record
end

---@param who bs.Payers
---@param subjects bs.Subject[]
---@param totals bs.ProgramCounterTotals
---@return bs.ProgramCounterTotals
function payer_shares.divide(who, subjects, totals)
  local divided = lists.copy(totals)
  divided.subjects, divided.losses = {}, notes_on(subjects, totals.subjects)
  for subject, counted in pairs(totals.subjects) do
    divided.subjects[subject] = divide(who, counted)
  end
  return divided
end

return payer_shares
