-- bs.map_monitor: a session that keeps up with how full maps are, for 1% of one CPU.
--
-- A result begins a round, which finds the maps, reads the kernel's counts and takes a step on each map. What does
-- not fit into that call goes on while the script waits, and so do the walks that need more than one step.

local check = require "bpfscript.util.check"
local core = require "bpfscript.core.maps"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local map_usage = require "bpfscript.bpf.map_usage"
local running_maps = require "bpfscript.bpf.running_maps"
local session = require "bpfscript.session"
local wait = require "bpfscript.system.wait"

local map_monitor = {}

-- The rest of the 1% is for waking up and for making results.
local BUDGET = 0.008
-- In seconds of CPU: the most that is spent at a time, which is also the most that is saved up; and at the start.
local SLICE, FIRST_SLICE = 0.004, 0.1

---@class bs.MapMonitorOptions
---@field map? bs.MapSelector|fun(): integer[]

---@class bs.MapMonitor: bs.Collector
---@field package ids fun(): integer[]
---@field package counts bs.KernelCounts
---@field package gauges bs.MapGauge[]  in order of id
---@field package gone table<bs.MapGauge, boolean>
---@field package round bs.MapGauge[]  that have yet to take their step in this round
---@field package is_wanted boolean  a result has asked for another round
---@field package walks bs.MapGauge[]  that need more steps, in turn
---@field package lead number  how much more time rounds have had than walks, while both had work
---@field package credit number  in seconds of CPU
---@field package time number  when that was last updated
---@field package running? boolean
---@field package failure? bs.Error  that has left the latest round incomplete
local Monitor = {}
Monitor.__index = Monitor

---Our other threads add to the CPU time and other processes to the elapsed time, so the lesser is nearer.
---@return fun(): number  the seconds of work since this call
local function stopwatch()
  local clock, now = os.clock(), wait.now()
  return function()
    return math.min(os.clock() - clock, wait.now() - now)
  end
end

---@param self bs.MapMonitor
local function begin_round(self)
  self.is_wanted = false
  local known, wanted = {}, lists.sorted_keys(lists.set(self.ids()))
  for _, gauge in ipairs(self.gauges) do
    known[gauge.map.id] = not self.gone[gauge] and gauge or nil
  end
  local new = lists.filter(wanted, function(id)
    return not known[id]
  end)
  local maps, refusal = running_maps.with_ids(new)
  self.failure = refusal
  for _, map in ipairs(maps) do
    known[map.id] = map_usage.gauge(map)
  end
  self.gauges = lists.map(wanted, function(id)
    return known[id]
  end)
  self.gone = {}
  -- Loading is part of the set-up, whenever it comes, and must not hold up the counting.
  local loading = stopwatch()
  self.counts:load_for(self.gauges)
  self.credit = self.credit + loading()
  self.counts:update(self.gauges)
  local present = lists.set(self.gauges)
  self.walks = lists.filter(self.walks, function(gauge)
    return present[gauge]
  end)
  local is_walking = lists.set(self.walks)
  self.round = lists.filter(self.gauges, function(gauge)
    return not is_walking[gauge]
  end)
end

---@param self bs.MapMonitor
---@param gauge bs.MapGauge
local function step(self, gauge)
  local is_done, failure = errors.catch("not_found", gauge.step, gauge)
  if failure then
    self.gone[gauge] = true
  elseif not is_done then
    table.insert(self.walks, gauge)
  end
end

---@param self bs.MapMonitor
---@return boolean
local function has_work(self)
  return self.is_wanted or self.round[1] ~= nil or self.walks[1] ~= nil
end

---Rounds and walks get half the time each, so that neither a huge map nor thousands of small ones starve the rest.
---@param self bs.MapMonitor
local function take_turn(self)
  local has_round, has_walk = self.is_wanted or self.round[1], self.walks[1]
  local spent = stopwatch()
  if has_walk and (self.lead > 0 or not has_round) then
    step(self, table.remove(self.walks, 1))
    self.lead = has_round and self.lead - spent() or 0
    return
  elseif self.round[1] then
    step(self, table.remove(self.round))
  else
    begin_round(self)
  end
  self.lead = has_walk and self.lead + spent() or 0
end

---@param self bs.MapMonitor
---@param seconds number
---@return number spent  which one long step can take beyond that
local function work_for(self, seconds)
  local spent = stopwatch()
  while has_work(self) and spent() < seconds do
    take_turn(self)
  end
  return spent()
end

---@param self bs.MapMonitor
local function spend_credit(self)
  local now = wait.now()
  self.credit, self.time = math.min(SLICE, self.credit + (now - self.time) * BUDGET), now
  local spent = work_for(self, self.credit)
  self.credit = self.credit - spent
end

function Monitor:start()
  errors.closing_on_failure(self, begin_round, self)
  work_for(self, FIRST_SLICE)
  self.credit, self.time, self.running = SLICE, wait.now(), true
end

---@return nil, number? due
function Monitor:poll()
  -- Waking up costs too, so it waits for half a slice.
  local function due()
    return self.time + (SLICE / 2 - self.credit) / BUDGET
  end
  if has_work(self) and wait.now() >= due() then
    -- A passing lack of memory or descriptors must not end whichever wait this is part of.
    local _, failure = errors.try(spend_credit, self)
    self.failure = failure or self.failure
  end
  return nil, has_work(self) and due() or nil
end

---@return table  nothing adds up
function Monitor:collect()
  if self.running then
    self.is_wanted = true
    spend_credit(self)
  end
  return {}
end

---@return bs.MapUsages
function Monitor:result()
  local usages = map_usage.result(lists.filter(self.gauges, function(gauge)
    return not self.gone[gauge]
  end))
  if self.failure then
    table.insert(usages.warnings, "some maps were not counted: " .. self.failure.message)
    usages.complete = false
  end
  return usages
end

function Monitor:stop()
  errors.finally(function()
    self:collect()
  end, function()
    self:close()
  end)
end

function Monitor:close()
  self.running = false
  self.counts:close()
end

---@param given bs.MapSelector|function|nil
---@return fun(): integer[]
local function id_source(given)
  if type(given) == "function" then
    return function()
      local ids = check.type(given(), "table", "bs.map_monitor: the result of map")
      for _, id in ipairs(ids) do
        check.type(id, "integer", "bs.map_monitor: a map's id")
      end
      return ids
    end
  elseif given == nil or given == "all" then
    return core.ids
  end
  running_maps.list(given, { required = true })
  return function()
    -- A program whose maps were selected may be gone.
    return lists.map(errors.catch("not_found", running_maps.list, given) or {}, function(map)
      return map.id
    end)
  end
end

---@param options? bs.MapMonitorOptions
---@return bs.Session
function map_monitor.open(options)
  options = check.options(options, { map = "integer|string|table|function" }, "bs.map_monitor")
  local ids = id_source(options.map)
  return session.open("usage of BPF maps", {}, function()
    local self = {
      ids = ids,
      counts = map_usage.kernel_counts(),
      gauges = {},
      gone = {},
      walks = {},
      lead = 0,
      credit = 0,
    }
    return setmetatable(self, Monitor)
  end)
end

return map_monitor
