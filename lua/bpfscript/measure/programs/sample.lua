-- Method "sample": events estimated from samples, for the programs whose runs the statistics count.

local blind_spots = require "bpfscript.measure.sampling.blind_spots"
local clock_fallback = require "bpfscript.measure.sampling.clock_fallback"
local errors = require "bpfscript.util.errors"
local hotplug = require "bpfscript.system.hotplug"
local lists = require "bpfscript.util.lists"
local loss_causes = require "bpfscript.measure.sampling.loss_causes"
local losses = require "bpfscript.util.losses"
local program_targets = require "bpfscript.measure.sampling.program_targets"
local program_totals = require "bpfscript.measure.programs.program_totals"
local rate = require "bpfscript.measure.sampling.rate"
local recorder = require "bpfscript.measure.sampling.recorder"
local sample_charges = require "bpfscript.measure.programs.sample_charges"
local sampler = require "bpfscript.measure.sampling.sampler"
local sums = require "bpfscript.util.sums"
local wait = require "bpfscript.system.wait"

local sample = {}

local STANDS_FOR_TIME = lists.set { "cycles", "cpu-clock" }

---One name in the list of events, which may be an event on each of several PMUs.
---@class bs.SampledColumn
---@field events bs.Event[]  none if it is sampled only to tell payers apart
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
---@field package payers? bs.Payers
---@field package time? bs.SampledColumn  with payers: the one by which runs and time are divided among them
---@field package running? boolean
local Sample = { name = "sample" }
Sample.__index = Sample

---@param self bs.SampleMethod
---@param events bs.Event[]
---@return bs.Sampler
local function open_sampler(self, events)
  local everywhere = require("bpfscript.session.targets").open {}
  local chosen = { frequency = rate.default_frequency(#everywhere.cpus, true) }
  return sampler.open(events, everywhere, chosen, { program = true }, self.payers ~= nil)
end

---@param self bs.SampleMethod
---@return bs.SampledColumn
local function time_column(self)
  local column = lists.filter(self.sampled, function(named)
    return STANDS_FOR_TIME[named.events[1].generic]
  end)[1]
  if not column then
    column = { events = {} }
    column.sampler = clock_fallback.sample("cycles", true, function(name)
      return open_sampler(self, require("bpfscript.events").parse(name))
    end)
    table.insert(self.sampled, column)
  end
  return column
end

---Opens nothing until a program turns out to need it: a sampled event takes a counter from the probes.
---@param self bs.SampleMethod
local function prepare(self)
  if self.programs then
    return
  end
  self.programs = require("bpfscript.measure.sampling.sampled_programs").new(self.follower)
  for _, item in ipairs(lists.sorted_keys(self.columns)) do
    local column = self.columns[item]
    local opened, failure = errors.try(open_sampler, self, column.events)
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
    return not self.payers and "method sample needs an event other than run-time, such as cycles or cpu-clock"
      or nil
  elseif not self.columns[event.item] then
    return "it is sampled only if it is asked for"
  end
  prepare(self)
  return self.columns[event.item].obstacle
end

function Sample:start()
  prepare(self)
  local payers = self.payers
  self.time = self.time or payers and time_column(self)
  for _, column in ipairs(self.sampled) do
    if payers then
      program_targets.start(column.sampler.handle, payers.targets, payers.inherit)
    else
      column.sampler.handle:start(0)
    end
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
---@param column bs.SampledColumn
---@param index bs.SubjectIndex
---@return table<bs.Subject, { raw: number, samples: number }>
local function take(self, column, index)
  local result = column.sampler.handle:read { ends_interval = true, forgets = true }
  local sampled = {}
  for _, row in ipairs(recorder.samples(result)) do
    local share = self.payers and self.payers:share_of(row, column.events[1], column == self.time)
    for subject in pairs(sample_charges.of_stack(row.stack, index, self.chain_losses)) do
      if share then
        subject:record { shares = { expected = 0, least_expected = 0, groups = share } }
      end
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

---@param column bs.SampledColumn
---@return number  that were read, for each second in a program
local function samples_a_second_of(column)
  return column.sampler.samples_a_second * column.kept * column.unwound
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
    if column.events[1] then
      events[column.events[1]] =
        sums.add({ eligible = runs, measured = runs * column.kept, overhead = 0 }, sum)
    end
    most = math.max(most, sum.samples)
    samples_a_second = math.max(samples_a_second, samples_a_second_of(column))
  end
  if runs > 0 or most > 0 then
    subject:record { groups = { [program_totals.ALL] = { runs = 0, lost = 0, events = events } } }
  end

  local nanoseconds = (self.stats.watches[subject] or watch).nanoseconds
  local seconds = (nanoseconds - watch.nanoseconds - runs * self.stats.overhead) / 1e9
  if self.time and runs > 0 then
    local least, each_second = seconds - runs * self.stats.overhead / 1e9, samples_a_second_of(self.time)
    subject:record {
      shares = { expected = seconds * each_second, least_expected = least * each_second, groups = {} },
    }
  end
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
  local index = sample_charges.index(self.programs, self.watches)
  local sampled = lists.map(self.sampled, function(column)
    return take(self, column, index)
  end)
  for subject, watch in pairs(self.watches) do
    record(self, subject, watch, sampled)
    local program = sample_charges.program_that_ran(self.programs, subject)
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
---@param payers? bs.Payers
---@return bs.SampleMethod
function sample.open(events, follower, stats, payers)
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
    payers = payers,
    sampled = {},
    watches = {},
    chain_losses = losses.new(),
    blind = {},
  }
  return setmetatable(self, Sample)
end

return sample
