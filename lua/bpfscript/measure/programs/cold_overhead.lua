-- What cold caches add to a method's overhead, beyond that in a tight loop, at each program's own rate of runs.
--
-- A run that comes long after the last one finds the caches cold, and so does the code that measures it. The
-- session therefore sleeps for windows of several lengths. After each it runs the empty program once, which
-- gives the cost after a pause of that length. It also counts each program's runs in the window, which tells
-- runs that come one by one from runs that come in bursts.

local lists = require "bpfscript.util.lists"
local sums = require "bpfscript.util.sums"
local wait = require "bpfscript.system.wait"

local cold_overhead = {}

-- A cycle has one window of each length but the last, which is the pause between cycles.
local WINDOWS = { 0.00025, 0.001, 0.004, 0.016, 0.064, 0.256 }
local CYCLES_A_SECOND, CYCLES_SAVED = 1, 24
local MOST_PROGRAMS = 32
local IDLE_SECONDS = 2
-- At this many runs a second, the pauses add up to too little to matter.
local TIGHT_LOOP = 200000
local KEPT_READINGS, FEWEST_READINGS = 32, 3
-- A reading this many times the usual one had an interrupt in it.
local OUTLIER = 5
-- What was learnt of a program's bursts fades, and is dropped when its rate changes by this factor.
local HALF_LIFE, CHANGE_OF_RATE = 5, 4

---@class bs.ColdOverheadSource
---@field runs_of fun(self: any, subject: bs.Subject): number?  a running count; nil if it cannot be read now
---@field run_empty fun(self: any): table<any, number>, table<any, number>  by key: a reading, and the usual one

---@class bs.WindowSums
---@field seconds number
---@field busy number  the windows that had runs
---@field runs number

---@class bs.RunPattern
---@field fresh? table<integer, bs.WindowSums>  by length, since the last collection that had runs
---@field past? table<integer, bs.WindowSums>  fading
---@field span number  the seconds since that collection
---@field rate number  of runs, in it
---@field ran number  when it was last seen to run
---@field counted number  when it was last in a cycle

---@class bs.ColdOverhead
---@field package source bs.ColdOverheadSource
---@field package patterns table<bs.Subject, bs.RunPattern>
---@field package readings table<any, { excess: number, usual: number }[][]>  by key, then length
---@field package curves table<any, table<integer, number>>  their means, worked out when they are wanted
---@field package counts table<bs.Subject, number>  when the window began
---@field package began? number
---@field package step integer  the length that it is meant to have
---@field package due number
---@field package saved { cycles: number, at: number }
local ColdOverhead = {}
ColdOverhead.__index = ColdOverhead

local NO_WINDOWS = { seconds = 0, busy = 0, runs = 0 }

---A busy machine wakes us late, so a window counts as what it was and not as what it was meant to be.
---@param seconds number
---@return integer
local function nearest_length(seconds)
  for length, window in ipairs(WINDOWS) do
    if seconds < 2 * window then
      return length
    end
  end
  return #WINDOWS
end

---@param self bs.ColdOverhead
---@param length integer
local function read_empty(self, length)
  local readings, usual = self.source:run_empty()
  for key, reading in pairs(readings) do
    self.readings[key] = self.readings[key] or {}
    local kept = self.readings[key][length] or {}
    table.insert(kept, 1, { excess = reading - usual[key], usual = usual[key] })
    kept[KEPT_READINGS + 1] = nil
    self.readings[key][length] = kept
  end
  self.curves = {}
end

---@param self bs.ColdOverhead
---@param now number
local function close_window(self, now)
  local seconds = now - self.began
  local length = nearest_length(seconds)
  read_empty(self, length)
  for subject, before in pairs(self.counts) do
    local pattern = self.patterns[subject]
    local runs = pattern and self.source:runs_of(subject)
    self.counts[subject] = runs
    if runs then
      local window = { seconds = seconds, runs = runs - before, busy = runs > before and 1 or 0 }
      pattern.fresh = sums.add(pattern.fresh or {}, { [length] = window })
      if runs > before then
        pattern.ran = now
      end
    end
  end
end

