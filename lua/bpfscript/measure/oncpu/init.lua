-- bs.oncpu: where CPU time, or an event, is spent in BPF programs, tasks, cgroups or CPUs.

local builder = require "bpfscript.profile.builder"
local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local events = require "bpfscript.events"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local rate = require "bpfscript.measure.sampling.rate"
local recorder = require "bpfscript.measure.sampling.sampler"
local session = require "bpfscript.session"
local targets = require "bpfscript.session.targets"
local wait = require "bpfscript.system.wait"
local wall_clock = require("bpfscript.core.wait").wall_clock

local oncpu = {}

---@class bs.OncpuOptions
---@field program? bs.Selector
---@field pid? integer|integer[]
---@field tid? integer|integer[]
---@field child? bs.Child
---@field cgroup? string|string[]
---@field cpus? string|integer|integer[]
---@field inherit? boolean  false leaves out child processes
---@field cumulative? boolean  false forgets each interval once it is given
---@field event? string
---@field frequency? integer  samples a second on a busy CPU
---@field period? integer  or a sample for so many events; 1 counts a software event or a tracepoint exactly
---@field memory? integer  the most bytes that stacks may take
---@field symfs? string
---@field keep_code? boolean  the result has the programs' code, so it can be annotated after they are unloaded

local OPTIONS = session.schema {
  inherit = "boolean",
  cumulative = "boolean",
  event = "string",
  frequency = "integer",
  period = "integer",
  memory = "integer",
  symfs = "string",
  keep_code = "boolean",
}

local LEAST_MEMORY = 2 ^ 20
-- The lines of more programs than this are read at their first samples, rather than beforehand.
local MOST_LEARNED = 64

---@class bs.SampledSpan
---@field start? number  in seconds since 1970
---@field seconds number  for which sampling was on
---@field health? core.SamplerHealth  at its start

---@class bs.OncpuCollector: bs.Collector
---@field recorder bs.Recorder
---@field targets bs.Targets
---@field selection? bs.Selection
---@field witness? bs.Witness
---@field cumulative boolean
---@field whole bs.SampledSpan
---@field recent bs.SampledSpan  since the last interval
---@field timed_until? number  while it runs
local Collector = {}
Collector.__index = Collector

---@param self bs.OncpuCollector
local function follow_programs(self)
  local added = self.selection:refresh()
  for _, member in ipairs(added) do
    if #added <= MOST_LEARNED then
      self.recorder.handle:learn(member.program.id)
    end
    if self.timed_until then
      self.witness:watch(member)
    end
  end
  self.witness:collect()
end

---@param self bs.OncpuCollector
local function catch_up(self)
  if self.timed_until then
    local now = wait.now()
    self.whole.seconds = self.whole.seconds + now - self.timed_until
    self.recent.seconds, self.timed_until = self.recent.seconds + now - self.timed_until, now
    self.recorder:drain()
    if self.selection then
      follow_programs(self)
    end
  end
end

function Collector:start()
  if self.selection then
    self.recorder:drain()
    follow_programs(self)
  end
  local child = self.targets.child
  self.recorder.handle:enable(true, child and child.held and child.pid or nil)
  for _, member in ipairs(self.selection and self.selection:list() or {}) do
    self.witness:watch(member)
  end
  self.timed_until = wait.now()
  self.whole.start, self.recent.start = self.whole.start or wall_clock(), self.recent.start or wall_clock()
end

function Collector:stop()
  self.recorder.handle:enable(false)
  local ok, failure = pcall(catch_up, self)
  self.timed_until = nil
  if self.witness then
    self.witness:stop()
  end
  return ok or error(failure, 0)
end

function Collector:tend()
  local own, due = self.recorder:tend()
  local descriptors, targets_due = self.targets:tend()
  if self.selection and wait.now() >= self.selection.due then
    follow_programs(self)
  end
  return lists.extend(descriptors, own), math.min(due, targets_due)
end

function Collector:finished()
  return self.targets:finished()
end

---@param self bs.OncpuCollector
---@param interval boolean
---@return bs.Sample[] samples
---@return number unnamed  the samples whose stacks found no room
local function take_samples(self, interval)
  local rows, unnamed = self.recorder.handle:rows(interval), 0
  local samples = lists.map(rows, function(row)
    unnamed = unnamed + (row.stack[1] and row.stack[1].name == "[lost]" and row.count or 0)
    local stack = not self.selection and row.stack or self.selection:claim(row.stack)
    row.state, row.stack = "running", stack or row.stack
    row.estimated = self.recorder.is_estimate or nil
    return stack and row
  end)
  return samples, unnamed
end

---@param samples bs.Sample[]
---@return string?
local function namespace_note(samples)
  local outside = lists.filter(samples, function(sample)
    return not sample.tid and (sample.stack[1] or {}).name ~= "[lost]"
  end)
  return outside[1]
      and not require("bpfscript.system.namespaces").sees_all_tasks()
      and "threads outside this PID namespace have no id, name or user stack here, and are under [none]"
    or nil
end

