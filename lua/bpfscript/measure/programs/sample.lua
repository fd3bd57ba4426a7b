-- Method "sample": events estimated from samples, for the programs whose runs the statistics count.

local doubts = require "bpfscript.measure.sampling.blind_spots"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local program_totals = require "bpfscript.measure.programs.program_totals"
local recorder = require "bpfscript.measure.sampling.sampler"
local sums = require "bpfscript.util.sums"
local wait = require "bpfscript.system.wait"

local sample = {}

local FREQUENCY = 4000
local CALLS_CALLBACKS = lists.set { "bpf_timer_cb", "bpf_wq_work" }

---One name in the list of events, which may be an event on each of several PMUs.
---@class bs.SampledColumn
---@field events bs.Event[]
---@field recorder? bs.Recorder
---@field obstacle? string
---@field health? core.SamplerHealth  when its samples were last taken
---@field kept? number  the share of those that the rings had room for

---@class bs.SampleWatch
---@field runs number  of the subject, when it was last told of samples
---@field nanoseconds number  by the statistics, likewise
---@field samples number  in all, of the event that has most
---@field expected number  the samples that its run time should get

---@class bs.ProgramSampler: bs.ProgramMethod
---@field package columns table<integer, bs.SampledColumn>  by the events' item
---@field package stats bs.StatsMethod
---@field package follower bs.Follower
---@field package programs? bs.SampledPrograms
---@field package sampled bs.SampledColumn[]  those with a recorder
---@field package watches table<bs.Subject, bs.SampleWatch>
---@field package remarks table<string, boolean>
---@field package running? boolean
local Sampler = { name = "sample" }
Sampler.__index = Sampler