---Where there are too many programs to count in each window, those that are running take turns.
---@param self bs.ColdOverhead
---@param now number
---@return bs.Subject[]  none if all are idle or in a tight loop
local function choose_programs(self, now)
  local all, running = {}, {}
  for subject, pattern in pairs(self.patterns) do
    table.insert(all, subject)
    if now - pattern.ran < IDLE_SECONDS and pattern.rate < TIGHT_LOOP then
      table.insert(running, subject)
    end
  end
  if running[1] and #all <= MOST_PROGRAMS then
    return all
  end
  running = lists.filter(running, function(subject)
    return self.patterns[subject].rate > 0
  end)
  table.sort(running, function(first, second)
    return self.patterns[first].counted < self.patterns[second].counted
  end)
  return { unpack(running, 1, math.min(#running, MOST_PROGRAMS)) }
end

---@param self bs.ColdOverhead
---@param now number
local function begin_cycle(self, now)
  self.counts = {}
  for _, subject in ipairs(choose_programs(self, now)) do
    self.counts[subject] = self.source:runs_of(subject)
    self.patterns[subject].counted = now
  end
  if not next(self.counts) then
    self.began = nil
    self.due = math.huge
    return
  elseif not self.began then
    self.source:run_empty()
  end
  local saved = self.saved
  saved.cycles = math.min(CYCLES_SAVED, saved.cycles + (now - saved.at) * CYCLES_A_SECOND) - 1
  saved.at = now
  self.step = 1
  self.began = wait.now()
  self.due = self.began + WINDOWS[1]
end

---@return number due
function ColdOverhead:poll()
  local now = wait.now()
  if now < self.due then
    return self.due
  elseif self.began then
    close_window(self, now)
    self.step = self.step + 1
    self.began = wait.now()
  end
  if self.began and self.step < #WINDOWS then
    self.due = self.began + WINDOWS[self.step]
  elseif self.began and self.step == #WINDOWS and self.saved.cycles < 1 then
    self.due = self.saved.at + (1 - self.saved.cycles) / CYCLES_A_SECOND
  else
    begin_cycle(self, now)
  end
  return self.due
end

---@param self bs.ColdOverhead
---@param key any
---@return table<integer, number> curve  by length: the mean excess, where there are readings enough
local function curve_of(self, key)
  if self.curves[key] then
    return self.curves[key]
  end
  local curve = {}
  for length, kept in pairs(self.readings[key]) do
    local limit = OUTLIER
      * lists.median(lists.map(kept, function(reading)
        return reading.excess + reading.usual
      end))
    local sum, count = 0, 0
    for _, reading in ipairs(kept) do
      if reading.excess + reading.usual <= limit then
        sum, count = sum + reading.excess, count + 1
      end
    end
    curve[length] = count >= FEWEST_READINGS and sum / count or nil
  end
  self.curves[key] = curve
  return curve
end

---@param pattern bs.RunPattern
---@param rate number
local function learn(pattern, rate)
  local steady = rate < pattern.rate * CHANGE_OF_RATE and rate > pattern.rate / CHANGE_OF_RATE
  local weight = steady and 0.5 ^ (pattern.span / HALF_LIFE) or 0
  pattern.past = sums.add(sums.scaled(pattern.past or {}, weight), pattern.fresh or {})
  pattern.fresh = nil
  pattern.rate = rate
end

---The mean of the pauses before runs, each limited to a window's length, is that length times the busy windows
---for each run. Where the windows say too little, runs are taken to come in bursts, which takes less off.
---@param pattern bs.RunPattern
---@param runs number
---@return number[] pauses  by length
local function mean_pauses(pattern, runs)
  local pauses, at_least = {}, 0
  for length = #WINDOWS, 1, -1 do
    local window = WINDOWS[length]
    local seen = pattern.past[length] or NO_WINDOWS
    local share = window <= pattern.span and 1 / runs or 0
    -- One window alone may have closed just as a burst began.
    if seen.busy > 1 then
      -- Windows can catch the lone runs and miss a burst, which the rate then gives away.
      share = math.max(share, math.min(seen.busy / seen.runs, 2 * seen.busy / (seen.seconds * pattern.rate)))
    end
    at_least = math.max(at_least, share)
    pauses[length] = math.min(window * at_least, 1 / pattern.rate)
  end
  return pauses
end

---Instead of `excess`, at a collection that has no runs.
---@param subject bs.Subject
---@param seconds number
function ColdOverhead:pass(subject, seconds)
  local pattern = self.patterns[subject]
  pattern.span = pattern.span + seconds
end

---Call it at each collection.
---@param subject bs.Subject
---@param runs number
---@param seconds number  in which they were counted
---@return table<any, number> excess  by key: to take off each of those runs
function ColdOverhead:excess(subject, runs, seconds)
  local pattern = self.patterns[subject]
  local excess = {}
  self:pass(subject, seconds)
  if runs <= 0 then
    return excess
  end
  learn(pattern, runs / math.max(pattern.span, 1e-9))
  local pauses = mean_pauses(pattern, runs)
  pattern.span = 0
  pattern.ran = wait.now()
  if not self.began then
    self.due = 0
  end

  -- Between two lengths the excess is taken to grow in a straight line.
  for key in pairs(self.readings) do
    local curve = curve_of(self, key)
    local sum, last = 0, nil
    for length, window in ipairs(WINDOWS) do
      if curve[length] then
        local slope = (curve[length] - (curve[last] or 0)) / (window - (WINDOWS[last] or 0))
        sum = sum + slope * (pauses[length] - (pauses[last] or 0))
        last = length
      end
    end
    excess[key] = math.max(0, sum)
  end
  return excess
end

---@param subject bs.Subject
function ColdOverhead:watch(subject)
  self.patterns[subject] = { span = 0, rate = 0, ran = wait.now(), counted = 0 }
  if not self.began then
    self.due = 0
  end
end

---@param subject bs.Subject
function ColdOverhead:forget(subject)
  self.patterns[subject], self.counts[subject] = nil, nil
end

---@param source bs.ColdOverheadSource
---@return bs.ColdOverhead
function cold_overhead.new(source)
  local saved = { cycles = CYCLES_SAVED, at = wait.now() }
  local self = {
    source = source,
    patterns = {},
    readings = {},
    curves = {},
    counts = {},
    step = 0,
    due = 0,
    saved = saved,
  }
  return setmetatable(self, ColdOverhead)
end

return cold_overhead
