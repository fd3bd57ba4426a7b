-- Method "probe": fentry and fexit programs read the counters around each run.

local calibration = require "bpfscript.counters.programs.calibration"
local core = require "bpfscript.core.probe"
local cpus = require "bpfscript.cpus"
local errors = require "bpfscript.errors"
local lists = require "bpfscript.lists"
local probe_events = require "bpfscript.counters.programs.probe_events"
local probe_target = require "bpfscript.counters.programs.probe_target"
local tally = require "bpfscript.counters.programs.tally"
local wait = require "bpfscript.wait"

local probe = {}

local CLOCK = 0
local BURST_PERIOD, SHORTEST_BURST = 0.25, 0.001
local GOLDEN_RATIO = 0.6180339887

---@class bs.ProbeWatch
---@field probe core.Probe
---@field type_id integer
---@field attached? boolean
---@field time number  up to which the meter is told

---@class bs.ProbeMethod: bs.ProgramMethod
---@field options bs.ProgramCounterOptions
---@field prober core.Prober
---@field counters bs.ProbeEvents
---@field meter_of table<bs.Event, integer>
---@field only_on table<bs.Event, table<integer, boolean>>  the CPUs of events that do not count on all
---@field failures table<bs.Event, bs.Error>
---@field overheads table<integer, number>  by meter
---@field watches table<bs.Meter, bs.ProbeWatch>
---@field bursts? { share: number, count: integer, due: number, began: number? }
local Probe = { name = "probe" }
Probe.__index = Probe

