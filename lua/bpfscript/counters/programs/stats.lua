-- Method "stats": the kernel's own run statistics, which give runs and run-time for any program.

local calibration = require "bpfscript.counters.programs.calibration"
local core = require "bpfscript.core.statistics"
local errors = require "bpfscript.errors"
local tally = require "bpfscript.counters.programs.tally"
local wait = require "bpfscript.wait"

local stats = {}

---@class bs.StatsWatch
---@field held? core.HeldProgram  so that its last runs can be read after its owner lets go
---@field runs number
---@field nanoseconds number
---@field time number

---@class bs.StatsMethod: bs.ProgramMethod
---@field clocks bs.Event[]  the run-time events
---@field watches table<bs.Meter, bs.StatsWatch>
---@field switch? { close: function }
---@field overhead number
local Stats = { name = "stats" }
Stats.__index = Stats

function Stats:calibrate()
  self.overhead = calibration.with_empty_program(function(empty, id)
    local held = core.hold(id)
    local overheads = errors.closing_on_failure(held, calibration.repeated, function()
      local runs, nanoseconds = held:read()
      empty:run(calibration.RUNS_PER_ROUND)
      local later_runs, later_nanoseconds = held:read()
      return { time = (later_nanoseconds - nanoseconds) / (later_runs - runs) }
    end)
    held:close()
    return overheads.time
  end)
end

function Stats:start()
  self.switch = core.enable()
  self:calibrate()
end

---@param meter bs.Meter
---@param since? number  the program was loaded after this time, when statistics were on already
---@return boolean whole  none of its runs were missed
function Stats:watch(meter, since)
  local held = core.hold(meter.program.id)
  local watch = { held = held, runs = 0, nanoseconds = 0, time = since or wait.now() }
  self.watches[meter] = watch
  if not since then
    watch.runs, watch.nanoseconds = held:read()
  end
  return since ~= nil
end

---@param self bs.StatsMethod
---@param meter bs.Meter
---@param watch bs.StatsWatch
local function collect(self, meter, watch)
  local held, failure = watch.held, nil
  if not held then
    held, failure = errors.try(core.hold, meter.program.id)
  end
  if not held then
    meter.ended, self.watches[meter] = errors.is(failure, "not_found") or error(failure), nil
    return tally.record(meter, { gap = true })
  end

  local now, all_runs, all_nanoseconds = wait.now(), held:read()
  local runs, news = all_runs - watch.runs, { seconds = now - watch.time, watched = now - watch.time }
  if runs > 0 then
    local events = {}
    for _, clock in ipairs(self.clocks) do
      local raw = all_nanoseconds - watch.nanoseconds
      events[clock] = { eligible = runs, measured = runs, raw = raw, overhead = runs * self.overhead }
    end
    news.groups = { [tally.ALL] = { runs = runs, lost = 0, events = events } }
    watch.held, watch.runs, watch.nanoseconds = held, all_runs, all_nanoseconds
  elseif not watch.held then
    held:close()
  end
  watch.time = now
  tally.record(meter, news)
end

function Stats:collect()
  for meter, watch in pairs(self.watches) do
    collect(self, meter, watch)
  end
end

---@param meter bs.Meter
---@return boolean
function Stats:holds(meter)
  return self.watches[meter] ~= nil and self.watches[meter].held ~= nil
end

---The kernel counts on without us, so a program that stays is held again only once it runs.
---@param meter bs.Meter
function Stats:let_go(meter)
  local watch = self.watches[meter]
  watch.held:close()
  watch.held = nil
  if not require("bpfscript.core.programs").describe({ meter.program.id })[1] then
    meter.ended, self.watches[meter] = true, nil
  end
end

function Stats:stop()
  for meter, watch in pairs(self.watches) do
    if watch.held then
      watch.held:close()
    end
    self.watches[meter] = nil
  end
  if self.switch then
    self.switch:close()
  end
end

Stats.close = Stats.stop

---@param event bs.Event
---@return string? reason
function Stats.cannot_count(_, event)
  return not event.run_time and "method stats gives run-time only" or nil
end

---@param events bs.Event[]
---@return bs.StatsMethod
function stats.open(events)
  local clocks = require("bpfscript.lists").filter(events, function(event)
    return event.run_time
  end)
  return setmetatable({ clocks = clocks, watches = {}, overhead = 0 }, Stats)
end

return stats