---@param self bs.OncpuCollector
---@param samples bs.Sample[]
---@param health core.SamplerHealth
---@param interval boolean
---@return string[]
local function notes_on(self, samples, health, interval)
  local notes = self.recorder:notes(health)
  if self.selection then
    local function statistics(member)
      return self.witness:read(member, interval or not self.cumulative)
    end
    local doubts = require "bpfscript.measure.sampling.blind_spots"
    local is_exact = not (self.recorder.is_clock or self.recorder.is_estimate)
    lists.extend(
      notes,
      doubts.notes(samples, self.selection:list(), statistics, self.recorder.pace, is_exact)
    )
  elseif health.hidden then
    notes[#notes + 1] = "the kernel hides its symbols, so its frames are [kernel]; "
      .. "names take CAP_SYSLOG, and kernel.kptr_restrict below 2"
  end
  notes[#notes + 1] = not self.selection and self.targets.kind ~= "tasks" and namespace_note(samples) or nil
  return notes
end

---@param self bs.OncpuCollector
---@param span bs.SampledSpan
---@return bs.Profile
local function result(self, span)
  local interval, health = span == self.recent, self.recorder.handle:health()
  for _, key in
    ipairs(span.health and { "samples", "lost", "throttles", "paused", "timed", "mappings" } or {})
  do
    health[key] = health[key] - span.health[key]
  end
  local samples, unnamed = take_samples(self, interval)
  local sums = builder.new()
  for _, sample in ipairs(samples) do
    sums:add(sample)
  end
  -- Where threads are sampled, what the rings lost is under [lost] too.
  local lost = { samples = health.lost, memory = self.selection and unnamed or unnamed - health.lost }
  for cause, count in pairs(lost) do
    lost[cause] = count > 0 and count or nil
  end
  local profile = sums:finish {
    unit = self.recorder.is_clock and model.NANOSECONDS or "events",
    event = self.recorder.event,
    method = "sample",
    lost = lost,
    notes = notes_on(self, samples, health, interval),
    host = builder.host(),
    window = { start = span.start, length = math.floor(span.seconds * 1e9) },
  }
  for id, member in pairs(self.selection and self.selection.members or {}) do
    profile.code = profile.code or member.code and {}
    if member.code then
      profile.code[id] = member.code
    end
  end
  return profile
end

function Collector:read()
  catch_up(self)
  return result(self, self.whole)
end

function Collector:interval()
  catch_up(self)
  local profile = result(self, self.recent)
  self.recent =
    { start = self.timed_until and wall_clock(), seconds = 0, health = self.recorder.handle:health() }
  if self.witness then
    self.witness:begin_interval()
  end
  if not self.cumulative then
    self.recorder.handle:renew()
    self.whole = lists.copy(self.recent)
  end
  return profile
end

function Collector:close()
  if self.witness then
    self.witness:stop()
  end
  self.recorder.handle:close()
  self.targets:close()
end

---@param name string
---@return bs.Event[]
local function parse_event(name)
  local list = events.parse(name)
  if events.count(name) ~= 1 or list[#list].item ~= 1 or list[2] and not list[1].merged_name then
    errors.raise(
      "bad_data",
      ("'%s' names several events, and only one can be sampled at a time"):format(name)
    )
  end
  return list[1].run_time and events.parse "cpu-clock" or list
end

---@param name string
---@param options bs.OncpuOptions
---@param where bs.Targets
---@return bs.Recorder
local function record_event(name, options, where)
  local list = parse_event(name)
  local chosen = rate.choose(name, list[1], options)
  return recorder.open(list, where, {
    frequency = chosen.frequency,
    period = chosen.period,
    threads = not options.program,
    inherit = options.inherit,
    memory = options.memory,
    symfs = options.symfs,
  })
end

---Programs are sampled on cycles where that works, since on x86 it sees code that runs with interrupts off.
---Threads are sampled on the timer, whose nanoseconds add up with those of waits.
---@param options bs.OncpuOptions
---@param where bs.Targets
---@return bs.Recorder
local function open_recorder(options, where)
  if options.event or not options.program then
    return record_event(options.event or "cpu-clock", options, where)
  end
  local opened, failure = errors.try(record_event, "cycles", options, where)
  if errors.is(failure, "unsupported") then
    return record_event("cpu-clock", options, where)
  end
  return opened or error(failure)
end

---@param options? bs.OncpuOptions
---@return bs.Session
function oncpu.open(options)
  options = check.options(options, OPTIONS, "bs.oncpu")
  if (options.frequency or 1) < 1 then
    errors.misuse "frequency: expected at least 1"
  elseif (options.period or 1) < 1 then
    errors.misuse "period: expected at least 1"
  elseif options.period and options.frequency then
    errors.misuse "period cannot be combined with frequency"
  elseif (options.memory or LEAST_MEMORY) < LEAST_MEMORY then
    errors.misuse("memory: expected at least %d bytes", LEAST_MEMORY)
  end
  local selection = options.program
    and require("bpfscript.measure.sampling.sampled_programs").open(options.program, options.keep_code)
  if selection then
    selection:require_matches()
  end
  local where = targets.open(options)
  local title = selection and selection:describe() or where.title
  return session.open("on-CPU samples of " .. title, options.child, function()
    local opened = errors.closing_on_failure(where, open_recorder, options, where)
    return setmetatable({
      recorder = opened,
      cumulative = options.cumulative ~= false,
      targets = where,
      selection = selection,
      witness = selection and require("bpfscript.measure.oncpu.cross_check").open(),
      whole = { seconds = 0 },
      recent = { seconds = 0 },
    }, Collector)
  end)
end

return oncpu
