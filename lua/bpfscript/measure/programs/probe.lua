-- Method "probe": fentry and fexit programs read the counters around each run.

local abandoned = require "bpfscript.measure.programs.abandoned"
local core = require "bpfscript.core.probe"
local cpus = require "bpfscript.system.cpus"
local errors = require "bpfscript.util.errors"
local gauges = require "bpfscript.measure.programs.probe_overhead"
local lists = require "bpfscript.util.lists"
local pace = require "bpfscript.measure.programs.pace"
local probe_events = require "bpfscript.measure.programs.probe_events"
local probe_target = require "bpfscript.measure.programs.probe_target"
local program_totals = require "bpfscript.measure.programs.program_totals"
local sums = require "bpfscript.util.sums"
local wait = require "bpfscript.system.wait"

local probe = {}

local CLOCK = 0
local BURST_PERIOD, SHORTEST_BURST = 0.25, 0.001
local GOLDEN_RATIO = 0.6180339887

---@class bs.ProbeOptions
---@field hist? boolean
---@field by? "retval"|"cpu"
---@field duty? number  in per cent

---@class bs.ProbeWatch
---@field probe core.Probe
---@field type_id integer
---@field attached? boolean
---@field time number  up to which the subject is told
---@field rereads? boolean  it was told to read the counters twice

---@class bs.ProbeMethod: bs.ProgramMethod, bs.PaceSource
---@field options bs.ProbeOptions
---@field events bs.Event[]
---@field prober core.Prober
---@field counters bs.ProbeEvents
---@field meter_of table<bs.Event, integer>
---@field cpus_of table<integer, table<integer, boolean>|true>  by meter; true where it counts on all
---@field failures table<bs.Event, bs.Error>
---@field watches table<bs.Subject, bs.ProbeWatch>
---@field bursts? { share: number, count: integer, due: number, began: number? }
---@field package gauge bs.Gauge  while it runs
---@field package pace bs.Pace  likewise
---@field package abandoned bs.Abandoned  likewise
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

function Probe:calibrate()
  self.gauge:calibrate()
end

---@return table<integer, number>, table<integer, number>
function Probe:run_empty()
  return self.gauge:run_empty()
end

---@param subject bs.Subject
---@return number?
function Probe:runs_of(subject)
  local watch = self.watches[subject]
  return watch and watch.attached and watch.probe:runs() or nil
end

---@return number  all that a probe adds to a run
function Probe:seconds_a_run()
  return (self.gauge:whole_cost()[CLOCK] or 0) / 1e9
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
  self.gauge = gauges.open { prober = self.prober, meters = self.cpus_of, cpus = calibration_cpus(self) }
  self.pace, self.abandoned = pace.new(self), abandoned.new(self.prober, self.gauge.id)
  if self.bursts then
    pause(self, BURST_PERIOD * self.bursts.share, 0)
  end
end

---A run counts for an event only if its counter was on the PMU, and its overhead is known.
---@param cell core.ProbeNews
---@param meter integer
---@param overheads bs.ProbeOverheads
---@param excess number
---@return bs.EventTotals?
local function event_totals(cell, meter, overheads, excess)
  local once, twice = cell.measured - cell.reread, cell.reread - (cell.off[meter] or 0)
  if once > 0 and not overheads.once[meter] or not overheads.twice[meter] or once + twice <= 0 then
    return nil
  end
  local overhead = once * (overheads.once[meter] or 0) + twice * overheads.twice[meter]
  return {
    eligible = cell.measured + cell.lost,
    measured = once + twice,
    raw = cell.sums[meter] or 0,
    overhead = overhead + (cell.rereads[meter] or 0) + (once + twice) * excess,
    buckets = cell.histograms[meter],
  }
end

---@class bs.ProbeTake
---@field cells core.ProbeNews[]
---@field missed number
---@field runs number  in the cells
---@field timed_share number  of those, the ones for which run statistics were on
---@field overheads? bs.ProbeOverheads
---@field excess table<integer, number>  by meter

