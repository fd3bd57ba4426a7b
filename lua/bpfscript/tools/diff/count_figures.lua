-- Pairs the series of two stat files.

local lists = require "bpfscript.util.lists"
local noise = require "bpfscript.tools.diff.noise"
local series = require "bpfscript.tools.diff.series"
local text = require "bpfscript.util.text"

local counts = {}

local SIDES = { "before", "after" }

---@alias bs.SeriesPair { before: bs.Series?, after: bs.Series? }

---Intervals of one run are more alike than runs, so they stand for readings only where runs are few.
---@param self bs.Series
---@return bs.Reading[]
local function readings_of(self)
  local runs = series.by_run(self)
  return #runs >= noise.RUNS_THAT_SHOW_DRIFT and runs or self.readings
end

---@type table<string, fun(self: bs.Series): bs.Estimate?>
local ESTIMATES = {
  run = function(self)
    return noise.estimate(readings_of(self), function(reading)
      return reading.runs
    end)
  end,
  second = function(self)
    return noise.estimate(readings_of(self), function(reading)
      return reading.seconds
    end)
  end,
  total = function(self)
    return noise.estimate(series.by_run(self), function()
      return 1
    end)
  end,
}

---@param self bs.Series
---@return number?  the mean length of its runs, if the file tells that of each
local function length_of(self)
  local runs, seconds = series.by_run(self), 0
  for _, run in ipairs(runs) do
    if (run.seconds or 0) <= 0 then
      return nil
    end
    seconds = seconds + run.seconds
  end
  return runs[1] and seconds / #runs
end

---@param self bs.Series?
---@param side string
---@return string?  why it has no figure
local function fault_of(self, side)
  if not self then
    return "missing " .. side
  elseif #lists.sorted_keys(self.objects) > 1 then
    return ("from several objects %s"):format(side)
  elseif not self.readings[1] or self.uncounted > 0 and not self.has_value then
    return ("%s %s%s"):format(
      self.status or "no figure per run",
      side,
      self.reason and ": " .. self.reason or ""
    )
  elseif self.subject.prog and not ESTIMATES.run(self) then
    return "no runs " .. side
  elseif not self.has_value and not self.subject.prog then
    return "not counted " .. side
  end
end

---@param pair bs.SeriesPair
---@return string?  why the two cannot be compared
local function fault_between(pair)
  local fault = fault_of(pair.before, "before") or fault_of(pair.after, "after")
  if fault then
    return fault
  end
  local before, after = series.method(pair.before), series.method(pair.after)
  if before ~= after or #lists.sorted_keys(pair.before.methods) > 1 then
    return ("different methods: %s before, %s after"):format(
      before ~= "" and before or "none",
      after ~= "" and after or "none"
    )
  elseif pair.before.unit ~= pair.after.unit then
    return ("different units: '%s' before, '%s' after"):format(pair.before.unit, pair.after.unit)
  end
end

---@param pair bs.SeriesPair
---@return string[]
local function remarks_on(pair)
  local remarks = {}
  for _, side in ipairs(SIDES) do
    local self = pair[side] --[[@as bs.Series]]
    local ids = self.readings[1].interval and 0 or #lists.sorted_keys(self.ids)
    remarks[#remarks + 1] = self.lost > 0 and ("%s lost %s"):format(text.plural(self.lost, "run"), side)
      or nil
    remarks[#remarks + 1] = self.uncounted > 0
        and ("%s not counted %s"):format(text.plural(self.uncounted, "row"), side)
      or nil
    remarks[#remarks + 1] = self.is_estimate and "an estimate " .. side or nil
    remarks[#remarks + 1] = ids > 1 and ("%d ids taken for repeats %s"):format(ids, side) or nil
  end
  return remarks
end

---@param pair bs.SeriesPair  of times
---@param baseline number
---@return number?  nil where both sides have enough runs to show it
local function drift_between(pair, baseline)
  local fewest, overheads = math.huge, {}
  for _, side in ipairs(SIDES) do
    fewest = math.min(fewest, #series.by_run(pair[side]))
    overheads[#overheads + 1] = pair[side].overhead
  end
  return fewest < noise.RUNS_THAT_SHOW_DRIFT
      and overheads[1]
      and noise.drift(baseline, math.max(unpack(overheads)))
    or nil
end

---@param pair bs.SeriesPair
---@param options bs.CompareOptions
---@return bs.Measure
local function measure(pair, options)
  local either = pair.after or pair.before --[[@as bs.Series]]
  local found = { subject = either.subject, unit = either.unit, fault = fault_between(pair) }
  if found.fault then
    local statuses = lists.map(SIDES, function(side)
      return pair[side] and not pair[side].readings[1] and pair[side].status == "not supported" or nil
    end)
    -- The default events include some that many machines lack. That is no error until something hangs on it.
    found.is_aside = #statuses == #SIDES and not options.fail_above and not options.event
    return found
  end
  local lengths = { before = length_of(pair.before), after = length_of(pair.after) }
  local is_timed = lengths.before and lengths.after and not options.totals
  local is_duration = either.subject.event == series.DURATION
  found.per = either.subject.prog and "run" or is_timed and not is_duration and "second" or "total"
  found.before, found.after = ESTIMATES[found.per](pair.before), ESTIMATES[found.per](pair.after)
  found.drift = either.unit == "ns" and drift_between(pair, found.before.mean) or nil
  found.lengths, found.remarks = found.per == "second" and lengths or nil, remarks_on(pair)
  -- Runs of different length compare by their rates, so the length itself is judged only on request.
  found.is_aside = is_duration and is_timed and not options.event
  return found
end

---@param before bs.StatRow[]
---@param after bs.StatRow[]
---@param options bs.CompareOptions
---@return bs.Measure[]
function counts.measures(before, after, options)
  local paired, found = {}, {}
  for index, rows in ipairs { before, after } do
    for _, each in ipairs(series.of(rows)) do
      if not found[each.key] then
        found[each.key] = {}
        paired[#paired + 1] = found[each.key]
      end
      found[each.key][SIDES[index]] = each
    end
  end
  return lists.map(paired, function(pair)
    return measure(pair, options)
  end)
end

return counts
