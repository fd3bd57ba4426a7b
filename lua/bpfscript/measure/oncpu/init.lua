-- bs.oncpu: where CPU time, or an event, is spent in BPF programs, tasks, cgroups or CPUs.

local check = require "bpfscript.util.check"
local clock_fallback = require "bpfscript.measure.sampling.clock_fallback"
local errors = require "bpfscript.util.errors"
local events = require "bpfscript.events"
local hotplug = require "bpfscript.system.hotplug"
local lists = require "bpfscript.util.lists"
local loss_causes = require "bpfscript.measure.sampling.loss_causes"
local losses = require "bpfscript.util.losses"
local model = require "bpfscript.profile.model"
local namespaces = require "bpfscript.system.namespaces"
local program_targets = require "bpfscript.measure.sampling.program_targets"
local rate = require "bpfscript.measure.sampling.rate"
local recorder = require "bpfscript.measure.sampling.recorder"
local sampler = require "bpfscript.measure.sampling.sampler"
local session = require "bpfscript.session"
local targets = require "bpfscript.session.targets"
local wait = require "bpfscript.system.wait"

local oncpu = {}

---@class bs.OncpuOptions: bs.RecorderOptions
---@field program? bs.Selector
---@field period? integer  or a sample for so many events; 1 counts a software event or a tracepoint exactly
---@field keep_code? boolean  the result has the programs' code, so it can be annotated after they are unloaded

local OPTIONS = recorder.schema { period = "integer", keep_code = "boolean" }

-- The lines of more programs than this are read at their first samples, rather than beforehand.
local MOST_LEARNED = 64

---The recorder holds the stacks, so that `memory` bounds them.
---@class bs.OncpuTotals
---@field new_cpus table<integer, boolean>
---@field statistics? table<bs.SampledProgram, { runs: number, nanoseconds: number }>

---@class bs.OncpuCollector: bs.Collector
---@field sampler bs.Sampler
---@field targets bs.Targets
---@field programs? bs.SampledPrograms
---@field cross_check? bs.CrossCheck
---@field inherit? boolean
---@field is_target? fun(sample: bs.Sample): boolean  of samples in programs
---@field has_last boolean
---@field running? boolean
local Collector = { stays_in_parent = true }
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
  if self.programs then
    follow_programs(self)
  end
end

function Collector:start()
  catch_up(self)
  if not self.programs then
    recorder.start(self.sampler.handle, self.targets)
  else
    program_targets.start(self.sampler.handle, self.targets, self.inherit)
    for _, sampled in ipairs(self.programs:list()) do
      self.cross_check:watch(sampled)
    end
  end
  self.running = true
end

function Collector:stop()
  local ok, failure = pcall(function()
    self.sampler.handle:stop()
    catch_up(self)
  end)
  self.running = false
  if self.cross_check then
    self.cross_check:stop()
  end
  if not ok then
    error(failure, 0)
  end
end

function Collector:poll()
  local descriptors, due = self.targets:poll()
  if self.programs and wait.now() >= self.programs.due then
    follow_programs(self)
  end
  return descriptors, math.min(due, self.programs and self.programs.due or math.huge)
end

function Collector:finished()
  return self.targets:finished()
end

---@return bs.OncpuTotals
function Collector:collect()
  if self.running then
    catch_up(self)
  end
  return { new_cpus = self.sampler.new_cpus(), statistics = self.cross_check and self.cross_check:take() }
end

---@param self bs.OncpuCollector
---@param result core.RecorderResult
---@return bs.Sample[]  those that fell in the selected programs
local function samples_of_programs(self, result)
  return lists.map(recorder.samples(result), function(sample)
    local stack = self.programs:filter_stack(sample.stack)
    if stack then
      local own = lists.copy(sample)
      own.stack = stack
      return own
    end
  end)
end