---@param self bs.ProbeMethod
---@param cell core.ProbeNews
---@param taken bs.ProbeTake
---@param alive table<integer, table<integer, boolean>>
---@return bs.RunTotals
local function run_totals(self, cell, taken, alive)
  local runs, events = cell.measured + cell.lost, {}
  for event, meter in pairs(self.meter_of) do
    if self.cpus_of[meter] == true or self.cpus_of[meter][cell.cpu] then
      events[event] = (meter == CLOCK or alive[meter][cell.cpu])
          and event_totals(cell, meter, taken.overheads, taken.excess[meter] or 0)
        or { eligible = runs, measured = 0, raw = 0, overhead = 0 }
    end
  end
  return { runs = runs, lost = cell.lost, events = events }
end

---Tells the probe what it has to know for the runs to come.
---@param self bs.ProbeMethod
---@param watch bs.ProbeWatch
---@param overheads bs.ProbeOverheads
---@param excess table<integer, number>
local function adjust(self, watch, overheads, excess)
  if self.gauge.multiplexed and not watch.rereads then
    watch.probe:reread()
    watch.rereads = true
  end
  for meter, twice in pairs(self.options.hist and overheads.twice or {}) do
    local more = (excess[meter] or 0) + 0.5
    watch.probe:set_overheads(
      meter,
      math.floor((overheads.once[meter] or 0) + more),
      math.floor(twice + more)
    )
  end
end

---@param self bs.ProbeMethod
---@param subject bs.Subject
---@param watch bs.ProbeWatch
---@return bs.ProbeTake?  nil without runs
local function take(self, subject, watch)
  local now, cells, missed, timed = wait.now(), watch.probe:take()
  local watched, runs = watch.attached and now - watch.time or 0, 0
  subject:record({ seconds = now - watch.time, watched = watched })
  watch.time = now
  for _, cell in ipairs(watch.attached and cells or {}) do
    runs = runs + cell.measured + cell.lost
  end
  local excess = self.pace:excess(subject, runs, watched)
  -- The two counts are read a moment apart.
  local timed_share = math.floor(timed / math.max(runs, 1) * 1000 + 0.5) / 1000
  return runs + missed > 0
      and {
        cells = runs > 0 and cells or {},
        missed = missed,
        excess = excess,
        runs = runs,
        timed_share = timed_share,
      }
    or nil
end

function Probe:collect()
  local taken, by = {}, self.options.by
  for subject, watch in pairs(self.watches) do
    taken[subject] = take(self, subject, watch)
  end
  local alive = self.counters:take_alive()
  for subject, news in pairs(taken) do
    news.overheads = self.gauge:overheads(news.timed_share)
    adjust(self, self.watches[subject], news.overheads, news.excess)
    if news.missed > 0 then
      local missed = {
        runs = news.missed,
        lost = news.missed,
        events = program_totals.unmeasured(self.events, news.missed),
      }
      subject:record({ groups = { [program_totals.ALL] = missed } })
    end
    for _, cell in ipairs(news.cells) do
      local group = by == "cpu" and cell.cpu or cell.verdict or program_totals.ALL
      subject:record({ groups = { [group] = run_totals(self, cell, news, alive) } })
    end
    for event, index in pairs(subject.program.type == "ext" and self.meter_of or {}) do
      local cost = news.runs * (self.gauge:whole_cost()[index] or 0)
      subject.probes_cost = sums.add(subject.probes_cost or {}, { [event] = cost })
    end
  end
end

---Passes over the runs so far, which belong to no known time.
---@param subject bs.Subject
function Probe:discard(subject)
  local watch = self.watches[subject]
  if watch then
    watch.probe:take()
    local now = wait.now()
    subject:record({ seconds = now - watch.time })
    watch.time = now
  end
end

---@param subject bs.Subject
function Probe:forget(subject)
  if self.watches[subject] then
    self.watches[subject].probe:close()
    self.watches[subject] = nil
    self.pace:forget(subject)
  end
end

---@param watch bs.ProbeWatch
local function detach(watch)
  watch.probe:detach()
  watch.attached = false
