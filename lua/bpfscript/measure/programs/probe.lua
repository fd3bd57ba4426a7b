-- Method "probe": fentry and fexit programs read the counters around each run.

local abandoned = require "bpfscript.measure.programs.abandoned"
local cold_overhead = require "bpfscript.measure.programs.cold_overhead"
local core = require "bpfscript.core.probe"
local cpus = require "bpfscript.system.cpus"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local probe_bursts = require "bpfscript.measure.programs.probe_bursts"
local probe_cells = require "bpfscript.measure.programs.probe_cells"
local probe_events = require "bpfscript.measure.programs.probe_events"
local probe_meters = require "bpfscript.measure.programs.probe_meters"
local probe_overhead = require "bpfscript.measure.programs.probe_overhead"
local probe_target = require "bpfscript.measure.programs.probe_target"
local wait = require "bpfscript.system.wait"

local probe = {}

---@class bs.ProbeOptions
---@field hist? boolean
---@field by? "retval"|"cpu"|"comm"|"pid"|"cgroup"
---@field duty? number  in per cent

---@class bs.ProbeWatch
---@field probe core.Probe
---@field type_id integer
---@field attached? boolean
---@field time number  up to which time is recorded
---@field runs number  that its probe had seen by then, whoever paid
---@field rereads? boolean  it was told to read the counters twice

---@class bs.ProbeMethod: bs.ProgramMethod, bs.ColdOverheadSource
---@field options bs.ProbeOptions
---@field events bs.Event[]
---@field payers? bs.Payers
---@field prober core.Prober
---@field counters bs.ProbeEvents
---@field meter_of table<bs.Event, integer>
---@field cpus_of table<integer, table<integer, boolean>|true>  by meter; true where it counts on all
---@field failures table<bs.Event, bs.Error>
---@field watches table<bs.Subject, bs.ProbeWatch>
---@field bursts? bs.ProbeBursts
---@field package overhead bs.OverheadProbe  while it runs
---@field package cold bs.ColdOverhead  likewise
---@field package abandoned bs.Abandoned  likewise
local Probe = { name = "probe" }
Probe.__index = Probe

---A hybrid processor's events each count on some CPUs only, and the calibration has to run on those.
---@param self bs.ProbeMethod
---@return integer[]  none where any CPU will do
local function calibration_cpus(self)
  local chosen = {}
  for _, event in ipairs(self.counters.events) do
    local cpu = event.cpus and cpus.within(cpus.online(), event.cpus)[1]
    if cpu then
      table.insert(chosen, cpu)
    end
  end
  return lists.unique(chosen)
end

function Probe:calibrate()
  self.overhead:calibrate()
end

---@return table<integer, number>, table<integer, number>
function Probe:run_empty()
  return self.overhead:run_empty()
end

---@param subject bs.Subject
---@return number?
function Probe:runs_of(subject)
  local watch = self.watches[subject]
  if watch and watch.attached then
    return watch.probe:runs()
  end
end

---@return number  all that a probe adds to a run
function Probe:seconds_a_run()
  return self.overhead:seconds_a_run()
end

function Probe:start()
  self.counters:start()
  if self.payers then
    self.payers:expect_cells()
  end
  self.overhead =
    probe_overhead.open { prober = self.prober, meters = self.cpus_of, cpus = calibration_cpus(self) }
  self.cold = cold_overhead.new(self)
  self.abandoned = abandoned.new(self.prober, self.overhead.id)
  if self.bursts then
    self.bursts:start()
  end
end

---Tells the probe what it has to know for the runs to come.
---@param self bs.ProbeMethod
---@param watch bs.ProbeWatch
---@param overheads bs.ProbeOverheads
---@param excess table<integer, number>
local function adjust(self, watch, overheads, excess)
  if self.overhead.multiplexed and not watch.rereads then
    watch.probe:reread()
    watch.rereads = true
  end
  if not self.options.hist then
    return
  end
  for meter, twice in pairs(overheads.twice) do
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
  local now = wait.now()
  local cells, missed, timed = watch.probe:take()
  local watched = watch.attached and now - watch.time or 0
  subject:record { seconds = now - watch.time, watched = watched }
  watch.time = now
  local runs = 0
  if watch.attached then
    for _, cell in ipairs(cells) do
      runs = runs + cell.measured + cell.lost
    end
  end
  if watch.attached and self.payers then
    -- The overhead depends on all runs, and the cells have only the targets'.
    local seen = watch.probe:runs()
    runs, watch.runs = math.max(runs, seen - watch.runs), seen
  end
  local excess = self.cold:excess(subject, runs, watched)
  if runs + missed <= 0 then
    return nil
  end
  -- The two counts are read a moment apart.
  local timed_share = math.floor(timed / math.max(runs, 1) * 1000 + 0.5) / 1000
  return {
    cells = runs > 0 and cells or {},
    missed = missed,
    excess = excess,
    runs = runs,
    timed_share = timed_share,
  }
