-- The figures of two recordings that a gate judges: each kind of time, and each BPF program's.

local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local noise = require "bpfscript.tools.diff.noise"

local recordings = {}

-- A part this small comes and goes between two recordings of the same work.
local MINOR_SHARE = 0.01

---@param profile bs.Profile
---@return bs.Profile  whose totals a diff takes as they are
local function without_window(profile)
  local about = lists.copy(profile)
  about.window = nil
  return require("bpfscript.profile").new(about, profile.sample_list, profile.wait_list)
end

---@param before bs.Profile
---@param after bs.Profile
---@param options bs.CompareOptions
---@return bs.Diff
function recordings.diff(before, after, options)
  for _, side in ipairs { { "before", before }, { "after", after } } do
    if side[2].total <= 0 then
      errors.raise("bad_data", ("nothing to compare: the recording %s has no samples"):format(side[1]))
    end
  end
  if options.totals then
    before, after = without_window(before), without_window(after)
  end
  return after:diff(before)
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

---@param diff bs.Diff
---@param change bs.Change
---@param subject table<string, string>
---@param options bs.CompareOptions
---@return bs.Measure
local function measure(diff, change, subject, options)
  local unit = diff.unit == model.NANOSECONDS and "ns" or diff.unit
  local found = { subject = subject, unit = unit, per = diff.per_second and "second" or "total" }
  -- Waits are timed, not sampled, and only our own recordings say how many samples they hold.
  local is_sampled = subject.event == "running" and diff.after.method
  for _, side in ipairs { "before", "after" } do
    found[side] = is_sampled and noise.sampled(change[side], change["samples_" .. side])
      or { mean = change[side] }
  end
  found.lengths = diff.per_second
      and { before = diff.before.window.length / 1e9, after = diff.after.window.length / 1e9 }
    or nil

  local is_named = subject.prog and options.prog or not subject.prog and options.event
  found.is_minor = not is_named and math.abs(change.change) < MINOR_SHARE * diff.total.before
  -- Work that never ran, or was not recorded, is no improvement.
  local must_occur = is_named or not found.is_minor and (subject.prog or subject.event == "running")
  local absent = change.before == 0 and "before" or change.after == 0 and "after"
  found.fault = difference_in_method(diff) or must_occur and absent and "missing " .. absent or nil
  return found
end

---@param diff bs.Diff
---@param options bs.CompareOptions
---@return bs.Measure[]
function recordings.measures(diff, options)
  local activities, by_activity, measures = diff:group "activity", {}, {}
  for _, change in ipairs(activities) do
    by_activity[change.key] = change
  end
  for _, name in ipairs(lists.extend({ model.NONE }, model.ACTIVITIES)) do
    local subject = { event = name ~= model.NONE and name or activities[2] and "unknown" or "total" }
    measures[#measures + 1] = by_activity[name] and measure(diff, by_activity[name], subject, options)
  end
  local not_waiting = diff:filter(function(sample)
    return (sample.state or "running") == "running"
  end)
  for _, change in ipairs(not_waiting:group "prog") do
    local subject = { prog = change.key, event = by_activity.running and "running" or "total" }
    measures[#measures + 1] = change.key ~= model.NONE and measure(diff, change, subject, options) or nil
  end
  return measures
end

---@param diff bs.Diff
---@return string[]  what either recording missed
function recordings.notes(diff)
  local notes = {}
  for _, side in ipairs { "before", "after" } do
    local lost = diff[side].lost
    for _, cause in ipairs(lists.sorted_keys(lost)) do
      notes[#notes + 1] = lost[cause] > 0
          and ("the recording %s lost %.0f (%s)"):format(side, lost[cause], cause)
        or nil
    end
  end
  return notes
end

return recordings
