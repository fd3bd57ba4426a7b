-- Sorts stat rows into series: one event of one subject, with a reading for each interval or run.

local lists = require "bpfscript.util.lists"

local series = {}

---@class bs.Reading
---@field run integer  which of the file's runs it is from
---@field interval? number
---@field seconds? number  how long it took, where the file tells
---@field value number  the count; for a program, corrected
---@field runs number  of the program
---@field variance? number  the standard error of a mean, in percent

---@class bs.Series
---@field key string
---@field subject table<string, string>  what it is about, under the keys of -j
---@field unit string
---@field readings bs.Reading[]
---@field methods table<string, boolean>
---@field ids table<string, boolean>
---@field objects table<string, boolean>  the files that bench.lua loaded it from
---@field overhead? number  that was taken off each run of a program, as the last row tells it; 0 for other counts
---@field lost number
---@field uncounted integer  rows without a figure
---@field status? string  of the last of those
---@field reason? string
---@field is_estimate? boolean
---@field has_value? boolean  some row was counted

---Rows that agree in these are about the same thing. Ids are not among them: they change at each load.
series.SUBJECT = {
  "prog",
  "attach",
  "func",
  "retval",
  "cgroup",
  "thread",
  "cpu",
  "core",
  "cluster",
  "cache",
  "die",
  "socket",
  "node",
  "event",
}

series.DURATION = "duration_time"

---@param row bs.StatRow
---@return string key
---@return table<string, string> subject
local function subject_of(row)
  local subject, parts = {}, {}
  for index, name in ipairs(series.SUBJECT) do
    local value = name == "thread" and row.thread and row.thread:match "^(.*)%-%d+$" or row[name]
    subject[name] = value ~= "" and value or nil
    parts[index] = ("%q"):format(value or "")
  end
  return table.concat(parts), subject
end

---Follows the rows in order, to tell where a run ends and how long each interval was.
---@return fun(row: bs.StatRow, identity: string): integer?, number?  its run and seconds, unless it is a copy
local function timeline()
  local run, time, seconds, seen, summarised, has_ended = 1, nil, nil, {}, {}, false
  return function(row, identity)
    if time and not row.interval and summarised[identity] == false then
      summarised[identity], has_ended = true, true
      return nil
    elseif row.interval and row.interval == time and seen[identity] and not has_ended then
      -- An event that was named twice.
      return nil
    elseif row.interval and time and row.interval > time and not has_ended then
      time, seconds, seen = row.interval, row.interval - time, {}
    elseif row.interval ~= time or seen[identity] then
      run, time, seconds, seen, summarised, has_ended = run + 1, row.interval, row.interval, {}, {}, false
    end
    seen[identity], summarised[identity] = true, false
    return run, seconds
  end
end

---@param row bs.StatRow
---@return number? value  nil if it has no figure
---@return number runs
local function figures(row)
  if row.prog then
    local runs = row.runs or 0
    local is_idle = row.runs == 0 and row.status ~= "not supported"
    return is_idle and 0 or row.value and row["per-run"] and row["per-run"] * runs or nil, runs
  end
  -- This is how perf writes an interval in which the process did not run.
  local slept = row.interval and row.status == "not counted" and row["pcnt-running"] == 100 and not row.reason
  return row.value or slept and 0 or nil, 0
end

---@param self bs.Series
---@param row bs.StatRow
---@param run integer
---@param seconds number?
local function add(self, row, run, seconds)
  local value, runs = figures(row)
  self.methods[row.method or ""], self.lost = true, self.lost + (row.lost or 0)
  self.objects[row.object or ""] = true
  self.is_estimate = self.is_estimate or row.estimate == true
  if not value then
    self.uncounted, self.status, self.reason = self.uncounted + 1, row.status, row.reason
    return
  end
  self.ids[row["prog-id"] or ""], self.has_value = true, self.has_value or row.value ~= nil
  local reading = self.readings[#self.readings]
  -- Without intervals, a program under a new id is taken for the same one, loaded again for another run.
  if
    not (
      reading
      and reading.run == run
      and reading.interval == row.interval
      and (row.interval or not row.prog)
    )
  then
    reading = { run = run, interval = row.interval, seconds = seconds, value = 0, runs = 0 }
    self.readings[#self.readings + 1] = reading
  end
  reading.value, reading.runs, reading.variance = reading.value + value, reading.runs + runs, row.variance
  if not row.prog or runs > 0 and row["raw-per-run"] then
    self.overhead = row.prog and row["raw-per-run"] - row["per-run"] or 0
  end
end

---@param key string
---@param subject table<string, string>
---@param unit string
---@return bs.Series
local function new_series(key, subject, unit)
  return {
    key = key,
    subject = subject,
    unit = unit,
    readings = {},
    methods = {},
    ids = {},
    objects = {},
    lost = 0,
    uncounted = 0,
  }
end

---@param rows bs.StatRow[]
---@return bs.Series[]  in the file's order
function series.of(rows)
  local list, found, place, lengths = {}, {}, timeline(), {}
  for _, row in ipairs(rows) do
    local key, subject = subject_of(row)
    local run, seconds = place(row, key .. (row["prog-id"] or row.thread or ""))
    if run then
      if not found[key] then
        found[key] = new_series(key, subject, row.unit)
        list[#list + 1] = found[key]
      end
      add(found[key], row, run, seconds)
      lengths[run] = row.event == series.DURATION and (row.value or 0) > 0 and row.value / 1e9 or lengths[run]
    end
  end
  for _, each in ipairs(list) do
    for _, reading in ipairs(each.readings) do
      reading.seconds = reading.seconds or lengths[reading.run]
    end
  end
  return list
end

---@param self bs.Series
---@return bs.Reading[]  with the intervals of each run added up
function series.by_run(self)
  local runs = {}
  for _, reading in ipairs(self.readings) do
    local last = runs[#runs]
    if last and last.run == reading.run and reading.interval then
      last.value, last.seconds = last.value + reading.value, (last.seconds or 0) + (reading.seconds or 0)
      last.runs = last.runs + reading.runs
    else
      runs[#runs + 1] = lists.copy(reading)
    end
  end
  return runs
end

---@param self bs.Series
---@return string
function series.method(self)
  return table.concat(lists.sorted_keys(self.methods), " and ")
end

return series