---A hybrid processor's events each count on some CPUs only, and the calibration has to run on those.
---@param self bs.ProbeMethod
---@return integer[]  none where any CPU will do
local function calibration_cpus(self)
  local chosen = {}
  for _, event in ipairs(self.counters.events) do
    chosen[#chosen + 1] = event.cpus and cpus.within(cpus.online(), event.cpus)[1]
  end
  return lists.unique(chosen)
end

---@param self bs.ProbeMethod
---@param news core.ProbeNews[]
---@return table<integer, number> means  by meter
local function mean_readings(self, news)
  local means = {}
  for _, cell in ipairs(news) do
    for event, meter in pairs(self.meter_of) do
      local counts_here = not self.only_on[event] or self.only_on[event][cell.cpu]
      if counts_here and cell.measured > calibration.RUNS_PER_ROUND / 2 then
        means[meter] = (cell.sums[meter] or 0) / cell.measured
      end
    end
  end
  return means
end

function Probe:calibrate()
  self.overheads = calibration.with_empty_program(function(empty, id)
    local type_id = require("bpfscript.core.programs").functions(id)[1].type_id
    local places, gauge = calibration_cpus(self), self.prober:probe()
    errors.closing_on_failure(gauge, gauge.attach, gauge, id, type_id)
    local ok, overheads = pcall(calibration.repeated, function()
      local news = {}
      for index = 1, math.max(1, #places) do
        empty:run(calibration.RUNS_PER_ROUND, places[index])
        lists.extend(news, (gauge:take()))
      end
      return mean_readings(self, news)
    end)
    gauge:close()
    return ok and overheads or error(overheads, 0)
  end)
  for meter, overhead in pairs(self.overheads) do
    self.prober:set_overhead(meter, math.floor(overhead + 0.5))
  end
end

---Pauses vary in length, so that bursts do not fall in step with a periodic load.
---@param self bs.ProbeMethod
---@param attached_for number
---@param lowest number  the least that the pause may be, as a share of the usual one
local function pause(self, attached_for, lowest)
  local bursts = assert(self.bursts)
  bursts.count, bursts.began = bursts.count + 1, nil
  bursts.due = wait.now() + attached_for * (1 / bursts.share - 1) * (lowest + bursts.count * GOLDEN_RATIO % 1)
end

function Probe:start()
  self.counters:start()
  self:calibrate()
  if self.bursts then
    pause(self, BURST_PERIOD * self.bursts.share, 0)
  end
end

---@param self bs.ProbeMethod
---@param cell core.ProbeNews
---@param shares table<integer, table<integer, number>>
---@return bs.RunTally
local function run_tally(self, cell, shares)
  local runs, events = cell.measured + cell.lost, {}
  for event, meter in pairs(self.meter_of) do
    if not self.only_on[event] or self.only_on[event][cell.cpu] then
      local measured = cell.measured * (meter == CLOCK and 1 or shares[meter][cell.cpu] or 0)
      local buckets = measured > 0 and cell.histograms[meter] or nil
      if buckets and buckets[0] then
        -- Runs during which the counter was multiplexed out read nothing, and are no part of the spread.
        buckets[0] = math.max(0, buckets[0] - math.floor(cell.measured - measured + 0.5))
      end
      events[event] = {
        eligible = runs,
        measured = measured,
        raw = measured > 0 and cell.sums[meter] or 0,
        overhead = measured * (self.overheads[meter] or 0),
        buckets = buckets,
      }
    end
  end
  return { runs = runs, lost = cell.lost, events = events }
end

function Probe:collect()
  local taken = {}
  for meter, watch in pairs(self.watches) do
    local now, cells, missed = wait.now(), watch.probe:take()
    taken[meter] = { cells = watch.attached and cells or {}, missed = missed }
    tally.record(meter, { seconds = now - watch.time, watched = watch.attached and now - watch.time or 0 })
    watch.time = now
  end

  local shares, by = self.counters:take_shares(), self.options.by
  for meter, news in pairs(taken) do
    if news.missed > 0 then
      tally.record(
        meter,
        { groups = { [tally.ALL] = { runs = news.missed, lost = news.missed, events = {} } } }
      )
    end
    for _, cell in ipairs(news.cells) do
      local group = by == "cpu" and cell.cpu or cell.verdict or tally.ALL
      tally.record(meter, { groups = { [group] = run_tally(self, cell, shares) } })
    end
  end
end

---@param watch bs.ProbeWatch
local function detach(watch)
  watch.probe:detach()
  watch.attached = false
end

---@param meter bs.Meter
---@param watch bs.ProbeWatch
local function attach(meter, watch)
  watch.probe:attach(meter.program.id, watch.type_id)
  -- Runs that were counted before the clock is read belong to no known time.
  watch.probe:take()
  local now = wait.now()
  tally.record(meter, { seconds = now - watch.time })
  watch.attached, watch.time = true, now
end

---@param self bs.ProbeMethod
---@param meter bs.Meter
local function attach_again(self, meter)
  local watch = self.watches[meter]
  local _, failure = errors.try(attach, meter, watch)
  if failure then
    meter.ended, self.watches[meter] = errors.is(failure, "not_found") or error(failure), nil
    watch.probe:close()
  end
end

---@param meter bs.Meter
---@return boolean whole  false: a probe sees nothing from before it was attached
function Probe:watch(meter)
  local type_id = probe_target.find(meter.program, self.options.func)
  local watch = { probe = self.prober:probe(), type_id = type_id, time = wait.now() }
  local _, failure = errors.try(attach, meter, watch)
  if failure then
    watch.probe:close()
    error(failure)
  elseif self.bursts and not self.bursts.began then
    detach(watch)
  end
  self.watches[meter] = watch
  return false
end

---@return number due
function Probe:tend()
  local bursts = self.bursts
  if not bursts or wait.now() < bursts.due then
    return bursts and bursts.due or math.huge
  elseif bursts.began then
    self:collect()
    for _, watch in pairs(self.watches) do
      detach(watch)
    end
    pause(self, wait.now() - bursts.began, 0.5)
  else
    bursts.began = wait.now()
    for meter in pairs(self.watches) do
      attach_again(self, meter)
    end
    bursts.due = wait.now() + math.max(SHORTEST_BURST, BURST_PERIOD * bursts.share)
  end
  return bursts.due
end

---@param meter bs.Meter
---@return boolean
function Probe:holds(meter)
  return not self.bursts and self.watches[meter] ~= nil
end

---Only detaching shows whether anything else keeps the program loaded.
---@param meter bs.Meter
function Probe:let_go(meter)
  detach(self.watches[meter])
  attach_again(self, meter)
  tally.record(meter, { gap = not meter.ended })
end

function Probe:stop()
  for meter, watch in pairs(self.watches) do
    watch.probe:close()
    self.watches[meter] = nil
  end
  self.counters:stop()
end

function Probe:close()
  self:stop()
  self.prober:close()
end

---@param event bs.Event
---@return string? reason
function Probe:cannot_count(event)
  return self.failures[event] and self.failures[event].message
end

---@param event bs.Event
---@return bs.Error? failure
function probe.try_event(event)
  if event.uncore then
    return errors.new("unsupported", ("%s counts a whole package, not a program"):format(event.name))
  end
  local _, failure = errors.try(core.try_event, event, cpus.within(cpus.online(), event.cpus)[1] or 0)
  return failure and not errors.is(failure, "unsupported") and error(failure) or failure
end

---Raises `unsupported` where the kernel refuses probes.
---@param events bs.Event[]
---@param options bs.ProgramCounterOptions
---@return bs.ProbeMethod
function probe.open(events, options)
  local self =
    setmetatable({ options = options, meter_of = {}, only_on = {}, failures = {}, watches = {} }, Probe)
  local counted, timed = {}, false
  for _, event in ipairs(events) do
    self.failures[event] = not event.run_time and probe.try_event(event) or nil
    if event.run_time then
      self.meter_of[event], timed = CLOCK, true
    elseif not self.failures[event] then
      counted[#counted + 1] = event
      self.meter_of[event], self.only_on[event] = #counted, event.cpus and lists.set(event.cpus)
    end
  end
  if #counted > core.max_events then
    errors.raise(
      "limit",
      ("probes count at most %d events at once, not %d"):format(core.max_events, #counted)
    )
  end

  local possible = cpus.possible()
  self.prober = core.open {
    cpu_count = possible[#possible] + 1,
    event_count = #counted,
    timed = timed,
    by_verdict = options.by == "retval",
    with_histograms = options.hist,
  }
  self.counters = probe_events.new(self.prober, counted)
  self.bursts = options.duty and options.duty < 100 and { share = options.duty / 100, count = 0, due = 0 }
    or nil
  return self
end

return probe
