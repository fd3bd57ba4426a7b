-- bs.counters on probe points: counts the calls of functions, and what they cost, by keys.

local check = require "bpfscript.util.check"
local core = require "bpfscript.core.point_probes"
local errors = require "bpfscript.util.errors"
local events = require "bpfscript.events"
local expressions = require "bpfscript.events.expressions"
local lists = require "bpfscript.util.lists"
local point_probes = require "bpfscript.measure.points.point_probes"
local point_rows = require "bpfscript.measure.points.point_rows"
local point_subjects = require "bpfscript.measure.points.point_subjects"
local session = require "bpfscript.session"
local sums = require "bpfscript.util.sums"
local targets = require "bpfscript.session.targets"

local point_counters = {}

---@class bs.PointCounterOptions: bs.PointOptions
---@field events? string|string[]
---@field by? string|string[]
---@field value? string
---@field hist? boolean
---@field forget? boolean  a key leaves the totals when an interval lacks it

local OPTIONS = point_probes.schema {
  events = "string|table",
  by = "string|table",
  value = "string",
  hist = "boolean",
  forget = "boolean",
  -- Probes read counters of their own, so these two are taken and change nothing.
  shared = "boolean|table",
  attr_map = "string",
}

local CLOCK = 0
local MAX_KEYS = 4

---@class bs.PointCollector: bs.Collector
---@field options bs.PointCounterOptions
---@field targets bs.Targets
---@field points bs.ResolvedPoint[]
---@field events bs.Event[]
---@field meter_of table<bs.Event, integer>
---@field failures table<bs.Event, bs.Error>
---@field probes bs.PointProbes
---@field subjects bs.PointSubjects
---@field is_valued table<bs.ResolvedPoint, boolean>  the points that have a row for `value`
---@field package times table  of the counters, since the last `collect`
---@field package recent table<bs.PointSubject, boolean>  with `forget`, those of the current interval
---@field package is_running? boolean
local Collector = { stays_in_parent = true }
Collector.__index = Collector

---@param self bs.PointCollector
local function read_times(self)
  for meter, by_cpu in pairs(self.probes.counters:take_alive()) do
    for _, times in pairs(by_cpu) do
      sums.add(self.times, { [meter] = times or { was_dead = true } })
    end
  end
end

function Collector:start()
  self.probes:start()
  self.is_running = true
end

function Collector:stop()
  self.is_running = false
  self.probes:deactivate()
  errors.finally(function()
    read_times(self)
  end, function()
    self.probes:detach()
  end)
end

function Collector:poll()
  local descriptors, due = self.targets:poll()
  return descriptors, math.min(due, self.probes:poll())
end

function Collector:finished()
  return self.targets:finished()
end

---@class bs.PointSubjectTotals: core.PointSums
---@field buckets? table<integer, table<integer, number>>  by meter, then bucket

---@class bs.PointTotals
---@field subjects table<bs.PointSubject, bs.PointSubjectTotals>
---@field times table<integer, { enabled: number?, running: number?, was_dead: boolean? }>  by meter, over all CPUs
---@field losses bs.PointLosses

---@return bs.PointTotals
function Collector:collect()
  if self.is_running then
    read_times(self)
  end
  -- A bucket is filled after its cell, so with the buckets read first, each has a subject.
  local buckets = self.options.hist and self.probes.handle:take_buckets() or {}
  local by_subject = {}
  for _, cell in ipairs(self.probes.handle:take_cells()) do
    local subjects = self.subjects:of(cell)
    for _, subject in ipairs(subjects) do
      local is_sole_owner = not (by_subject[subject] or subjects[2])
      by_subject[subject] = is_sole_owner and cell.sums or sums.add(by_subject[subject] or {}, cell.sums)
    end
  end
  for _, bucket in ipairs(buckets) do
    for _, subject in ipairs(self.subjects:of(bucket)) do
      local more = { buckets = { [bucket.meter] = { [bucket.bucket] = bucket.runs } } }
      by_subject[subject] = sums.add(by_subject[subject] or sums.add({}, point_rows.NO_RUNS), more)
    end
  end
  self.subjects:hold(by_subject)
  for subject in pairs(self.options.forget and by_subject or {}) do
    self.recent[subject] = true
  end
  local news = { subjects = by_subject, times = self.times, losses = self.probes:take_losses() }
  self.times = {}
  return news
end

---@param totals bs.PointTotals
function Collector:trim(totals)
  for subject in pairs(self.options.forget and totals.subjects or {}) do
    if (subject.key or subject.tid) and not self.recent[subject] then
      totals.subjects[subject] = nil
    end
  end
end

