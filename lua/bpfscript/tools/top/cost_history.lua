-- What each program has cost in the recent intervals. A program that replaces another inherits its past.

local lists = require "bpfscript.util.lists"

local ledger = {}

local KEPT_INTERVALS = 300
-- A replacement may be loaded this many intervals before its forerunner goes.
local OVERLAP = 5

---@class bs.Cost
---@field runs number
---@field nanoseconds number

---@class bs.Track
---@field program bs.Program
---@field costs table<integer, bs.Cost>  by interval; none where it did not run
---@field total bs.Cost
---@field first integer  the interval in which it appeared
---@field last integer  the latest in which it was loaded
---@field estimate? boolean  its latest runs are scaled from a burst

---@class bs.Ledger
---@field now integer  the number of the latest interval
---@field seconds table<integer, number>  the length of each
---@field package sum bs.Cost  of the latest interval, with nested time counted once
---@field tracks table<integer, bs.Track>  of the loaded programs, by id
---@field package departed table<string, bs.Track>  by kind, until an heir comes
local Ledger = {}
Ledger.__index = Ledger

---@param sum bs.Cost?
---@param cost bs.Cost
---@return bs.Cost
local function plus(sum, cost)
  sum = sum or { runs = 0, nanoseconds = 0 }
  return { runs = sum.runs + cost.runs, nanoseconds = sum.nanoseconds + cost.nanoseconds }
end

---@param track bs.Track
---@return string  the same for a program and its replacement
local function kind(track)
  return track.program:label() .. "\0" .. track.program.type
end

---@param heir bs.Track
---@param forerunner bs.Track
local function inherit(heir, forerunner)
  for interval, cost in pairs(forerunner.costs) do
    heir.costs[interval] = plus(heir.costs[interval], cost)
  end
end

---@param self bs.Ledger
local function pass_on_and_forget(self)
  local expired = self.now - KEPT_INTERVALS
  self.seconds[expired] = nil
  for id, track in pairs(self.tracks) do
    track.costs[expired] = nil
    if track.last < self.now then
      inherit(track, self.departed[kind(track)] or { costs = {} })
      self.departed[kind(track)], self.tracks[id] = track, nil
    end
  end
  for _, id in ipairs(next(self.departed) and lists.sorted_keys(self.tracks) or {}) do
    local track = self.tracks[id]
    local forerunner = self.departed[kind(track)]
    if forerunner and track.first > math.max(forerunner.first, forerunner.last - OVERLAP) then
      inherit(track, forerunner)
      self.departed[kind(track)] = nil
    end
  end
  for key, track in pairs(self.departed) do
    track.costs[expired] = nil
    self.departed[key] = next(track.costs) and track or nil
  end
end

---@param interval bs.Counts  of run-time
function Ledger:add(interval)
  self.now = self.now + 1
  self.seconds[self.now], self.sum = interval.seconds, { runs = 0, nanoseconds = 0 }
  -- A program's callbacks have rows of their own, after its own.
  for _, row in
    ipairs(interval.rows --[=[@as bs.ProgramRow[]]=])
  do
    local track = self.tracks[row.program.id]
      or { program = row.program, costs = {}, total = { runs = 0, nanoseconds = 0 }, first = self.now }
    track.estimate = row.estimate or row.callback and track.estimate
    self.tracks[row.program.id], track.last = track, self.now
    if row.runs > 0 and row.value then
      local cost = { runs = row.runs, nanoseconds = row.value }
      track.costs[self.now], track.total = plus(track.costs[self.now], cost), plus(track.total, cost)
      self.sum = plus(self.sum, { runs = row.runs, nanoseconds = row.value - (row.nested or 0) })
    end
  end
  pass_on_and_forget(self)
end

---@class bs.TopRates
---@field cpu number  a share of one CPU, so it can exceed 1
---@field runs number
---@field runs_per_second number
---@field per_run? number  in nanoseconds; absent without runs

---@param tracks { costs: table<integer, bs.Cost> }[]
---@param interval integer
---@return bs.TopRates
function Ledger:rates(tracks, interval)
  local runs, nanoseconds, seconds = 0, 0, math.max(self.seconds[interval], 1e-9)
  for _, track in ipairs(tracks) do
    local cost = track.costs[interval]
    if cost then
      runs, nanoseconds = runs + cost.runs, nanoseconds + cost.nanoseconds
    end
  end
  local per_run = runs > 0 and nanoseconds / runs or nil
  return {
    cpu = nanoseconds / 1e9 / seconds,
    runs = runs,
    runs_per_second = runs / seconds,
    per_run = per_run,
  }
end

---@return bs.TopRates  of every program in the latest interval
function Ledger:total()
  return self:rates({ { costs = { [self.now] = self.sum } } }, self.now)
end

---@param tracks bs.Track[]
---@param most integer
---@return bs.TopRates[]  oldest first
function Ledger:series(tracks, most)
  local series = {}
  for interval = math.max(1, self.now - math.min(most, KEPT_INTERVALS) + 1), self.now do
    series[#series + 1] = self:rates(tracks, interval)
  end
  return series
end

---@return bs.Ledger
function ledger.new()
  return setmetatable({ now = 0, seconds = {}, tracks = {}, departed = {} }, Ledger)
end

return ledger
