-- bs.oncpu: where CPU time, or an event, is spent in BPF programs, tasks, cgroups or CPUs.

local builder = require "bpfscript.profile.builder"
local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local events = require "bpfscript.events"
local lists = require "bpfscript.util.lists"
local losses = require "bpfscript.util.losses"
local model = require "bpfscript.profile.model"
local rate = require "bpfscript.measure.sampling.rate"
local sampler = require "bpfscript.measure.sampling.sampler"
local session = require "bpfscript.session"
local targets = require "bpfscript.session.targets"
local wait = require "bpfscript.system.wait"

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

---The sampler's table holds the stacks, so that `memory` bounds them.
---@class bs.OncpuTotals
---@field health bs.SamplerHealth
---@field statistics? table<bs.SampledProgram, { runs: number, nanoseconds: number }>

---@class bs.OncpuCollector: bs.Collector
---@field sampler bs.Sampler
---@field targets bs.Targets
---@field programs? bs.SampledPrograms
---@field cross_check? bs.CrossCheck
---@field cumulative boolean
---@field running? boolean
local Collector = {}
Collector.__index = Collector

---@param self bs.OncpuCollector
local function follow_programs(self)
  local started = wait.now()
  self.programs.follower:look(true)
  local added = self.programs:refresh(started)
  for _, sampled in ipairs(added) do
    if #added <= MOST_LEARNED then
      self.sampler.handle:learn(sampled.program.id)
    end
    if self.running then
      self.cross_check:watch(sampled)
    end
  end
  self.cross_check:collect()
end

---@param self bs.OncpuCollector
local function catch_up(self)
  self.sampler:drain()
  if self.programs then
    follow_programs(self)
  end
end

function Collector:start()
  if self.programs then
    catch_up(self)
  end
  local child = self.targets.child
  if child and child.held then
    self.sampler.handle:enable(true, child.pid)
  else
    self.sampler.handle:enable(true)
  end
  if self.programs then
    for _, sampled in ipairs(self.programs:list()) do
      self.cross_check:watch(sampled)
    end
  end
  self.running = true
end

function Collector:stop()
  self.sampler.handle:enable(false)
  local ok, failure = pcall(catch_up, self)
  self.running = false
  if self.cross_check then
    self.cross_check:stop()
  end
  if not ok then
    error(failure, 0)
  end
end

function Collector:poll()
  local own, due = self.sampler:poll()
  local descriptors, targets_due = self.targets:poll()
  if self.programs and wait.now() >= self.programs.due then
    follow_programs(self)
  end
  return lists.extend(descriptors, own), math.min(due, targets_due)
end

function Collector:finished()
  return self.targets:finished()
end

---@return bs.OncpuTotals
function Collector:collect()
  if self.running then
    catch_up(self)
  end
  return { health = self.sampler:take_health(), statistics = self.cross_check and self.cross_check:take() }
end

---@param self bs.OncpuCollector
---@param is_interval boolean
---@return bs.Sample[] samples
---@return number without_stack  the samples whose stacks found no room
local function samples_of(self, is_interval)
  local samples, without_stack = {}, 0
  for _, row in ipairs(self.sampler.handle:rows(is_interval)) do
    if row.stack[1] and row.stack[1].name == "[lost]" then
      without_stack = without_stack + row.count
    end
    ---@type bs.Frame[]?
    local stack = row.stack
    if self.programs then
      stack = self.programs:filter_stack(row.stack)
    end
    if stack then
      row.stack, row.state = stack, "running"
      row.estimated = self.sampler.is_estimate or nil
      table.insert(samples, row)
    end
  end
  return samples, without_stack
end

---@param samples bs.Sample[]
---@return string?
local function namespace_note(samples)
  local outside = lists.filter(samples, function(sample)
    return not sample.tid and (sample.stack[1] or {}).name ~= "[lost]"
  end)
  if outside[1] and not require("bpfscript.system.namespaces").sees_all_tasks() then
    return "threads outside this PID namespace have no id, name or user stack here, and are under [none]"
  end
end

---@param self bs.OncpuCollector
---@param samples bs.Sample[]
---@param totals bs.OncpuTotals
---@return bs.Losses
local function losses_of(self, samples, totals)
  local record = losses.new()
  self.sampler:report(totals.health, record)
  if self.programs then
    local function statistics(sampled)
      local seen = totals.statistics[sampled] or { runs = 0, nanoseconds = 0 }
      return seen.runs, math.max(0, seen.nanoseconds)
    end
    local blind_spots = require "bpfscript.measure.sampling.blind_spots"
    local is_exact = not (self.sampler.is_clock or self.sampler.is_estimate)
    record:add(
      blind_spots.losses(samples, self.programs:list(), statistics, self.sampler.samples_a_second, is_exact)
    )
    record:warn_of_gap(self.programs.follower:warning())
  elseif totals.health.hidden then
    record:note(
      "the kernel hides its symbols, so its frames are [kernel]; "
        .. "names take CAP_SYSLOG, and kernel.kptr_restrict below 2"
    )
  end
  if not self.programs and self.targets.kind ~= "tasks" then
    record:note(namespace_note(samples))
  end
  return record
end

---@param totals bs.OncpuTotals
---@param window bs.Window
---@param is_interval boolean
---@return bs.Profile
function Collector:result(totals, window, is_interval)
  local health = totals.health
  local samples, without_stack = samples_of(self, is_interval)
  local built = builder.new()
  for _, sample in ipairs(samples) do
    built:add(sample)
  end
  local record = losses_of(self, samples, totals)
  record:count("samples", health.lost)
  -- Where threads are sampled, what the rings lost is under [lost] too.
  record:count("memory", self.programs and without_stack or without_stack - health.lost)
  local profile = built:finish(record:write_to {
    unit = self.sampler.is_clock and model.NANOSECONDS or "events",
    event = self.sampler.event,
    method = "sample",
    host = builder.host(),
    window = window,
  })
  profile.code = self.programs and self.programs:code()
  if is_interval and not self.cumulative then
    self.sampler.handle:renew()
  end
  return profile
end

function Collector:close()
  if self.cross_check then
    self.cross_check:stop()
  end
  self.sampler.handle:close()
  self.targets:close()
end

---@param name string
---@return bs.Event[]
local function parse_event(name)
  local list = events.parse(name)
  if list[#list].item ~= 1 or (list[2] and not list[1].merged_name) then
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
---@return bs.Sampler
local function sample_event(name, options, where)
  local list = parse_event(name)
  local chosen = rate.choose(name, list[1], options)
  return sampler.open(list, where, {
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
---@return bs.Sampler
local function open_sampler(options, where)
  if options.event or not options.program then
    return sample_event(options.event or "cpu-clock", options, where)
  end
  local on_cycles = errors.catch("unsupported", sample_event, "cycles", options, where)
  return on_cycles or sample_event("cpu-clock", options, where)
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
  local programs
  if options.program then
    local follower = require("bpfscript.bpf.follower").open(options.program)
    programs = require("bpfscript.measure.sampling.sampled_programs").new(follower, options.keep_code)
  end
  local where = targets.open(options)
  local title = programs and programs.follower.title or where.title
  return session.open("on-CPU samples of " .. title, options, function()
    local opened = errors.closing_on_failure(where, open_sampler, options, where)
    return setmetatable({
      sampler = opened,
      cumulative = options.cumulative ~= false,
      targets = where,
      programs = programs,
      cross_check = programs and require("bpfscript.measure.oncpu.cross_check").open(),
    }, Collector)
  end)
end

return oncpu