---Opens nothing until a program turns out to need it: a sampled event takes a counter from the probes.
---@param self bs.ProgramSampler
local function prepare(self)
  if self.programs then
    return
  end
  self.programs = require("bpfscript.measure.sampling.sampled_programs").new(self.follower)
  local everywhere = require("bpfscript.session.targets").open {}
  for _, item in ipairs(lists.sorted_keys(self.columns)) do
    local column = self.columns[item]
    local opened, failure =
      errors.try(recorder.open, column.events, everywhere, { frequency = FREQUENCY, threads = false })
    if failure and failure.kind ~= "unsupported" and failure.kind ~= "bad_data" then
      error(failure)
    end
    column.recorder, column.obstacle = opened, failure and failure.message
    self.sampled[#self.sampled + 1] = opened and column
  end
end

---@param event bs.Event
---@return string? reason
function Sampler:cannot_count(event)
  if event.run_time then
    return "method sample needs an event other than run-time, such as cycles or cpu-clock"
  end
  prepare(self)
  return self.columns[event.item].obstacle
end

function Sampler:start()
  prepare(self)
  for _, column in ipairs(self.sampled) do
    column.recorder.handle:enable(true)
  end
  self.running = self.sampled[1] ~= nil
end

---@return boolean
function Sampler:is_sampling()
  return self.running == true
end

---Call it once the statistics watch the subject.
---@param subject bs.Subject
---@return boolean whole
function Sampler:watch(subject)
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

---@class bs.Payers
---@field chains table<integer, bs.Subject[]>  by program id, the subjects that have run and can reach it
---@field holders table<integer, bs.Subject[]>  by the id of an freplace program
---@field callbacks table<string|integer, bs.Subject>  by program id and function, and one by the id alone

---As in the statistics, a tail-call chain's cost is its first program's, and an freplace program's is its
---holder's too.
---@param self bs.ProgramSampler
---@return bs.Payers
local function payers(self)
  local found = { chains = {}, holders = {}, callbacks = {} }
  for subject in pairs(self.watches) do
    local member = subject.runs > 0 and not subject.parent and self.programs.by_id[subject.program.id]
    for id in pairs(member and member.chain or {}) do
      found.chains[id] = lists.extend(found.chains[id] or {}, { subject })
    end
    for _, id in ipairs(member and subject.program.extensions or {}) do
      found.holders[id] = lists.extend(found.holders[id] or {}, { subject })
    end
    if subject.parent then
      found.callbacks[subject.program.id .. " " .. subject.func], found.callbacks[subject.program.id] =
        subject, subject
    end
  end
  return found
end

---@param self bs.ProgramSampler
---@param stack bs.Frame[]
---@param paying bs.Payers
---@return table<bs.Subject, boolean>
local function charged_for(self, stack, paying)
  local charged, in_callback = {}, nil
  for depth, frame in ipairs(stack) do
    local id = frame.program_id
    local callback, subjects = id and paying.callbacks[id .. " " .. frame.name], paying.chains[id] or {}
    -- A sample in a function's prologue hides its caller, which may be the callback.
    if not callback and depth > 1 and CALLS_CALLBACKS[stack[depth - 1].name] then
      callback = paying.callbacks[id]
    end
    if callback then
      charged[callback], in_callback = true, id
    elseif id ~= in_callback then
      sums.add(charged, lists.set(subjects))
      sums.add(charged, lists.set(paying.holders[id] or {}))
    end
    if subjects[2] then
      self.remarks[doubts.SHARED_CALLEE:format(frame.program, "several programs")] = true
    end
  end
  return charged
end

---@param self bs.ProgramSampler
---@param column bs.SampledColumn
---@param paying bs.Payers
---@return table<bs.Subject, { raw: number, samples: number }>
local function take(self, column, paying)
  local handle, sampled = column.recorder.handle, {}
  column.recorder:drain()
  for _, row in ipairs(handle:rows()) do
    for subject in pairs(charged_for(self, row.stack, paying)) do
      sampled[subject] = sums.add(sampled[subject] or {}, { raw = row.total, samples = row.count })
    end
  end
  handle:renew()
  local before, now = column.health or { samples = 0, lost = 0 }, handle:health()
  local read, lost = now.samples - before.samples, now.lost - before.lost
  column.health, column.kept = now, lost > 0 and read / (read + lost) or 1
  return sampled
end

---@param self bs.ProgramSampler
---@param subject bs.Subject
---@param watch bs.SampleWatch
---@param sampled table<bs.Subject, { raw: number, samples: number }>[]  for each sampled column
local function tell(self, subject, watch, sampled)
  local runs, events, most, pace = subject.runs - watch.runs, {}, 0, 0
  for index, column in ipairs(self.sampled) do
    local sum = sampled[index][subject] or { raw = 0, samples = 0 }
    events[column.events[1]] = sums.add({ eligible = runs, measured = runs * column.kept, overhead = 0 }, sum)
    most, pace = math.max(most, sum.samples), math.max(pace, column.recorder.pace * column.kept)
  end
  if runs > 0 or most > 0 then
    subject:record({ groups = { [program_totals.ALL] = { runs = 0, lost = 0, events = events } } })
  end

  local nanoseconds = (self.stats.watches[subject] or watch).nanoseconds
  local seconds = (nanoseconds - watch.nanoseconds - runs * self.stats.overhead) / 1e9
  watch.runs, watch.nanoseconds, watch.samples = watch.runs + runs, nanoseconds, watch.samples + most
  watch.expected = watch.expected + seconds * pace
end

function Sampler:collect()
  if not self.running then
    return
  elseif wait.now() >= self.programs.due then
    self.programs:refresh()
  end
  local paying = payers(self)
  local sampled = lists.map(self.sampled, function(column)
    return take(self, column, paying)
  end)
  for subject, watch in pairs(self.watches) do
    tell(self, subject, watch, sampled)
    local member = subject.runs > 0 and not subject.parent and self.programs.by_id[subject.program.id]
    for _, remark in ipairs(member and doubts.about_chain(member, self.programs.by_id) or {}) do
      self.remarks[remark] = true
    end
    if member and not member.obstacle then
      self.remarks[doubts.BLIND:format(member.label)] = doubts.is_blind(watch.samples, watch.expected) or nil
    end
    self.watches[subject] = not subject.ended and watch or nil
  end
end

---@param subject bs.Subject
function Sampler:forget(subject)
  self.watches[subject] = nil
end

---@return integer[] descriptors
function Sampler:drain()
  local descriptors = {}
  for _, column in ipairs(self.running and self.sampled or {}) do
    lists.extend(descriptors, (column.recorder:poll()))
  end
  return descriptors
end

---@return string[]
function Sampler:notes()
  local notes = {}
  for _, column in ipairs(self.sampled) do
    lists.extend(notes, column.recorder:notes(column.recorder.handle:health()))
  end
  return lists.unique(lists.extend(notes, lists.sorted_keys(self.remarks)))
end

function Sampler:stop()
  for _, column in ipairs(self.running and self.sampled or {}) do
    column.recorder.handle:enable(false)
    column.recorder:drain()
    column.recorder.handle:renew()
  end
  self.running, self.watches = false, {}
end

function Sampler:close()
  for _, column in ipairs(self.sampled) do
    column.recorder.handle:close()
  end
end

-- A sample adds nothing to the runs in which it does not fall, so there is no cost to take off.
function Sampler.calibrate() end

-- Nor does it keep a program loaded.
function Sampler.release() end

---@return number due  none of its own: see `drain`
function Sampler.poll()
  return math.huge
end

---@param events bs.Event[]
---@param follower bs.Follower
---@param stats bs.StatsMethod
---@return bs.ProgramSampler
function sample.open(events, follower, stats)
  local columns = {}
  for _, event in ipairs(events) do
    if not event.run_time then
      columns[event.item] = columns[event.item] or { events = {} }
      table.insert(columns[event.item].events, event)
    end
  end
  local self =
    { columns = columns, follower = follower, stats = stats, sampled = {}, watches = {}, remarks = {} }
  return setmetatable(self, Sampler)
end

return sample
