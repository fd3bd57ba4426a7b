-- Finds the labels that only one of two profiles recorded. In their difference, those would make one stack look like
-- two: one that is gone and one that is new.

local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local tables = require "bpfscript.profile.tables"

local one_sided = {}

local function always()
  return true
end

---For each label, whether a sample could have it. A profile that never waited may well have recorded causes.
---@type table<string, fun(activity: bs.Activity?): boolean>
local APPLIES = {
  comm = always,
  state = always,
  cause = function(activity)
    return activity ~= "running"
  end,
  waker = function(activity)
    return activity ~= "running" and activity ~= "runnable"
  end,
}

---@param label_sums core.LabelSums[]  of a profile
---@param name string
---@return boolean?  nil if no sample could have it
local function has(label_sums, name)
  local found
  for _, labels in ipairs(label_sums) do
    if labels[name] then
      return true
    elseif APPLIES[name](model.ACTIVITY[labels.state]) then
      found = false
    end
  end
  return found
end

---@param a bs.Profile
---@param b bs.Profile
---@return string[]
function one_sided.labels(a, b)
  local of_a, of_b = tables.by_labels(a), tables.by_labels(b)
  return lists.filter(lists.sorted_keys(APPLIES), function(name)
    local in_a, in_b = has(of_a, name), has(of_b, name)
    return in_a ~= nil and in_b ~= nil and in_a ~= in_b
  end)
end

---@param samples core.SampleTable
---@param names string[]
---@return core.LabelSums[]?  for core.TableChanges
function one_sided.without(samples, names)
  if not names[1] then
    return nil
  end
  local label_sums = samples:by_labels()
  for _, copy in ipairs(label_sums) do
    for _, name in ipairs(names) do
      copy[name] = nil
    end
  end
  return label_sums
end

---@param copy bs.Sample
local function drop_waker_of_cause(copy)
  local subject = copy.cause and copy.cause:match "^(.*), woken by "
  if subject then
    copy.cause, copy.holder = subject, nil
  end
end

---Only in a recording with wakers does the cause of a short sleep say who ended it.
---@param a bs.Profile
---@param b bs.Profile
---@return bs.Profile a  whose causes name no waker, if only one of the two has wakers
---@return bs.Profile b  likewise
function one_sided.align_causes(a, b)
  if not lists.set(one_sided.labels(a, b))["waker"] then
    return a, b
  end
  return tables.relabelled(a, drop_waker_of_cause), tables.relabelled(b, drop_waker_of_cause)
end

return one_sided
