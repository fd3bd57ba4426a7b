-- The sum of intervals and the mean of repeated runs, in memory that does not grow with their number.

local check = require "bpfscript.util.check"
local counts = require "bpfscript.counts"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"

local tally = {}

---@class bs.Series
---@field count integer
---@field sum number
---@field squares number  of the distances from the mean

---@class bs.TallyEntry
---@field row bs.CountRow  the latest
---@field values bs.Series
---@field enabled number
---@field running number
---@field of_program? table  the sum of the figures that only rows about programs have

---@class bs.Tally
---@field count integer  of the results added
---@field package entries bs.TallyEntry[]
---@field package by_key table<string, bs.TallyEntry>
---@field package seconds bs.Series
---@field package lost number
---@field package runs? number
---@field package notes string[]
---@field package warnings string[]
---@field package last bs.Counts
local Tally = {}
Tally.__index = Tally

function Tally:__tostring()
  return "tally of " .. require("bpfscript.util.text").plural(self.count, "result")
end

---@return bs.Series
local function new_series()
  return { count = 0, sum = 0, squares = 0 }
end

---@param series bs.Series
---@param value number
local function extend(series, value)
  local old_mean = series.count > 0 and series.sum / series.count or value
  series.count, series.sum = series.count + 1, series.sum + value
  series.squares = series.squares + (value - old_mean) * (value - series.sum / series.count)
end

---@param series bs.Series
---@return number  the standard error, as a share of the mean
local function variance(series)
  if series.count < 2 or series.sum == 0 then
    return 0
  end
  return math.sqrt(math.max(0, series.squares) / (series.count - 1) / series.count)
    / (series.sum / series.count)
end

---@param result bs.Counts
function Tally:add(result)
  check.self(self, Tally, "tally")
  local repeats = {}
  for _, row in ipairs(check.type(result, "table", "tally:add").rows) do
    local key = row.event .. "\0" .. counts.subject(row)
    -- The same event can be asked for twice.
    repeats[key] = (repeats[key] or 0) + 1
    key = repeats[key] .. " " .. key
    local entry = self.by_key[key]
    if not entry then
      entry = { row = row, values = new_series(), enabled = 0, running = 0 }
      self.by_key[key], self.entries[#self.entries + 1] = entry, entry
    end
    entry.row, entry.enabled, entry.running = row, entry.enabled + row.enabled, entry.running + row.running
    if row.runs then
      entry.of_program = require("bpfscript.counts.program_sum").of(entry.of_program, row)
    end
    if row.value then
      extend(entry.values, row.value)
    end
  end
  extend(self.seconds, result.seconds)
  self.count, self.lost, self.last = self.count + 1, self.lost + result.lost, result
  self.runs = result.runs and (self.runs or 0) + result.runs or self.runs
  self.notes = lists.unique(lists.extend(self.notes, result.notes))
  self.warnings = lists.unique(lists.extend(self.warnings, result.warnings or {}))
end

---@param self bs.Tally
---@param mean boolean
---@return bs.Counts
local function result_of(self, mean)
  check.self(self, Tally, "tally")
  if self.count == 1 then
    return self.last
  elseif self.count == 0 then
    errors.misuse "the tally is empty"
  end
  local divisor = mean and self.count or 1
  local rows = lists.map(self.entries, function(entry)
    local row, values = lists.copy(entry.row), entry.values
    row.enabled, row.running, row.variance =
      entry.enabled / divisor, entry.running / divisor, mean and variance(values) or nil
    if values.count > 0 then
      row.status, row.reason, row.value = "counted", nil, values.sum / (mean and values.count or 1)
    end
    if entry.of_program then
      require("bpfscript.counts.program_sum").apply(row, entry.of_program, divisor)
    end
    return row
  end)
  return counts.new {
    rows = rows,
    seconds = self.seconds.sum / divisor,
    method = self.last.method,
    lost = self.lost,
    notes = lists.extend({}, self.notes),
    removed = self.last.removed,
    warnings = lists.extend({}, self.warnings),
    runs = self.runs and self.runs / divisor,
    repeats = mean and self.count or nil,
    variance = mean and variance(self.seconds) or nil,
  }
end

---@return bs.Counts
function Tally:sum()
  return result_of(self, false)
end

---@return bs.Counts  with `repeats` and `variance`, if it is of more than one
function Tally:mean()
  return result_of(self, true)
end

---@return bs.Tally
function tally.new()
  return setmetatable(
    { count = 0, entries = {}, by_key = {}, seconds = new_series(), lost = 0, notes = {}, warnings = {} },
    Tally
  )
end

return tally
