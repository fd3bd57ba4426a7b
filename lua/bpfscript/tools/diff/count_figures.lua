-- Pairs the series of two stat files, and gives each pair its figures, noise and losses.

local bs = require "bpfscript"
local point_matching = require "bpfscript.tools.diff.point_matching"
local series = require "bpfscript.tools.diff.series"

local count_figures = {}

local SIDES = { "before", "after" }

---@alias bs.SeriesPair { before: bs.Series?, after: bs.Series? }

-- A row of -r has a standard error but does not say of how many runs. Five is usual.
local FREEDOM_OF_REPEATS = 4

-- Clock speed, neighbours on the core and the layout of memory can hold for a whole run, so its readings agree
-- with each other and not with the next run's. These are the shares of a time, and of the overhead that was
-- taken off it, by which two runs of the same code are allowed to differ.
local TIME_DRIFT, OVERHEAD_DRIFT = 0.3, 0.05

local WEIGHTS = { run = "runs", second = "seconds" }

---@param self bs.Series
---@param per "run"|"second"|"total"
---@return bs.Estimate?  nil if there were no runs to divide by
local function estimate_of(self, per)
  local readings = series.by_run(self)
  -- Intervals of one run are more alike than runs, so they stand for readings only where runs are few.
  if per ~= "total" and #readings < series.RUNS_THAT_SHOW_DRIFT then
    readings = self.readings
  end
  local values, weights = {}, {}
  for index, reading in ipairs(readings) do
    values[index] = reading.value
    weights[index] = reading[WEIGHTS[per]] or 1
  end
  local estimate = bs.statistics.mean(values, weights)
  if estimate and not estimate.error and readings[1].variance then
    estimate.error = math.abs(estimate.mean) * readings[1].variance / 100
    estimate.freedom = FREEDOM_OF_REPEATS
  end
  return estimate
end

---A lost run was costed at the mean of the others. It is taken to have cost from nothing to twice that.
---@param self bs.Series?
---@param estimate bs.Estimate?
---@return bs.LossBounds?
local function loss_bounds(self, estimate)
  if not self or not self.gap and self.lost == 0 then
    return nil
  end
  local size = estimate and math.abs(estimate.mean) or 0
  local reason = self.gap or bs.text.plural(self.lost, "run") .. " lost"
  if self.gap or self.lost >= self.runs then
    return { below = size, above = math.huge, reason = reason }
  end
  local doubtful = size * self.lost / self.runs
  return { below = doubtful, above = doubtful, reason = reason }
end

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

---@param subject table<string, string>
---@param options bs.CompareOptions
---@return boolean
local function is_per_run(subject, options)
  return subject.prog ~= nil or (subject.point ~= nil and subject.event ~= "runs" and not options.totals)
end

---@param self bs.Series?
---@param side string
---@param options bs.CompareOptions
---@return string?  why it has no figure
local function fault_of(self, side, options)
  if not self then
    return "missing " .. side
  elseif #bs.lists.sorted_keys(self.objects) > 1 then
    return ("from several objects %s"):format(side)
  elseif not self.readings[1] or self.uncounted > 0 and not self.has_value then
    local why = self.reason and ": " .. self.reason or ""
    return ("%s %s%s"):format(self.status or "no figure per run", side, why)
  elseif is_per_run(self.subject, options) and not estimate_of(self, "run") then
    return "no runs " .. side
  elseif not self.has_value and not self.subject.prog then
    return "not counted " .. side
  end
end

---@param pair bs.SeriesPair
---@param options bs.CompareOptions
---@return string?  why the two cannot be compared
local function fault_between(pair, options)
  local fault = fault_of(pair.before, "before", options) or fault_of(pair.after, "after", options)
  if fault then
    return fault
  end
  local before, after = series.method(pair.before), series.method(pair.after)
  if before ~= after or #bs.lists.sorted_keys(pair.before.methods) > 1 then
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
    if self.uncounted > 0 then
      table.insert(remarks, ("%s not counted %s"):format(bs.text.plural(self.uncounted, "row"), side))
    end
    if self.is_estimate then
      table.insert(remarks, "an estimate " .. side)
    end
    local ids = #bs.lists.sorted_keys(self.ids)
    if ids > 1 and not self.readings[1].interval then
      table.insert(remarks, ("%d ids taken for repeats %s"):format(ids, side))
    end
  end
  return remarks
end

