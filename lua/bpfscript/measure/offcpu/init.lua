-- bs.offcpu: a session whose profile holds all the wall time of its threads.

local builder = require "bpfscript.profile.builder"
local core = require "bpfscript.core.offcpu"
local cpus = require "bpfscript.system.cpus"
local errors = require "bpfscript.util.errors"
local frequency = require "bpfscript.measure.sampling.frequency"
local hotplug = require "bpfscript.system.hotplug"
local lists = require "bpfscript.util.lists"
local loss_causes = require "bpfscript.measure.offcpu.loss_causes"
local model = require "bpfscript.profile.model"
local namespaces = require "bpfscript.system.namespaces"
local offcpu_options = require "bpfscript.measure.offcpu.offcpu_options"
local running_time = require "bpfscript.measure.offcpu.running_time"
local session = require "bpfscript.session"
local sums = require "bpfscript.util.sums"
local targets = require "bpfscript.session.targets"
local wait = require "bpfscript.system.wait"

local offcpu = {}

local MEASURES_TIME = lists.set { "cpu-clock", "task-clock", "cycles", "ref-cycles" }

---The recorder's table holds the stacks, since a wait that spans two reads is still one wait.
---@class bs.OffCpuTotals
---@field length number  by the recorder's clock, so that each thread's time adds up to it
---@field lost table<string, number>
---@field new_cpus table<integer, boolean>

---Moments are the recorder's nanoseconds.
---@class bs.OffCpuCollector: bs.Collector
---@field recorder core.OffCpu
---@field targets bs.Targets
---@field event? bs.Event
---@field cumulative boolean
---@field descriptors integer[]
---@field frequency_note? string
---@field new_cpus fun(): table<integer, boolean>
---@field timed_until? number  while it runs, the moment up to which the session or `length` has its time
---@field length number  the time that `collect` has not returned yet
---@field lost table<string, number>  as of the latest `collect`
---@field conditions table<string, boolean>  likewise
---@field first_moment? number  of the totals
---@field interval_moment? number  at which the current interval began
---@field latest_moment number  up to which the recorder's table reaches
local Collector = {}
Collector.__index = Collector

function Collector:start()
  local child = self.targets.child
  local held_pid = 0
  if child and child.held then
    held_pid = child.pid
  end
  self.timed_until = self.recorder:start(held_pid)
  self.first_moment = self.first_moment or self.timed_until
  self.interval_moment = self.interval_moment or self.timed_until
end

function Collector:stop()
  local timed_until = self.timed_until
  self.timed_until = nil
  self.recorder:stop()
  self.length = self.length + self.recorder:snapshot() - timed_until
end

function Collector:poll()
  local delay = self.recorder:poll()
  local descriptors, due = self.targets:poll()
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
    row.state = model.STATES[row.state + 1]
    row.count = math.floor(row.count + 0.5)
    if row.state == "running" then
      on_cpu[#on_cpu + 1] = row
    else
      profile:add(row)
    end
  end
  running_time.add(profile, on_cpu, samples)
end

---@return bs.OffCpuTotals
function Collector:collect()
  self.latest_moment = self.recorder:snapshot()
  local length = self.length
  if self.timed_until then
    length = length + self.latest_moment - self.timed_until
    self.timed_until = self.latest_moment
  end
  local lost, conditions = self.recorder:losses()
  local added = { length = length, lost = sums.increase(lost, self.lost), new_cpus = self.new_cpus() }
  self.length = 0
  self.lost, self.conditions = lost, conditions
  return added
end

---@param totals bs.OffCpuTotals
---@param is_interval boolean
---@return bs.Profile
function Collector:result(totals, _, is_interval)
  local epoch = wait.wall_clock() - self.recorder:now() / 1e9
  local began = self.first_moment
  local since
  if is_interval then
    began = self.interval_moment
    since = began or self.latest_moment
  end
  local profile = builder.new()
  local rows, samples, waits = self.recorder:results(since)
  add_rows(profile, rows, samples)
  for _, long in ipairs(waits) do
    long.state = model.STATES[long.state + 1]
    long.time = epoch + long.time / 1e9
    profile:add_wait(long)
  end

  local record = loss_causes.describe(totals.lost, self.conditions)
  if self.event and not MEASURES_TIME[self.event.generic] then
    record:note(("running time is split among stacks by %s, not by time"):format(self.event.name))
  end
  record:note(self.frequency_note)
  -- Time is kept by thread, so a new CPU costs only samples and symbols.
  record:warn(hotplug.warning(totals.new_cpus))
  local about = record:write_to {
    method = "off-cpu",
    event = self.event and (self.event.merged_name or self.event.name),
    host = builder.host(),
    window = { start = began and epoch + began / 1e9, length = totals.length },
  }
  if is_interval then
    self.interval_moment = self.timed_until
    if not self.cumulative then
      self.recorder:reset()
      self.first_moment = self.timed_until
    end
  end
  return profile:finish(about)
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
  local events = offcpu_options.events(own)
  self.event = events[1]
  self.cumulative = own.cumulative ~= false
  self.new_cpus = hotplug.watch(self.targets)
  local granted
  granted, self.frequency_note = frequency.grant(self.event and own.frequency or 0)
  self.recorder = core.open(offcpu_options.for_recorder(own, self.targets, granted))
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
  local own = offcpu_options.check(given)
  namespaces.check_proc()
  local collector = setmetatable({
    targets = targets.open(own),
    length = 0,
    lost = {},
  }, Collector)
  local title = "wall time of " .. collector.targets.title
  return errors.closing_on_failure(collector, session.open, title, own, function()
    return collector:open(own)
  end)
end

return offcpu
