-- What each program has cost in the recent intervals. A program that replaces another inherits its history.

local bs = require "bpfscript"

local cost_history = {}

local KEPT_INTERVALS = 300
-- A replacement may be loaded this many intervals before the old program goes.
local OVERLAP = 5

---@class bs.Cost
---@field runs number
---@field nanoseconds number  in the program and in its hook
---@field hook? number  the part in its hook; absent if it has none whose cost is known
---@field hook_is_least? boolean  its hooks differ in cost, and that is by the cheapest
---@field hook_reason? string  why the cost of its hook is not known

---@class bs.ProgramCosts
---@field program bs.Program
---@field costs table<integer, bs.Cost>  by interval; none where it did not run
---@field total bs.Cost
---@field first integer  the interval in which it appeared
---@field last integer  the latest in which it was loaded
---@field estimate? boolean  its latest runs are scaled from a burst
---@field any_estimate? boolean  some of its total is

---@class bs.CostHistory
---@field map_usages? table<integer, bs.MapUsage>  the latest, by id
---@field latest integer  the number of the last interval that has ended
---@field seconds table<integer, number>  the length of each, and of the one under way
---@field programs table<integer, bs.ProgramCosts>  by id
---@field package unloaded table<string, bs.ProgramCosts>  by name and type, until a replacement comes
local History = {}
History.__index = History

local NO_COST = { runs = 0, nanoseconds = 0 }

---@param sum bs.Cost?
---@param cost bs.Cost
---@return bs.Cost
local function plus(sum, cost)
  sum = sum or NO_COST
  return {
    runs = sum.runs + cost.runs,
    nanoseconds = sum.nanoseconds + cost.nanoseconds,
    hook = cost.hook and cost.hook + (sum.hook or 0) or sum.hook,
    hook_is_least = sum.hook_is_least or cost.hook_is_least,
    hook_reason = cost.hook_reason or sum.hook_reason,
  }
end

---@param row bs.ProgramRow  of run-time, with a value
---@return bs.Cost
function cost_history.cost_of(row)
  local hook = row.hook_per_run and row.hook_per_run * row.runs
  return {
    runs = row.runs,
    nanoseconds = row.value + (hook or 0),
    hook = hook,
    hook_is_least = row.hook_per_run_max and true,
    hook_reason = row.hook_reason,
  }
end

---@param entry bs.ProgramCosts
---@return string  the same for a program and its replacement
local function name_and_type(entry)
  return entry.program:label() .. "\0" .. entry.program.type
end

---@param replacement bs.ProgramCosts
---@param old bs.ProgramCosts
local function inherit(replacement, old)
  for interval, cost in pairs(old.costs) do
    replacement.costs[interval] = plus(replacement.costs[interval], cost)
  end
end

---@param self bs.CostHistory
local function pass_to_replacements(self)
  for _, id in ipairs(bs.lists.sorted_keys(self.programs)) do
    local entry = self.programs[id]
    local old = self.unloaded[name_and_type(entry)]
    if old and entry.first > math.max(old.first, old.last - OVERLAP) then
      inherit(entry, old)
      self.unloaded[name_and_type(entry)] = nil
    end
  end
end

---Adds to the interval that is under way.
---@param counts bs.Counts  of run-time
function History:add(counts)
  local interval = self.latest + 1
  self.seconds[interval] = (self.seconds[interval] or 0) + counts.seconds
  -- A program's callbacks have rows of their own, after its own.
  for _, row in ipairs(counts.rows) do
    ---@cast row bs.ProgramRow
    local entry = self.programs[row.program.id]
    if not entry then
      entry = { program = row.program, costs = {}, total = NO_COST, first = interval, last = 0 }
      self.programs[row.program.id] = entry
    end
    entry.estimate = row.estimate or (entry.last == interval and entry.estimate)
    entry.any_estimate = entry.any_estimate or row.estimate
    entry.last = interval
    if row.runs > 0 and row.value then
      local cost = cost_history.cost_of(row)
      entry.costs[interval] = plus(entry.costs[interval], cost)
      entry.total = plus(entry.total, cost)
    end
  end
end

---@return integer interval  the one that has ended; if nothing was added, the empty one that is under way
function History:end_interval()
  if not self.seconds[self.latest + 1] then
    return self.latest + 1
  end
  self.latest = self.latest + 1
  local expired = self.latest - KEPT_INTERVALS
  self.seconds[expired] = nil
  for id, entry in pairs(self.programs) do
    entry.costs[expired] = nil
    if entry.last < self.latest then
      local key = name_and_type(entry)
      inherit(entry, self.unloaded[key] or { costs = {} })
      self.unloaded[key] = entry
      self.programs[id] = nil
    end
  end
  if next(self.unloaded) then
    pass_to_replacements(self)
  end
  for key, entry in pairs(self.unloaded) do
    entry.costs[expired] = nil
    if not next(entry.costs) then
      self.unloaded[key] = nil
    end
  end
  return self.latest
end

---@class bs.TopRates
---@field cpu number  a share of one CPU, so it can exceed 1; it includes `hook_cpu`
---@field runs number
---@field runs_per_second number
---@field per_run? number  in nanoseconds, without the hook; absent without runs
---@field hook_cpu? number  absent unless the cost of some hook is known
---@field hook_per_run? number  likewise
---@field hook_is_least? boolean  hooks cost at least that much
---@field hook_reason? string  why the cost of some hook is not known

---@param cost bs.Cost
---@param seconds number
---@return bs.TopRates
function cost_history.rates(cost, seconds)
  seconds = math.max(seconds, 1e-9)
  local runs, hook = cost.runs, cost.hook
  return {
    cpu = cost.nanoseconds / 1e9 / seconds,
    runs = runs,
    runs_per_second = runs / seconds,
    per_run = runs > 0 and (cost.nanoseconds - (hook or 0)) / runs or nil,
    hook_cpu = hook and hook / 1e9 / seconds,
    hook_per_run = hook and hook / runs,
    hook_is_least = hook and (cost.hook_is_least or cost.hook_reason) and true or nil,
    hook_reason = cost.hook_reason,
  }
end

---@param entries bs.ProgramCosts[]
---@param interval integer?  nil is the whole time
---@param seconds number  its length
---@return bs.TopRates
function cost_history.rates_of(entries, interval, seconds)
  local sum
  for _, entry in ipairs(entries) do
    local cost = entry.total
    if interval then
      cost = entry.costs[interval] or NO_COST
    end
    sum = sum and plus(sum, cost) or cost
  end
  return cost_history.rates(sum or NO_COST, seconds)
end

---@param entries bs.ProgramCosts[]
---@param most integer
---@return bs.TopRates[]  oldest first
function History:series(entries, most)
  local series = {}
  for interval = math.max(1, self.latest - math.min(most, KEPT_INTERVALS) + 1), self.latest do
    table.insert(series, cost_history.rates_of(entries, interval, self.seconds[interval]))
  end
  return series
end

---@return bs.CostHistory
function cost_history.new()
  return setmetatable({ latest = 0, seconds = {}, programs = {}, unloaded = {} }, History)
end

return cost_history
