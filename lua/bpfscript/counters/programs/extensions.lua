-- freplace programs beside method "stats". The kernel keeps no statistics for them, so they are probed.
--
-- Nothing can replace an freplace program, so these probes are never in an owner's way. Between bursts, its
-- runs are taken to keep their proportion to those of the program that holds it.

local lists = require "bpfscript.lists"
local probes = require "bpfscript.counters.programs.probe"
local rations = require "bpfscript.counters.programs.ration"
local stats = require "bpfscript.counters.programs.stats"
local tally = require "bpfscript.counters.programs.tally"

local extensions = {}

local BUDGET = 0.003

---@class bs.ExtensionWatch
---@field probed bs.Meter  what the probe tells; it is emptied into the real meter
---@field hosts table<integer, number>  the runs of each program that holds it, as last read
---@field runs number  that the probe had seen when its cost was last asked for
---@field burst { host_runs: number, seconds: number, groups: table }  since the probe was last attached

---@class bs.ExtensionMethod: bs.ProgramMethod, bs.Rationed
---@field package clocks bs.Event[]
---@field package frugal? boolean
---@field package probe? bs.ProbeMethod
---@field package ration bs.Ration
---@field package watches table<bs.Meter, bs.ExtensionWatch>
local Extensions = { name = "probe" }
Extensions.__index = Extensions

---@param meter bs.Meter
---@param watch bs.ExtensionWatch
---@return number  since the last call
local function take_host_runs(meter, watch)
  local before, more = watch.hosts, 0
  watch.hosts = {}
  for _, id in ipairs(meter.program.extends) do
    watch.hosts[id] = stats.runs_of(id)
    more = more + (watch.hosts[id] and before[id] and watch.hosts[id] - before[id] or 0)
  end
  return more
end

---@param self bs.ExtensionMethod
---@param tell fun(watch: bs.ExtensionWatch, news: bs.ProgramTally, host_runs: number)  may add to the news
local function pass_on(self, tell)
  if next(self.watches) then
    self.probe:collect()
  end
  for meter, watch in pairs(self.watches) do
    local news, probed = watch.probed.pending, watch.probed
    tell(watch, news, take_host_runs(meter, watch))
    tally.record(meter, news)
    meter.ended, meter.probes_cost =
      probed.ended, tally.add(meter.probes_cost or {}, probed.probes_cost or {})
    probed.pending, probed.probes_cost, probed.program = tally.new(), nil, meter.program
    self.watches[meter] = not meter.ended and watch or nil
  end
end

function Extensions:take()
  pass_on(self, function(watch, news, host_runs)
    tally.add(watch.burst, { host_runs = host_runs, seconds = news.watched, groups = news.groups })
  end)
end

---A holder that is entered by a tail call has no runs of its own, and then the time has to serve.
function Extensions:estimate()
  pass_on(self, function(watch, news, host_runs)
    local burst = watch.burst
    local scale = burst.host_runs > 0 and host_runs / burst.host_runs
      or news.seconds / math.max(burst.seconds, 1e-9)
    news.estimate, news.groups = true, scale > 0 and tally.scaled(burst.groups, scale) or {}
  end)
end

function Extensions:attach()
  self.probe:attach_all()
  -- Attaching takes a while, and the runs meanwhile are the last burst's to account for.
  for meter, watch in pairs(self.watches) do
    local burst, host_runs = watch.burst, take_host_runs(meter, watch)
    if burst.host_runs > 0 and host_runs > 0 then
      tally.record(meter, { groups = tally.scaled(burst.groups, host_runs / burst.host_runs) })
    end
    self.probe:discard(watch.probed)
    watch.burst = { host_runs = 0, seconds = 0, groups = {} }
  end
end

function Extensions:detach()
  self.probe:detach_all()
end

---@return number
function Extensions:spent()
  local runs = 0
  for _, watch in pairs(self.watches) do
    local before = watch.runs
    watch.runs = self.probe:runs_of(watch.probed) or before
    runs = runs + watch.runs - before
  end
  return runs > 0 and runs * self.probe:seconds_a_run() or 0
end

---Raises `unsupported` where there are no probes.
function Extensions:start()
  self.probe = self.probe or probes.open(self.clocks, {})
  self.probe:start()
  self.ration = rations.new(self, self.frugal and BUDGET or nil)
end

---@param meter bs.Meter
---@return boolean whole
function Extensions:watch(meter)
  self.ration:resume()
  local probed = tally.meter(meter.program)
  local watch = { probed = probed, hosts = {}, runs = 0, burst = { host_runs = 0, seconds = 0, groups = {} } }
  self.probe:watch(probed)
  take_host_runs(meter, watch)
  self.watches[meter] = watch
  return false
end

function Extensions:collect()
  self.ration:collect()
end

function Extensions:calibrate()
  self.probe:calibrate()
end

---@return number due
function Extensions:tend()
  return math.min(self.ration:tend(), self.probe:tend())
end

---@param idle bs.Meter[]
function Extensions:release(idle)
  self.probe:release(lists.map(idle, function(meter)
    return self.watches[meter] and self.watches[meter].probed
  end))
end

---@param meter bs.Meter
function Extensions:forget(meter)
  if self.watches[meter] then
    self.probe:forget(self.watches[meter].probed)
    self.watches[meter] = nil
  end
end

function Extensions:stop()
  self.watches = {}
  return self.probe and self.probe:stop()
end

function Extensions:close()
  self.watches = {}
  return self.probe and self.probe:close()
end

---@param event bs.Event
---@return string? reason
function Extensions.cannot_count(_, event)
  return not event.run_time and "method stats gives run-time only" or nil
end

---@param clocks bs.Event[]  the run-time events
---@param frugal? boolean
---@return bs.ExtensionMethod
function extensions.new(clocks, frugal)
  -- The budget needs the clock, whether or not a row does.
  local timed = clocks[1] and clocks or require("bpfscript.events").parse "run-time"
  return setmetatable({ clocks = timed, frugal = frugal, watches = {} }, Extensions)
end

return extensions