---@param pair bs.SeriesPair  of times
---@param baseline number
---@return number?  nil where both sides have enough runs to show it
local function drift_between(pair, baseline)
  local fewest = math.min(#series.by_run(pair.before), #series.by_run(pair.after))
  local before, after = pair.before.overhead, pair.after.overhead
  if fewest < series.RUNS_THAT_SHOW_DRIFT and (before or after) then
    return math.max(TIME_DRIFT * math.abs(baseline), OVERHEAD_DRIFT * math.max(before or 0, after or 0))
  end
end

---@param self bs.Series?
---@return boolean
local function is_unsupported(self)
  return self ~= nil and not self.readings[1] and self.status == "not supported"
end

---@param found bs.Measure
---@param pair bs.SeriesPair
---@param options bs.CompareOptions
local function add_figures(found, pair, options)
  local lengths = { before = length_of(pair.before), after = length_of(pair.after) }
  local is_timed = lengths.before and lengths.after and not options.totals
  local is_duration = found.subject.event == series.DURATION
  local per = "total"
  if is_per_run(found.subject, options) then
    per = "run"
  elseif is_timed and not is_duration then
    per = "second"
    found.lengths = lengths
  end
  found.per, found.before, found.after = per, estimate_of(pair.before, per), estimate_of(pair.after, per)
  if found.unit == "ns" then
    found.drift = drift_between(pair, found.before.mean)
  end
  found.remarks = remarks_on(pair)
  -- Runs of different length compare by their rates, so the length itself is judged only on request.
  found.is_aside = is_duration and is_timed and not options.event
end

---@param pair bs.SeriesPair
---@param options bs.CompareOptions
---@return bs.Measure
local function measure(pair, options)
  local either = pair.after or pair.before --[[@as bs.Series]]
  ---@type bs.Measure
  local found =
    { subject = either.subject, unit = either.unit, fault = fault_between(pair, options), losses = {} }
  if not found.fault then
    add_figures(found, pair, options)
  elseif is_unsupported(pair.before) and is_unsupported(pair.after) then
    -- The default events include some that many machines lack. That is no error until something hangs on it.
    found.is_aside = not options.fail_above and not options.event
  end
  found.losses.before = loss_bounds(pair.before, found.before)
  found.losses.after = loss_bounds(pair.after, found.after)
  return found
end

---@param subject table<string, string>
---@return string?  the same for all keys of one point or program, and event
local function whole_of(subject)
  local name = subject.point or subject.prog
  return name and table.concat({ name, subject.attach or "", subject.func or "", subject.event }, "\0")
end

---Keys and payers come and go, and a glob matches functions that never run. Neither is an error, as long as each
---point or program that ran has something that is compared.
---@param measures bs.Measure[]
---@param paired bs.SeriesPair[]  one for each
local function set_aside_unmatched(measures, paired)
  local is_compared = {}
  for _, found in ipairs(measures) do
    local whole = (found.subject.point or found.subject.key) and whole_of(found.subject)
    if whole then
      is_compared[whole] = is_compared[whole] or not found.fault
    end
  end
  for index, found in ipairs(measures) do
    local before, after = paired[index].before, paired[index].after
    local ran_before, ran_after = before and before.runs > 0, after and after.runs > 0
    local has_other_keys = is_compared[whole_of(found.subject)]
    if has_other_keys ~= nil and found.fault and not (ran_before and ran_after) then
      found.is_aside = found.is_aside or has_other_keys or not (ran_before or ran_after)
    end
  end
end

---@param before bs.StatRow[]
---@param after bs.StatRow[]
---@param options bs.CompareOptions
---@return bs.Measure[]
function count_figures.measures(before, after, options)
  point_matching.rename(before, after)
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
  local measures = bs.lists.map(paired, function(pair)
    return measure(pair, options)
  end)
  set_aside_unmatched(measures, paired)
  return measures
end

---@param measures bs.Measure[]
---@return string[]  what either file lost
function count_figures.warnings(measures)
  local warnings = {}
  for _, side in ipairs(SIDES) do
    for _, found in ipairs(measures) do
      local loss, name = found.losses[side], found.subject.prog or found.subject.point
      if loss then
        local about = name and " of " .. name or ""
        table.insert(warnings, ("the counts%s %s are incomplete: %s"):format(about, side, loss.reason))
      end
    end
  end
  return bs.lists.unique(warnings)
end

return count_figures
