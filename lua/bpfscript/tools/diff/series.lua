-- Sorts stat rows into series: one event of one subject, with a reading for each interval or run.

local bs = require "bpfscript"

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
---@field runs number  of a program, in all its rows
---@field lost number  of those
---@field gap? string  why an amount that is not known is missing
---@field uncounted integer  rows without a figure
---@field status? string  of the last of those
---@field reason? string
---@field is_estimate? boolean
---@field has_value? boolean  some row was counted

---Rows that agree in these are about the same thing. Ids are not among them: they change at each load.
series.SUBJECT = {
  "prog",
  "attach",
  "point",
  "key",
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

local NETWORK_KINDS = bs.lists.set { "xdp", "tc", "tcx", "netkit", "netns", "socket", "reuseport", "fanout" }

series.DURATION = "duration_time"

---The scatter of this many separate runs shows how far times drift between runs.
series.RUNS_THAT_SHOW_DRIFT = 5

---A container's network namespace has a new name or pid each time that it starts.
---@param attach string
---@return string
function series.without_namespaces(attach)
  local places = {}
  for place in attach:gmatch "[^,]+" do
    local is_in_network = NETWORK_KINDS[place:match "^%l*"]
    places[is_in_network and place:gsub("@[^:]*", "") or place] = true
  end
  return attach:find "@" and table.concat(bs.lists.sorted_keys(places), ",") or attach
end

---@param row bs.StatRow
---@return string key
---@return table<string, string> subject
local function subject_of(row)
  local subject, parts = {}, {}
  for index, name in ipairs(series.SUBJECT) do
    local value = row[name]
    if name == "thread" and value then
      value = value:match "^(.*)%-%d+$" or value
    elseif name == "attach" and value then
      value = series.without_namespaces(value)
    elseif name == "key" and value == "" then
      value = '""'
    end
    if value ~= "" then
      subject[name] = value
    end
    parts[index] = ("%q"):format(value or "")
  end
  return table.concat(parts), subject
end

---Follows the rows in order, to tell where a run ends and how long each interval was.
---@return fun(row: bs.StatRow, identity: string): integer?, number?  its run and seconds, unless it is a copy
local function run_finder()
  local run, has_ended = 1, false
  local time, seconds
  local seen, summarised = {}, {}
  return function(row, identity)
    if time and not row.interval and summarised[identity] == false then
      summarised[identity] = true
      has_ended = true
      return nil
    elseif row.interval and row.interval == time and seen[identity] and not has_ended then
      -- An event that was named twice.
      return nil
    elseif row.interval and time and row.interval > time and not has_ended then
      seconds = row.interval - time
      time = row.interval
      seen = {}
    elseif row.interval ~= time or seen[identity] then
      run, has_ended = run + 1, false
      time, seconds = row.interval, row.interval
      seen, summarised = {}, {}
    end
    seen[identity], summarised[identity] = true, false
    return run, seconds
  end
end

---@param row bs.StatRow
---@return number? value  nil if it has no figure
---@return number runs
local function figures(row)
  if not (row.prog or row.point) then
    -- This is how perf writes an interval in which the process did not run.
    local slept = row.interval
      and row.status == "not counted"
      and row["pcnt-running"] == 100
      and not row.reason
    return slept and 0 or row.value, 0
  end
  local runs = row.runs or 0
  if row.runs == 0 and row.status ~= "not supported" then
    return 0, runs
  elseif row.point and not (row.variance and row["per-run"] and row.event ~= "runs") then
    -- The total has more digits than the figure per run, except in a mean, whose runs are rounded.
    return row.value, runs
  elseif row.value and row["per-run"] then
    return row["per-run"] * runs, runs
  end
  return nil, runs
end

---@param self bs.Series
---@param row bs.StatRow
local function add_losses(self, row)
  local lost = row.lost or 0
  self.runs = self.runs + (row.runs or 0)
  self.lost = self.lost + lost
  if row.warning then
    self.gap = row.warning
  elseif row.gap then
    self.gap = "a gap, in which runs may have been missed"
  elseif row.complete == false and lost == 0 then
    self.gap = "its row says so"
  end
end

---@param self bs.Series
---@param row bs.StatRow
---@param run integer
---@param seconds number?
local function add(self, row, run, seconds)
  local value, runs = figures(row)
  add_losses(self, row)
  self.methods[row.method or ""] = true
  self.objects[row.object or ""] = true
  self.is_estimate = self.is_estimate or row.estimate == true
  if not value then
    self.uncounted = self.uncounted + 1
    self.status, self.reason = row.status, row.reason
    return
  end
  self.ids[row["prog-id"] or ""] = true
  self.has_value = self.has_value or row.value ~= nil
  local reading = self.readings[#self.readings]
  local is_same_time = reading and reading.run == run and reading.interval == row.interval
  -- Without intervals, a program under a new id is taken for the same one, loaded again for another run.
  if not is_same_time or row.prog and not row.interval then
    reading = { run = run, interval = row.interval, seconds = seconds, value = 0, runs = 0 }
    table.insert(self.readings, reading)
  end
  reading.value = reading.value + value
  reading.runs = reading.runs + runs
  reading.variance = row.variance
  if not (row.prog or row.point) then
    self.overhead = 0
  elseif runs > 0 and row["raw-per-run"] then
    self.overhead = row["raw-per-run"] - row["per-run"]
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
    runs = 0,
    lost = 0,
    uncounted = 0,
  }
end

---@param rows bs.StatRow[]
---@return bs.Series[]  in the file's order
function series.of(rows)
  local list, found, lengths = {}, {}, {}
  local run_of = run_finder()
  for _, row in ipairs(rows) do
    local key, subject = subject_of(row)
    local run, seconds = run_of(row, key .. (row["prog-id"] or row.thread or ""))
    if run then
      if not found[key] then
        found[key] = new_series(key, subject, row.unit)
        list[#list + 1] = found[key]
      end
      add(found[key], row, run, seconds)
      if row.event == series.DURATION and (row.value or 0) > 0 then
        lengths[run] = row.value / 1e9
      end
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
      last.value = last.value + reading.value
      last.seconds = (last.seconds or 0) + (reading.seconds or 0)
      last.runs = last.runs + reading.runs
    else
      runs[#runs + 1] = bs.lists.copy(reading)
    end
  end
  return runs
end

---@param self bs.Series
---@return string
function series.method(self)
  return table.concat(bs.lists.sorted_keys(self.methods), " and ")
end

return series
