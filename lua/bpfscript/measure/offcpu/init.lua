-- bs.offcpu: a session whose profile holds all the wall time of its threads.

local builder = require "bpfscript.profile.builder"
local core = require "bpfscript.core.offcpu"
local cpus = require "bpfscript.system.cpus"
local errors = require "bpfscript.util.errors"
local frequency = require "bpfscript.measure.sampling.frequency"
local hotplug = require "bpfscript.system.hotplug"
local lists = require "bpfscript.util.lists"
local losses = require "bpfscript.measure.offcpu.loss_causes"
local model = require "bpfscript.profile.model"
local namespaces = require "bpfscript.system.namespaces"
local options = require "bpfscript.measure.offcpu.offcpu_options"
local running = require "bpfscript.measure.offcpu.running_time"
local session = require "bpfscript.session"
local targets = require "bpfscript.session.targets"
local wait = require "bpfscript.system.wait"
local wall_clock = require("bpfscript.core.wait").wall_clock

local offcpu = {}

local MEASURES_TIME = lists.set { "cpu-clock", "task-clock", "cycles", "ref-cycles" }

---The point from which a result counts. Moments are the recorder's nanoseconds.
---@class bs.OffCpuMark
---@field moment? number  nil until the first start after it
---@field length number  of all windows up to it
---@field lost table<string, number>

---@class bs.OffCpuCollector: bs.Collector
---@field recorder core.OffCpu
---@field targets bs.Targets
---@field event? bs.Event
---@field cumulative boolean
---@field descriptors integer[]
---@field frequency_note? string
---@field hotplug_note fun(): string?
---@field opened_at? number  the moment at which the open window began
---@field closed_length number  of the windows before it
---@field origin bs.OffCpuMark  of `read`
---@field last_interval bs.OffCpuMark
local Collector = {}
Collector.__index = Collector

function Collector:start()
  local child = self.targets.child
  self.opened_at = self.recorder:start(child and child.held and child.pid or 0)
  self.origin.moment = self.origin.moment or self.opened_at
  self.last_interval.moment = self.last_interval.moment or self.opened_at
end

function Collector:stop()
  local opened_at = self.opened_at
  self.opened_at = nil
  self.recorder:stop()
  self.closed_length = self.closed_length + self.recorder:cut() - opened_at
end

function Collector:tend()
  local delay = self.recorder:tend()
  local descriptors, due = self.targets:tend()
  return lists.extend(descriptors, self.descriptors), math.min(due, wait.now() + delay / 1e9)
end

function Collector:finished()
  return self.targets:finished()
end

---@param profile bs.ProfileBuilder
---@param rows table[]
---@param samples table[]
local function add_rows(profile, rows, samples)
  local on_cpu = {}
  for _, row in ipairs(rows) do
    row.state, row.count = model.STATES[row.state + 1], math.floor(row.count + 0.5)
    if row.state == "running" then
      on_cpu[#on_cpu + 1] = row
    else
      profile:add(row)
    end
  end
  running.add(profile, on_cpu, samples)
end

---@param from bs.OffCpuMark
---@param interval boolean
---@return bs.Profile
---@return bs.OffCpuMark  where it ends
function Collector:since(from, interval)
  local cut = self.recorder:cut()
  local epoch = wall_clock() - self.recorder:now() / 1e9
  local counts, conditions = self.recorder:losses()
  local length = self.closed_length + cut - (self.opened_at or cut)

  local profile = builder.new()
  local rows, samples, waits = self.recorder:findings(interval and (from.moment or cut) or nil)
  add_rows(profile, rows, samples)
  for _, long in ipairs(waits) do
    long.state, long.time = model.STATES[long.state + 1], epoch + long.time / 1e9
    profile:add_wait(long)
  end

  local lost, notes = losses.describe(counts, from.lost, conditions)
  if self.event and not MEASURES_TIME[self.event.generic] then
    notes[#notes + 1] = ("running time is split among stacks by %s, not by time"):format(self.event.name)
  end
  notes[#notes + 1] = self.frequency_note
  notes[#notes + 1] = self.hotplug_note()
  local about = {
    method = "off-cpu",
    event = self.event and (self.event.merged_name or self.event.name),
    host = builder.host(),
    window = { start = from.moment and epoch + from.moment / 1e9, length = length - from.length },
    lost = lost,
    notes = notes,
  }
  return profile:finish(about), { moment = self.opened_at and cut, length = length, lost = counts }
end

function Collector:read()
  return (self:since(self.origin, false))
end

function Collector:interval()
  local profile, mark = self:since(self.last_interval, true)
  self.last_interval = mark
  if not self.cumulative then
    self.recorder:renew()
    self.origin = mark
  end
  return profile
end

function Collector:close()
  if self.recorder then
    self.recorder:close()
  end
  self.targets:close()
end

---@param own bs.OffCpuOptions
---@return bs.OffCpuCollector self
function Collector:open(own)
  local events = options.events(own)
  self.event, self.cumulative = events[1], own.cumulative ~= false
  self.hotplug_note = hotplug.watch(self.targets)
  local granted
  granted, self.frequency_note = frequency.grant(self.event and own.frequency or 0)
  self.recorder = core.open(options.for_recorder(own, self.targets, granted))
  self.descriptors = self.recorder:descriptors()
  for _, event in ipairs(events) do
    for _, cpu in ipairs(cpus.within(hotplug.cpus(self.targets), event.cpus)) do
      self.recorder:sample(event, cpu)
    end
  end
  return self
end

---@param given? bs.OffCpuOptions
---@return bs.Session
function offcpu.open(given)
  local own = options.check(given)
  namespaces.check_proc()
  local collector = setmetatable({
    targets = targets.open(own),
    closed_length = 0,
    origin = { length = 0, lost = {} },
    last_interval = { length = 0, lost = {} },
  }, Collector)
  local title = "wall time of " .. collector.targets.title
  return errors.closing_on_failure(collector, session.open, title, own.child, function()
    return collector:open(own)
  end)
end

return offcpu
