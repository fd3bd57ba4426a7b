-- The time of the spans that were not slow, and that of those that were stuck at the end. Neither is part of a
-- profile's total, so each is a kind of extra record, whose `profile` is a function that gives it.

local errors = require "bpfscript.util.errors"
local extras = require "bpfscript.profile.extras"
local lists = require "bpfscript.util.lists"
local span_counts = require "bpfscript.profile.span_counts"
local tables = require "bpfscript.profile.tables"

local typical = { shape = { bytes = "bytes" }, holds_profile = true }

-- A script that merges each interval into a sum must not keep a record for each.
local MOST_RECORDS = 16

---@param list core.SampleTable[]
---@return table record
function typical.record(list)
  local profile = require("bpfscript.profile").from_tables({}, list, {})
  return {
    profile = function()
      return profile
    end,
  }
end

---@param records table[]
---@return core.SampleTable[]
local function tables_of(records)
  local list = {}
  for _, record in ipairs(records) do
    lists.extend(list, record.profile().tables)
  end
  return list
end

---@param records table[]
---@return table[]
function typical.join(records)
  local in_memory, stored = {}, {}
  for _, record in ipairs(records) do
    table.insert(record.bytes and stored or in_memory, record)
  end
  if #in_memory <= MOST_RECORDS then
    return records
  end
  return lists.extend(stored, { typical.record(tables.joined_in_memory(tables_of(in_memory))) })
end

---These spans have neither numbers nor times, so the conditions on those leave them as they are.
---@param records table[]
---@param conditions bs.Filter|function
---@return table[]
function typical.filter(records, _, conditions)
  if type(conditions) == "table" then
    conditions = lists.copy(conditions)
    conditions.span, conditions.from, conditions.to = nil, nil, nil
    conditions.exclude = lists.copy(conditions.exclude or {})
    conditions.exclude.span = nil
  end
  return { typical.record(typical.record(tables_of(records)).profile():filter(conditions).tables) }
end

---@param profile bs.Profile
---@return bs.SpanCounts
local function counts_of(profile)
  return span_counts.of(profile)
    or errors.raise("usage", "this recording has no spans", "record.lua --off-cpu --span makes one that has")
end

---@param profile bs.Profile
---@param kind "typical"|"stuck"
---@return bs.Profile
function typical.of(profile, kind)
  counts_of(profile)
  local about = lists.copy(profile)
  about.extras = nil
  local marked = require("bpfscript.profile").from_tables(about, tables_of(extras.of(profile, kind)), {})
  -- The recorder tells them from the slow spans' samples by a number of their own.
  local unmarked = tables.relabelled(marked, function(copy)
    copy.span = nil
  end)
  unmarked.is_of_spans = true
  return unmarked
end

---@param profile bs.Profile
---@return bs.Diff  from the mean typical span to the mean slow one
function typical.against_slow(profile)
  local counts = counts_of(profile)
  local spans = { before = math.max(counts.count - counts.slow, 1), after = math.max(counts.slow, 1) }
  return require("bpfscript.profile.difference").new(typical.of(profile, "typical"), profile, true, spans)
end

return typical
