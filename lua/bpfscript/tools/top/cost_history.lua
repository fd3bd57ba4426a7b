-- What each program has cost in the recent intervals. A program that replaces another inherits its history.

local bs = require "bpfscript"
local new_table = require "table.new"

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

---@param self bs.CostHistory
---@param program bs.Program  which is loaded in the interval that is under way
---@param estimate? boolean
---@return bs.ProgramCosts
local function note(self, program, estimate)
  local interval, entry = self.latest + 1, self.programs[program.id]
  if not entry then
    entry = { program = program, costs = {}, total = NO_COST, first = interval, last = 0 }
    self.programs[program.id] = entry
  end
  entry.estimate = estimate or (entry.last == interval and entry.estimate)
  entry.any_estimate = entry.any_estimate or estimate
  entry.last = interval
  return entry
end

---Adds to the interval that is under way.
---@param counts bs.Counts  of run-time
function History:add(counts)
  local interval = self.latest + 1
  self.seconds[interval] = (self.seconds[interval] or 0) + counts.seconds
  for _, program in ipairs(counts.idle or {}) do
    note(self, program)
  end
  -- A program's callbacks have rows of their own, after its own.
  for _, row in ipairs(counts.rows) do
    ---@cast row bs.ProgramRow
    local entry = note(self, row.program, row.estimate)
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
    -- Storing nil under a new key takes room too.
    if entry.costs[expired] then
      entry.costs[expired] = nil
    end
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

---@return integer  of programs
function History:count()
  local count = 0
  for _ in pairs(self.programs) do
    count = count + 1
  end
  return count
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
---@param into? table
---@return bs.TopRates
function cost_history.rates(cost, seconds, into)
  seconds = math.max(seconds, 1e-9)
  local rates, runs, hook = into or {}, cost.runs, cost.hook
  rates.cpu = cost.nanoseconds / 1e9 / seconds
  rates.runs = runs
  rates.runs_per_second = runs / seconds
  if runs > 0 then
    rates.per_run = (cost.nanoseconds - (hook or 0)) / runs
    rates.hook_reason = cost.hook_reason
  end
  if hook then
    rates.hook_cpu = hook / 1e9 / seconds
    rates.hook_per_run = hook / runs
    rates.hook_is_least = (cost.hook_is_least or cost.hook_reason) and true or nil
  end
  return rates
end

---@param entries bs.ProgramCosts[]
---@param interval integer?  nil is the whole time
---@param seconds number  its length
---@param into? table
---@return bs.TopRates
function cost_history.rates_of(entries, interval, seconds, into)
  local sum
  for _, entry in ipairs(entries) do
    local cost = entry.total
    if interval then
      cost = entry.costs[interval] or NO_COST
    end
    sum = sum and plus(sum, cost) or cost
  end
  return cost_history.rates(sum or NO_COST, seconds, into)
end

---@param self bs.CostHistory
---@param most integer
---@return integer  the first of the latest intervals
local function first_of(self, most)
  return math.max(1, self.latest - math.min(most, KEPT_INTERVALS) + 1)
end

---@param entries bs.ProgramCosts[]
---@param most integer
---@return number[]  only the `cpu` of `series`, which every row needs
function History:shares(entries, most)
  local first = first_of(self, most)
  local shares = new_table(most, 0)
  for position = 1, self.latest - first + 1 do
    shares[position] = 0
  end
  for _, entry in ipairs(entries) do
    for interval = first, next(entry.costs) and self.latest or 0 do
      local nanoseconds, position = (entry.costs[interval] or NO_COST).nanoseconds, interval - first + 1
      shares[position] = shares[position] + nanoseconds / 1e9 / math.max(self.seconds[interval], 1e-9)
    end
  end
  return shares
end

---@param entries bs.ProgramCosts[]
---@param most integer
---@return bs.TopRates[]  oldest first
function History:series(entries, most)
  local series = {}
  for interval = first_of(self, most), self.latest do
    table.insert(series, cost_history.rates_of(entries, interval, self.seconds[interval]))
  end
  return series
end

---@return bs.CostHistory
function cost_history.new()
  return setmetatable({ latest = 0, seconds = {}, programs = {}, unloaded = {} }, History)
end

return cost_history