end

---@param self bs.ProbeMethod
---@param subject bs.Subject
local function attach(self, subject)
  local watch = self.watches[subject]
  watch.probe:attach(subject.program.id, watch.type_id)
  watch.attached = true
  self:discard(subject)
end

---The owner may have replaced the program's entry meanwhile, and then this burst goes without it.
---@param self bs.ProbeMethod
---@param subject bs.Subject
local function attach_again(self, subject)
  local _, failure = errors.try(attach, self, subject)
  if errors.is(failure, "not_found") then
    subject.ended = true
    self:forget(subject)
  elseif failure and not errors.is(failure, "unsupported") then
    error(failure)
  end
end

function Probe:attach_all()
  for subject in pairs(self.watches) do
    attach_again(self, subject)
  end
end

function Probe:detach_all()
  for _, watch in pairs(self.watches) do
    detach(watch)
  end
end

---@param subject bs.Subject
---@return boolean whole  false: a probe sees nothing from before it was attached
function Probe:watch(subject)
  local type_id = probe_target.find(subject.program, subject.func)
  local watch = { probe = self.prober:probe(), type_id = type_id, time = wait.now() }
  self.watches[subject] = watch
  self.pace:watch(subject)
  local _, failure = errors.try(function()
    adjust(self, watch, self.gauge:latest(), {})
    attach(self, subject)
  end)
  if failure then
    self:forget(subject)
    error(failure)
  elseif self.bursts and not self.bursts.began then
    detach(watch)
  end
  return false
end

---@param self bs.ProbeMethod
---@return number due
local function poll_bursts(self)
  local bursts = self.bursts
  if not bursts or wait.now() < bursts.due then
    return bursts and bursts.due or math.huge
  elseif bursts.began then
    self:collect()
    self:detach_all()
    pause(self, wait.now() - bursts.began, 0.5)
  else
    bursts.began = wait.now()
    self:attach_all()
    bursts.due = wait.now() + math.max(SHORTEST_BURST, BURST_PERIOD * bursts.share)
  end
  return bursts.due
end

---@return number due
function Probe:poll()
  return math.min(poll_bursts(self), self.pace:poll())
end

---@param idle bs.Subject[]
function Probe:release(idle)
  local attached = {}
  for subject, watch in pairs(self.watches) do
    attached[#attached + 1] = watch.attached and subject or nil
  end
  idle = lists.filter(idle, function(subject)
    return self.watches[subject] and self.watches[subject].attached
  end)
  for _, subject in ipairs(idle[1] and self.abandoned:among(idle, attached) or {}) do
    subject.ended = true
    self:forget(subject)
  end
end

function Probe:stop()
  for subject in pairs(self.watches) do
    self:forget(subject)
  end
  if self.gauge then
    self.gauge:close()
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
---@param options bs.ProbeOptions
---@return bs.ProbeMethod
function probe.open(events, options)
  local self = setmetatable(
    { options = options, events = events, meter_of = {}, cpus_of = {}, failures = {}, watches = {} },
    Probe
  )
  local counted, multiplexable = {}, 0
  for _, event in ipairs(events) do
    self.failures[event] = not event.run_time and probe.try_event(event) or nil
    if event.run_time then
      self.meter_of[event], self.cpus_of[CLOCK] = CLOCK, true
    elseif not self.failures[event] then
      counted[#counted + 1] = event
      self.meter_of[event], self.cpus_of[#counted] = #counted, event.cpus and lists.set(event.cpus) or true
      -- A group goes on and off the PMU as one.
      multiplexable = multiplexable
        + ((event.group or not probe_events.needs_no_counter(event)) and 2 ^ #counted or 0)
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
    multiplexable = multiplexable,
    timed = self.cpus_of[CLOCK] ~= nil,
    by_verdict = options.by == "retval",
    with_histograms = options.hist,
  }
  self.counters = probe_events.new(self.prober, counted)
  self.bursts = options.duty and options.duty < 100 and { share = options.duty / 100, count = 0, due = 0 }
    or nil
  return self
end

return probe