end

function Probe:collect()
  local taken = {}
  for subject, watch in pairs(self.watches) do
    taken[subject] = take(self, subject, watch)
  end
  local alive = self.counters:take_alive()
  for subject, news in pairs(taken) do
    news.overheads = self.overhead:overheads(news.timed_share)
    adjust(self, self.watches[subject], news.overheads, news.excess)
    probe_cells.record(self, subject, news, alive)
    if subject.program.type == "ext" then
      probe_cells.add_probes_cost(self, subject, news, self.overhead:whole_cost())
    end
  end
end

---Passes over the runs so far, which belong to no known time.
---@param subject bs.Subject
function Probe:discard(subject)
  local watch = self.watches[subject]
  if watch then
    watch.probe:take()
    watch.runs = watch.probe:runs()
    local now = wait.now()
    subject:record { seconds = now - watch.time }
    watch.time = now
  end
end

---@param subject bs.Subject
function Probe:forget(subject)
  if self.watches[subject] then
    self.watches[subject].probe:close()
    self.watches[subject] = nil
    self.cold:forget(subject)
  end
end

---Its probe sees no more runs. Those that it saw can still be collected.
---@param subject bs.Subject
function Probe:unlink(subject)
  self.watches[subject].probe:unlink()
end

---@param subject bs.Subject
---@return number  the runs that its probe saw while run statistics were on
function Probe:timed_runs_of(subject)
  return self.watches[subject].probe:timed_runs()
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

---@param only? table<bs.Subject, boolean>
function Probe:attach_all(only)
  for subject in pairs(self.watches) do
    if not only or only[subject] then
      attach_again(self, subject)
    end
  end
end

---@param only? table<bs.Subject, boolean>
function Probe:detach_all(only)
  for subject, watch in pairs(self.watches) do
    if not only or only[subject] then
      detach(watch)
    end
  end
end

---@param subject bs.Subject
---@return boolean whole  false: a probe sees nothing from before it was attached
function Probe:watch(subject)
  local type_id = probe_target.find(subject.program, subject.func)
  local watch =
    { probe = self.prober:probe(self.payers ~= nil), type_id = type_id, time = wait.now(), runs = 0 }
  self.watches[subject] = watch
  self.cold:watch(subject)
  local _, failure = errors.try(function()
    adjust(self, watch, self.overhead:latest(), {})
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

---@return number due
function Probe:poll()
  return math.min(self.bursts and self.bursts:poll() or math.huge, self.cold:poll())
end

---@param idle bs.Subject[]
function Probe:release(idle)
  local attached = {}
  for subject, watch in pairs(self.watches) do
    if watch.attached then
      table.insert(attached, subject)
    end
  end
  idle = lists.filter(idle, function(subject)
    return self.watches[subject] and self.watches[subject].attached
  end)
  if not idle[1] then
    return
  end
  for _, subject in ipairs(self.abandoned:among(idle, attached)) do
    subject.ended = true
    self:forget(subject)
  end
end

function Probe:stop()
  for subject in pairs(self.watches) do
    self:forget(subject)
  end
  if self.overhead then
    self.overhead:close()
  end
  self.counters:stop()
end

function Probe:close()
  self:stop()
  self.counters:close()
  self.prober:close()
end

---@param event bs.Event
---@return string? reason
function Probe:cannot_count(event)
  return self.failures[event] and self.failures[event].message
end

---Raises `unsupported` where the kernel refuses probes.
---@param events bs.Event[]
---@param options bs.ProbeOptions
---@param payers? bs.Payers
---@return bs.ProbeMethod
function probe.open(events, options, payers)
  local meters, multiplexable = probe_meters.assign(events)
  local counted = meters.counted
  local self = setmetatable({
    options = options,
    payers = payers,
    events = events,
    meter_of = meters.meter_of,
    cpus_of = meters.cpus_of,
    failures = meters.failures,
    watches = {},
  }, Probe)
  local possible = cpus.possible()
  self.prober = core.open({
    cpu_count = possible[#possible] + 1,
    event_count = #counted,
    multiplexable = multiplexable,
    timed = self.cpus_of[probe_meters.CLOCK] ~= nil,
    by_verdict = options.by == "retval",
    with_histograms = options.hist,
    split = payers and core.splits[payers.split],
  }, payers and payers:target_set())
  self.counters =
    probe_events.new(errors.closing_on_failure(self.prober, self.prober.event_table, self.prober), counted)
  if options.duty and options.duty < 100 then
    self.bursts = probe_bursts.new(self, options.duty / 100)
  end
  return self
end

return probe
