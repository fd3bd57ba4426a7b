-- bs.offcpu: a session whose profile holds all the wall time of its threads.

local clock_fallback = require "bpfscript.measure.sampling.clock_fallback"
local cpus = require "bpfscript.system.cpus"
local errors = require "bpfscript.util.errors"
local frequency = require "bpfscript.measure.sampling.frequency"
local hotplug = require "bpfscript.system.hotplug"
local kept_timeline = require "bpfscript.measure.offcpu.kept_timeline"
local lists = require "bpfscript.util.lists"
local loss_causes = require "bpfscript.measure.sampling.loss_causes"
local losses = require "bpfscript.util.losses"
local namespaces = require "bpfscript.system.namespaces"
local offcpu_options = require "bpfscript.measure.offcpu.offcpu_options"
local recorder = require "bpfscript.measure.sampling.recorder"
local session = require "bpfscript.session"
local targets = require "bpfscript.session.targets"

local offcpu = {}

local MEASURES_TIME = lists.set { "cpu-clock", "task-clock", "cycles", "ref-cycles" }

local ANY_THREAD = -1

---The recorder holds the stacks and the counts, since a wait that spans two reads is still one wait.
---@class bs.OffCpuTotals
---@field new_cpus table<integer, boolean>
---@field point_losses? bs.PointLosses

---@class bs.OffCpuCollector: bs.Collector
---@field recorder core.Recorder
---@field targets bs.Targets
---@field event? bs.Event
---@field frequency_note? string
---@field fallback_note? string
---@field spans? bs.SpanProbes
---@field origin? bs.TimelineOrigin
---@field new_cpus fun(): table<integer, boolean>
local Collector = { stays_in_parent = true }
Collector.__index = Collector

function Collector:start()
  recorder.start(self.recorder, self.targets)
  if self.spans then
    self.spans:start(self.recorder)
  end
end

function Collector:stop()
  if self.spans then
    return self.spans:stop(self.recorder)
  end
  self.recorder:stop()
end

function Collector:poll()
  local descriptors, due = self.targets:poll()
  return descriptors, self.spans and math.min(due, self.spans.probes:poll()) or due
end

function Collector:finished()
  return self.targets:finished()
end

---@return bs.OffCpuTotals
function Collector:collect()
  return { new_cpus = self.new_cpus(), point_losses = self.spans and self.spans.probes:take_losses() }
end

---@param totals bs.OffCpuTotals
---@param request bs.ResultRequest
---@return bs.Profile
function Collector:result(totals, _, request)
  local result = self.recorder:read(request)
  local record = losses.new()
  loss_causes.of_recording(result, { is_time = true }, record)
  loss_causes.of_samples(result.counts, "lower the frequency", record, true)
  record:warn(loss_causes.unread_samples(result.counts, "the others divide the running time"))
  if result.is_kernel_hidden then
    record:note "kernel frames have no names, because the kernel hides its addresses (kptr_restrict)"
  end
  if self.event and not MEASURES_TIME[self.event.generic] then
    record:note(("running time is split among stacks by %s, not by time"):format(self.event.name))
  end
  record:note(self.fallback_note)
  record:note(self.frequency_note)
  -- Time is kept by thread, so a new CPU costs only samples and symbols.
  record:warn(hotplug.warning(totals.new_cpus))
  local event = self.event and (self.event.merged_name or self.event.name)
  local about = { method = "off-cpu", event = event, extras = {} }
  if self.spans then
    self.spans:add_result(result, assert(totals.point_losses), record, about)
  end
  if result.timeline then
    kept_timeline.count_losses(result, record)
    about.extras.timeline = kept_timeline.records(result.timeline, assert(self.origin), recorder.epoch())
  end
  return recorder.profile(result, record:write_to(about))
end

function Collector:close()
  if self.spans then
    self.spans:close()
  end
  if self.recorder then
    self.recorder:close()
  end
  self.targets:close()
end

---@param self bs.OffCpuCollector
---@param name string
---@return bs.Event?  nil for "dummy"
local function sample_running_time(self, name)
  local events = offcpu_options.events(name)
  for _, event in ipairs(events) do
    for _, cpu in ipairs(cpus.within(hotplug.cpus(self.targets), event.cpus)) do
      self.recorder:sample(event, { tid = ANY_THREAD, cpu = cpu })
    end
  end
  return events[1]
end

---@param own bs.OffCpuOptions
---@return bs.OffCpuCollector self
function Collector:open(own)
  local is_sampled = offcpu_options.events(own.event)[1] ~= nil
  self.new_cpus = hotplug.watch(self.targets)
  self.origin = own.timeline and kept_timeline.origin(self.targets, own.child) or nil
  local granted
  granted, self.frequency_note = frequency.grant(is_sampled and own.frequency or 0)
  local settings = offcpu_options.for_recorder(own, self.targets, granted)
  self.spans = own.span and require("bpfscript.measure.offcpu.span_probes").new(own, self.targets, settings)
  self.recorder = recorder.open(own, settings)
  if self.spans then
    self.spans:load(self.recorder)
  end
  for _, pid in ipairs(recorder.followed(self.targets)) do
    self.recorder:follow(pid)
  end
  self.event, self.fallback_note = clock_fallback.sample(own.event, own.fallback, function(name)
    return sample_running_time(self, name)
  end)
  return self
end

---@param given? bs.OffCpuOptions
---@return bs.Session
function offcpu.open(given)
  local own = offcpu_options.check(given)
  namespaces.check_proc()
  local collector = setmetatable({ targets = targets.open(own) }, Collector)
  local title = "wall time of " .. collector.targets.title
  return errors.closing_on_failure(collector, session.open, title, own, function()
    return collector:open(own)
  end)
end

return offcpu