---@param totals bs.PointTotals
---@param window bs.Window
---@param request bs.ResultRequest
---@return bs.Counts
function Collector:result(totals, window, request)
  if request.ends_interval then
    self.recent = {}
  end
  return point_rows.result(self, totals, window)
end

function Collector:close()
  if self.probes then
    self.probes:close()
  end
  self.targets:close()
end

---@param self bs.PointCollector
---@return bs.Event[]  those that need a meter of their own
local function choose_events(self)
  local named = self.options.events
  self.events = events.parse(named or "run-time")
  if not self.events[1] then
    errors.misuse "events: the list is empty"
  end
  local has_calls = lists.filter(self.points, function(point)
    return point.ends[1]
  end)[1]
  if named and not has_calls then
    local point = self.points[1]
    local what = point.why_unfinished and ("has no end (%s)"):format(point.why_unfinished) or "is a moment"
    local message = ("%s %s, so there is nothing to count events in"):format(point.name, what)
    errors.raise("usage", message, "A..B counts from one point to another")
  end
  local counted = {}
  for _, event in ipairs(self.events) do
    if event.run_time then
      self.meter_of[event] = CLOCK
    else
      self.failures[event] = require("bpfscript.measure.programs.probe_meters").try_event(event)
      if not self.failures[event] then
        table.insert(counted, event)
        self.meter_of[event] = #counted
      end
    end
  end
  if #counted > core.max_events then
    errors.raise("limit", ("probe points count at most %d events beside run-time"):format(core.max_events))
  end
  return counted
end

---@param by string|string[]|nil
---@return string[]
local function keys_of(by)
  local keys = {}
  for _, item in ipairs(lists.of(by or {})) do
    lists.extend(keys, expressions.split(check.type(item, "string", "by")))
  end
  if #keys > MAX_KEYS then
    errors.raise("limit", ("by: there can be at most %d keys, and these are %d"):format(MAX_KEYS, #keys))
  end
  return keys
end

---@param point bs.ResolvedPoint
---@param steps bs.Steps
---@param index? integer  of a step
---@return boolean  false if the step uses an end or a return value, and the point has none
local function has_what_it_needs(point, steps, index)
  local step = steps.steps[index]
  if not (step and step.at_end) then
    return true
  elseif not point.ends[1] then
    return false
  elseif step.op == "argument" and steps.arguments[step.constant].name == "retval" then
    return point.ends[1].arguments.retval ~= nil
  end
  return has_what_it_needs(point, steps, step.a) and has_what_it_needs(point, steps, step.b)
end

---@param self bs.PointCollector
local function open_probes(self)
  local options, keys = self.options, keys_of(self.options.by)
  local place = #keys == 1 and (keys[1] == "cpu" or keys[1] == "thread") and keys[1] or nil
  local outputs = lists.map(place == "thread" and { "tid", "pid", "comm" } or keys, function(key)
    return { what = "by", text = key }
  end)
  outputs[#outputs + 1] = options.value and { what = "value", text = options.value, numeric = true }

  self.points = point_probes.resolve(options, self.targets, { untyped = not (outputs[1] or options.where) })
  local steps = point_probes.compile(options, self.points, outputs)
  local key_steps = lists.copy(steps.outputs)
  local value = options.value and table.remove(key_steps)
  self.is_valued = lists.set(lists.filter(value and self.points or {}, function(point)
    return has_what_it_needs(point, steps, value)
  end))
  local all_keys = lists.copy(key_steps)
  if self.targets.cgroups[1] then
    table.insert(steps.steps, { op = "target_cgroup", type = "unsigned", at_end = false })
    table.insert(all_keys, #steps.steps)
  end
  self.probes = point_probes.open {
    options = options,
    targets = self.targets,
    points = self.points,
    steps = steps,
    events = choose_events(self),
    settings = { keys = all_keys, value = value, has_histograms = options.hist },
  }
  self.subjects = point_subjects.new {
    point_count = #self.points,
    keys = key_steps,
    place = place,
    cgroups = self.targets.cgroups,
    values = self.probes.values,
  }
end

---@param options bs.PointCounterOptions
---@return bs.Session
function point_counters.open(options)
  options = check.options(options, OPTIONS, "bs.counters")
  local measured = targets.open(options)
  local names = lists.map(lists.of(options.at), tostring)
  local title = ("counters at %s on %s"):format(lists.some_of(names), measured.title)
  return session.open(require("bpfscript.util.text").printable(title), options, function()
    local self =
      { options = options, targets = measured, meter_of = {}, failures = {}, times = {}, recent = {} }
    setmetatable(self, Collector)
    errors.closing_on_failure(self, open_probes, self)
    return self
  end)
end

return point_counters
