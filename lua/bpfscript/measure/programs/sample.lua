-- Method "sample": events estimated from samples, for the programs whose runs the statistics count.

local blind_spots = require "bpfscript.measure.sampling.blind_spots"
local errors = require "bpfscript.util.errors"
local hotplug = require "bpfscript.system.hotplug"
local lists = require "bpfscript.util.lists"
local loss_causes = require "bpfscript.measure.sampling.loss_causes"
local losses = require "bpfscript.util.losses"
local program_totals = require "bpfscript.measure.programs.program_totals"
local rate = require "bpfscript.measure.sampling.rate"
local recorder = require "bpfscript.measure.sampling.recorder"
local sampler = require "bpfscript.measure.sampling.sampler"
local sums = require "bpfscript.util.sums"
local wait = require "bpfscript.system.wait"

local sample = {}

local CALLS_CALLBACKS = lists.set { "bpf_timer_cb", "bpf_wq_work" }

---One name in the list of events, which may be an event on each of several PMUs.
---@class bs.SampledColumn
---@field events bs.Event[]
---@field sampler? bs.Sampler
---@field obstacle? string
---@field counts? core.RecorderCounts  since the last `take_health`
---@field kept? number  of the samples that were last taken, the share that the rings had room for
---@field unwound? number  and the share of those that was not skipped

---@class bs.SamplerHealth
---@field counts? core.RecorderCounts
---@field new_cpus table<integer, boolean>

---@class bs.SampleWatch
---@field runs number  of the subject, when samples were last recorded for it
---@field nanoseconds number  by the statistics, likewise
---@field samples number  in all, of the event that has most
---@field expected number  the samples that its run time should get

---@class bs.SampleMethod: bs.ProgramMethod
---@field package columns table<integer, bs.SampledColumn>  by the events' item
---@field package stats bs.StatsMethod
---@field package follower bs.Follower
---@field package programs? bs.SampledPrograms
---@field package sampled bs.SampledColumn[]  those with a sampler
---@field package watches table<bs.Subject, bs.SampleWatch>
---@field package chain_losses bs.Losses  what is known of the tail-call chains that ran
---@field package blind table<string, boolean>  the labels of the programs that have too few samples so far
---@field package running? boolean
local Sample = { name = "sample" }
Sample.__index = Sample