---@param self bs.OncpuCollector
---@param samples bs.Sample[]
---@param totals bs.OncpuTotals
---@param counts core.RecorderCounts
---@param share number  of the totals' time, that the samples cover
---@return bs.Losses
local function blind_spots_of(self, samples, totals, counts, share)
  local function statistics(sampled)
    local seen = totals.statistics[sampled] or { runs = 0, nanoseconds = 0 }
    return math.ceil(seen.runs * share), math.max(0, seen.nanoseconds) * share
  end
  local is_exact = not (self.sampler.is_clock or self.sampler.is_estimate)
  local samples_a_second = self.sampler.samples_a_second * loss_causes.share_unwound(counts)
  local blind_spots = require "bpfscript.measure.sampling.blind_spots"
  return blind_spots.losses(samples, self.programs:list(), statistics, samples_a_second, is_exact)
end

---@param self bs.OncpuCollector
---@param result core.RecorderResult
---@param record bs.Losses
local function note_missing_names(self, result, record)
  if result.is_kernel_hidden then
    record:note(
      "the kernel hides its symbols, so its frames are [kernel]; "
        .. "names take CAP_SYSLOG, and kernel.kptr_restrict below 2"
    )
  end
  local may_lack_ids = self.targets.kind ~= "tasks" and result.counts.nameless > 0
  if may_lack_ids and not namespaces.sees_all_tasks() then
    record:note "threads outside this PID namespace have no id, name or user stack here, and are under [none]"
  end
end

---@param totals bs.OncpuTotals
---@param window bs.Window
---@param request bs.ResultRequest
---@return bs.Profile
function Collector:result(totals, window, request)
  local result = self.sampler.handle:read(request)
  local counts, advice = result.counts, self.sampler.advice
  local record = losses.new()
  local amount = { is_time = self.sampler.is_clock }
  local samples
  record:note(self.sampler.fallback_note)
  record:note(self.sampler.frequency_note)
  record:warn_of_gap(self.sampler.warning)
  if self.sampler.has_own_periods then
    record:warn_of_gap(loss_causes.short_threads(counts))
  end
  if self.programs then
    samples = samples_of_programs(self, result)
    -- A sample without a stack cannot be placed in a program, so the profile has no [lost].
    result.lost = 0
    record:warn(loss_causes.unread_samples(counts, advice))
    local share = self.has_last and math.min(model.share(counts.length, window.length), 1) or 1
    record:add(blind_spots_of(self, samples, totals, counts, share))
    samples = lists.filter(samples, self.is_target)
    record:warn_of_gap(self.programs.follower:warning())
  else
    amount.other_cause = loss_causes.unread_samples(counts, advice)
    note_missing_names(self, result, record)
  end
  loss_causes.of_recording(result, amount, record)
  loss_causes.of_samples(counts, advice, record)
  record:warn_of_gap(hotplug.warning(totals.new_cpus))
  local about = record:write_to {
    unit = self.sampler.is_clock and model.NANOSECONDS or "events",
    event = self.sampler.event,
    method = "sample",
  }
  local profile = recorder.profile(result, about, samples)
  profile.code = self.programs and self.programs:code()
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
  -- Without a /proc of our own, programs can still be sampled, but nobody can be named.
  local with_payers = options.program and not select(2, errors.try(namespaces.check_proc))
  return sampler.open(list, where, rate.choose(name, list[1], options, #where.cpus), options, with_payers)
end

---Programs are sampled on cycles where that works, since on x86 it sees code that runs with interrupts off.
---Threads are sampled on the timer, whose nanoseconds add up with those of waits.
---@param options bs.OncpuOptions
---@param where bs.Targets
---@return bs.Sampler
local function open_sampler(options, where)
  local name = options.event or (options.program and "cycles" or "cpu-clock")
  local opened, note = clock_fallback.sample(name, options.fallback or not options.event, function(chosen)
    return sample_event(chosen, options, where)
  end)
  opened.fallback_note = options.event and note
  return opened
end

---@param options? bs.OncpuOptions
---@return bs.Session
function oncpu.open(options)
  options = check.options(options, OPTIONS, "bs.oncpu")
  recorder.check(options, "bs.oncpu")
  if (options.period or 1) < 1 then
    errors.misuse "period: expected at least 1"
  elseif options.period and options.frequency then
    errors.misuse "period cannot be combined with frequency"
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
      has_last = options.last ~= nil,
      targets = where,
      programs = programs,
      inherit = options.inherit,
      is_target = programs and program_targets.test(where),
      cross_check = programs and require("bpfscript.measure.oncpu.cross_check").open(),
    }, Collector)
  end)
end

return oncpu
