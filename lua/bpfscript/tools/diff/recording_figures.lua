-- Finds the figures of two recordings that a gate judges: each kind of time, and each BPF program's.

local bs = require "bpfscript"

local recording_figures = {}

local SIDES = { "before", "after" }
local NONE = "[none]"
local ACTIVITIES = { NONE, "running", "runnable", "blocked" }

-- A part this small comes and goes between two recordings of the same work.
local MINOR_SHARE = 0.01

-- The losses of an off-CPU recording that cost stacks, names or single waits, and leave its totals exact.
local LOSSES_OF_DETAIL =
  bs.lists.set { "ring", "stacks", "threads", "labels", "waits", "samples", "mappings", "unanswered" }

---@param before bs.Profile
---@param after bs.Profile
---@param options bs.CompareOptions
---@return bs.Diff
function recording_figures.diff(before, after, options)
  if before.total <= 0 or after.total <= 0 then
    local side = before.total <= 0 and "before" or "after"
    bs.errors.raise("bad_data", ("nothing to compare: the recording %s has no samples"):format(side))
  end
  return after:diff(before, { totals = options.totals })
end

---@param diff bs.Diff
---@return string?
local function difference_in_method(diff)
  for _, field in ipairs { "method", "event" } do
    local before, after = diff.before[field], diff.after[field]
    if before ~= after then
      return ("different %ss: %s before, %s after"):format(field, before or "none", after or "none")
    end
  end
end

---@param sample bs.Sample
---@return boolean
local function is_running(sample)
  return (sample.state or "running") == "running"
end

---What the losses of one recording can do to its figures. Amounts are per second where the figures are.
---@class bs.RecordingLosses
---@field gap? boolean
---@field missing number  an amount that no total has
---@field misplaced number  the share of each figure that may belong to another
---@field without_stack number  the running time under [lost], which may be any program's

---@param diff bs.Diff
---@param side "before"|"after"
---@return bs.RecordingLosses
local function losses_of(diff, side)
  local profile = diff[side]
  local found = { gap = profile.gap, missing = 0, misplaced = 0, without_stack = 0 }
  if profile.complete then
    return found
  end
  local seconds = diff.per_second and profile.window.length / 1e9 or 1
  local without_stack = profile:filter({ frame = "[lost]" }):filter(is_running)
  found.without_stack = without_stack.total / seconds
  local is_off_cpu, lost = profile.method == "off-cpu", 0
  for cause, count in pairs(profile.lost) do
    if not (is_off_cpu and LOSSES_OF_DETAIL[cause]) then
      lost = lost + count
    end
  end
  local count = math.max(profile.count, 1)
  if is_off_cpu then
    found.misplaced = math.min(1, lost / count)
  else
    -- Lost samples that stand under [lost] are in the totals. The others weigh as much as the mean sample.
    found.missing = math.max(0, lost - without_stack.count) * profile.total / count / seconds
  end
  return found
end

---@param losses bs.RecordingLosses
---@param figure number
---@param subject table<string, string>
---@return bs.LossBounds?  nil if the losses do not touch this figure
local function loss_bounds(losses, figure, subject)
  local below = figure * losses.misplaced
  local above = below + losses.missing + (subject.prog and losses.without_stack or 0)
  if losses.gap then
    return { below = below, above = math.huge, reason = "an unknown amount is missing" }
  elseif losses.missing > 0 then
    return { below = below, above = above, reason = "lost samples are not in the totals" }
  elseif below > 0 then
    return { below = below, above = above, reason = "some time is under the wrong state" }
  elseif above > 0 then
    return { below = below, above = above, reason = "some running time has no stack" }
  end
end

---@param mean number
---@param samples number  on which it rests; 0 if it was not sampled
---@return bs.Estimate
local function estimate_of(mean, samples)
  if samples == 0 then
    return { mean = mean }
  end
  return { mean = mean, error = mean / math.sqrt(samples), freedom = math.huge }
end

---@param diff bs.Diff
---@param change bs.Change
---@param subject table<string, string>
---@param options bs.CompareOptions
---@return bs.Measure
local function measure(diff, change, subject, options)
  local unit = diff.unit == "nanoseconds" and "ns" or diff.unit
  ---@type bs.Measure
  local found = { subject = subject, unit = unit, per = "total", losses = {} }
  if diff.per_second then
    found.per = "second"
    found.lengths = { before = diff.before.window.length / 1e9, after = diff.after.window.length / 1e9 }
  end
  -- Waits are timed, not sampled, and only our own recordings say how many samples they hold.
  local is_sampled = subject.event == "running" and diff.after.method
  found.before = estimate_of(change.before, is_sampled and change.samples_before or 0)
  found.after = estimate_of(change.after, is_sampled and change.samples_after or 0)

  local is_named = options[subject.prog and "prog" or "event"]
  found.least_change = is_named and 0 or MINOR_SHARE * diff.total.before
  -- Work that never ran, or was not recorded, is no improvement.
  local is_work = subject.prog or subject.event == "running"
  local must_occur = is_named or is_work and math.abs(change.change) >= found.least_change
  found.fault = difference_in_method(diff)
  if not found.fault and must_occur and (change.before == 0 or change.after == 0) then
    found.fault = change.before == 0 and "missing before" or "missing after"
  end
  return found
end

---@param diff bs.Diff
---@param options bs.CompareOptions
---@return bs.Measure[]
function recording_figures.measures(diff, options)
  local activities, by_activity, measures = diff:group "activity", {}, {}
  for _, change in ipairs(activities) do
    by_activity[change.key] = change
  end
  for _, name in ipairs(ACTIVITIES) do
    local event = name
    if name == NONE then
      event = activities[2] and "unknown" or "total"
    end
    if by_activity[name] then
      table.insert(measures, measure(diff, by_activity[name], { event = event }, options))
    end
  end
  for _, change in ipairs(diff:filter(is_running):group "prog") do
    if change.key ~= NONE then
      local subject = { prog = change.key, event = by_activity.running and "running" or "total" }
      table.insert(measures, measure(diff, change, subject, options))
    end
  end
  for _, side in ipairs(SIDES) do
    local losses = losses_of(diff, side)
    for _, found in ipairs(measures) do
      found.losses[side] = loss_bounds(losses, found[side].mean, found.subject)
    end
  end
  return measures
end

---@param diff bs.Diff
---@return string[]  what either recording lost
function recording_figures.warnings(diff)
  local warnings = {}
  for _, side in ipairs(SIDES) do
    local profile = diff[side]
    for _, warning in ipairs(profile.warnings) do
      table.insert(warnings, ("the recording %s is incomplete: %s"):format(side, warning))
    end
    for _, cause in ipairs(bs.lists.sorted_keys(profile.lost)) do
      if profile.lost[cause] > 0 and not profile.warnings[1] then
        table.insert(warnings, ("the recording %s lost %.0f (%s)"):format(side, profile.lost[cause], cause))
      end
    end
  end
  return warnings
end

return recording_figures