---Opens nothing until a program turns out to need it: a sampled event takes a counter from the probes.
---@param self bs.SampleMethod
local function prepare(self)
  if self.programs then
    return
  end
  self.programs = require("bpfscript.measure.sampling.sampled_programs").new(self.follower)
  local everywhere = require("bpfscript.session.targets").open {}
  local chosen = { frequency = rate.default_frequency(#everywhere.cpus, true) }
  for _, item in ipairs(lists.sorted_keys(self.columns)) do
    local column = self.columns[item]
    local opened, failure = errors.try(sampler.open, column.events, everywhere, chosen, { program = true })
    if failure and failure.kind ~= "unsupported" and failure.kind ~= "bad_data" then
      error(failure)
    elseif failure then
      column.obstacle = failure.message
    else
      column.sampler = opened
      table.insert(self.sampled, column)
    end
  end
end

---@param event bs.Event
---@return string? reason
function Sample:cannot_count(event)
  if event.run_time then
    return "method sample needs an event other than run-time, such as cycles or cpu-clock"
  end
  prepare(self)
  return self.columns[event.item].obstacle
end

function Sample:start()
  prepare(self)
  for _, column in ipairs(self.sampled) do
    column.sampler.handle:start(0)
  end
  self.running = self.sampled[1] ~= nil
end

---@return boolean
function Sample:is_sampling()
  return self.running == true
end

---Call it once the statistics watch the subject.
---@param subject bs.Subject
---@return boolean whole
function Sample:watch(subject)
  if self.running then
    -- What was sampled before now is not this subject's.
    if next(self.watches) and not self.programs.by_id[subject.program.id] then
      self:collect()
    end
    if not self.programs.by_id[subject.program.id] then
      self.programs:refresh()
    end
    local nanoseconds = (self.stats.watches[subject] or { nanoseconds = 0 }).nanoseconds
    self.watches[subject] = { runs = subject.runs, nanoseconds = nanoseconds, samples = 0, expected = 0 }
  end
  return false
end

---@param self bs.SampleMethod
---@param subject bs.Subject
---@return bs.SampledProgram?  if the subject is a program that has run
local function program_that_ran(self, subject)
  if subject.runs > 0 and not subject.parent then
    return self.programs.by_id[subject.program.id]
  end
end

---The subjects that a frame's cost goes to.
---@class bs.SubjectIndex
---@field chains table<integer, bs.Subject[]>  by program id, the subjects that have run and can reach it
---@field holders table<integer, bs.Subject[]>  by the id of an freplace program
---@field callbacks table<string|integer, bs.Subject>  by program id and function, and one by the id alone

---As in the statistics, a tail-call chain's cost is its first program's, and an freplace program's is its
---holder's too.
---@param self bs.SampleMethod
---@return bs.SubjectIndex
local function index_subjects(self)
  local found = { chains = {}, holders = {}, callbacks = {} }
  for subject in pairs(self.watches) do
    local sampled = program_that_ran(self, subject)
    if sampled then
      for id in pairs(sampled.chain) do
        found.chains[id] = lists.extend(found.chains[id] or {}, { subject })
      end
      for _, id in ipairs(subject.program.extensions) do
        found.holders[id] = lists.extend(found.holders[id] or {}, { subject })
      end
    elseif subject.parent then
      found.callbacks[subject.program.id .. " " .. subject.func] = subject
      found.callbacks[subject.program.id] = subject
    end
  end
  return found
end

---@param self bs.SampleMethod
---@param stack bs.Frame[]
---@param index bs.SubjectIndex
---@return table<bs.Subject, boolean>
local function charged_for(self, stack, index)
  local charged, in_callback = {}, nil
  for depth, frame in ipairs(stack) do
    local id = frame.program_id
    local callback = id and index.callbacks[id .. " " .. frame.name]
    local subjects = index.chains[id] or {}
    -- A sample in a function's prologue hides its caller, which may be the callback.
    if not callback and depth > 1 and CALLS_CALLBACKS[stack[depth - 1].name] then
      callback = index.callbacks[id]
    end
    if callback then
      charged[callback] = true
      in_callback = id
    elseif id ~= in_callback then
      sums.add(charged, lists.set(subjects))
      sums.add(charged, lists.set(index.holders[id] or {}))
    end
    if subjects[2] then
      self.chain_losses:note(blind_spots.SHARED_CALLEE:format(frame.program, "several programs"))
    end
  end
  return charged
end

---@param self bs.SampleMethod
---@param column bs.SampledColumn
---@param index bs.SubjectIndex
---@return table<bs.Subject, { raw: number, samples: number }>
local function take(self, column, index)
  local result = column.sampler.handle:read { ends_interval = true, forgets = true }
  local sampled = {}
  for _, row in ipairs(recorder.samples(result)) do
    for subject in pairs(charged_for(self, row.stack, index)) do
      sampled[subject] = sums.add(sampled[subject] or {}, { raw = row.total, samples = row.count })
    end
  end
  local counts = result.counts
  local read, lost = counts.samples + counts.skipped, counts.lost_samples
  column.counts = sums.add(column.counts or {}, counts)
  column.kept = lost > 0 and read / (read + lost) or 1
  column.unwound = loss_causes.share_unwound(counts)
  return sampled
end

---@param self bs.SampleMethod
---@param subject bs.Subject
---@param watch bs.SampleWatch
---@param sampled table<bs.Subject, { raw: number, samples: number }>[]  for each sampled column
local function record(self, subject, watch, sampled)
  local runs = subject.runs - watch.runs
  local events = {}
  local most, samples_a_second = 0, 0
  for index, column in ipairs(self.sampled) do
    local sum = sampled[index][subject] or { raw = 0, samples = 0 }
    events[column.events[1]] = sums.add({ eligible = runs, measured = runs * column.kept, overhead = 0 }, sum)
    most = math.max(most, sum.samples)
    samples_a_second =
      math.max(samples_a_second, column.sampler.samples_a_second * column.kept * column.unwound)
  end
  if runs > 0 or most > 0 then
    subject:record { groups = { [program_totals.ALL] = { runs = 0, lost = 0, events = events } } }
  end

  local nanoseconds = (self.stats.watches[subject] or watch).nanoseconds
  local seconds = (nanoseconds - watch.nanoseconds - runs * self.stats.overhead) / 1e9
  watch.runs, watch.nanoseconds = subject.runs, nanoseconds
  watch.samples = watch.samples + most
  watch.expected = watch.expected + seconds * samples_a_second
end

function Sample:collect()
  if not self.running then
    return
  elseif wait.now() >= self.programs.due then
    self.programs:refresh()
  end
  local index = index_subjects(self)
  local sampled = lists.map(self.sampled, function(column)
    return take(self, column, index)
  end)
  for subject, watch in pairs(self.watches) do
    record(self, subject, watch, sampled)
    local program = program_that_ran(self, subject)
    if program then
      blind_spots.report_chain(program, self.programs.by_id, self.chain_losses)
    end
    if program and not program.obstacle then
      local is_blind = blind_spots.is_blind(watch.samples, watch.expected)
      self.blind[program.label] = is_blind or nil
    end
    if subject.ended then
      self.watches[subject] = nil
    end
  end
end

---@param subject bs.Subject
function Sample:forget(subject)
  self.watches[subject] = nil
end

---@return bs.SamplerHealth[]  for each sampled column, what has been added since the last call
function Sample:take_health()
  return lists.map(self.sampled, function(column)
    local health = { counts = column.counts, new_cpus = column.sampler.new_cpus() }
    column.counts = nil
    return health
  end)
end

---@param health bs.SamplerHealth[]  a sum of what `take_health` gave
---@param found bs.Losses
function Sample:report(health, found)
  for index, of_column in ipairs(health) do
    local own = self.sampled[index].sampler --[[@as bs.Sampler]]
    found:note(own.frequency_note)
    found:warn_of_gap(own.warning)
    if of_column.counts then
      found:warn(loss_causes.unread_samples(of_column.counts, own.advice))
      loss_causes.of_samples(of_column.counts, own.advice, found)
    end
    found:warn_of_gap(hotplug.warning(of_column.new_cpus))
  end
  -- They were met in the order of a table's keys.
  table.sort(self.chain_losses.notes)
  table.sort(self.chain_losses.warnings)
  found:add(self.chain_losses)
  for _, label in ipairs(lists.sorted_keys(self.blind)) do
    found:warn(blind_spots.BLIND:format(label))
  end
end

function Sample:stop()
  if self.running then
    for _, column in ipairs(self.sampled) do
      column.sampler.handle:stop()
      column.sampler.handle:read { ends_interval = true, forgets = true }
    end
  end
  self.running = false
  self.watches = {}
end

function Sample:close()
  for _, column in ipairs(self.sampled) do
    column.sampler.handle:close()
  end
end

-- A sample adds nothing to the runs in which it does not fall, so there is no cost to take off.
function Sample.calibrate() end

-- Nor does it keep a program loaded.
function Sample.release() end

---@return number due  none, since the recorders have threads of their own
function Sample.poll()
  return math.huge
end

---@param events bs.Event[]
---@param follower bs.Follower
---@param stats bs.StatsMethod
---@return bs.SampleMethod
function sample.open(events, follower, stats)
  local columns = {}
  for _, event in ipairs(events) do
    if not event.run_time then
      columns[event.item] = columns[event.item] or { events = {} }
      table.insert(columns[event.item].events, event)
    end
  end
  local self = {
    columns = columns,
    follower = follower,
    stats = stats,
    sampled = {},
    watches = {},
    chain_losses = losses.new(),
    blind = {},
  }
  return setmetatable(self, Sample)
end

return sample
