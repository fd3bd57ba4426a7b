-- Method "callback": the runs and time of bpf_timer and bpf_wq callbacks, which no other method sees.

local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local program_totals = require "bpfscript.measure.programs.program_totals"
local programs = require "bpfscript.core.programs"
local rations = require "bpfscript.measure.programs.probe_budget"
local sums = require "bpfscript.util.sums"
local wait = require "bpfscript.system.wait"

local callbacks = {}

local BUDGET = 0.002
-- What the tracepoints add to a timer or work item of any kind, and beyond that to a callback. These are the
-- figures of a virtual machine with cold caches and run statistics on.
local SECONDS_A_FIRING, SECONDS_A_CALLBACK = 400e-9, 1.5e-6
local KEPT_OVERHEADS = 45

---@class bs.CallbackWatch
---@field parent bs.Subject
---@field subjects table<integer, bs.Subject>  by position in the program
---@field names string[]  of its functions
---@field gap? boolean  it was loaded while the tracepoints were not attached

---@class bs.CallbackCost
---@field runs number
---@field raw number
---@field overhead number

---@class bs.CallbackMethod: bs.Rationed
---@field failure? bs.Error  why callbacks cannot be timed
---@field package events bs.Event[]
---@field package adopt fun(parent: bs.Subject, name: string): bs.Subject
---@field package watches table<integer, bs.CallbackWatch>  by program id
---@field package handle? core.Callbacks
---@field package ration bs.Ration
---@field package totals table<string, core.Callback>  as last read
---@field package cost number  of the tracepoints so far, in seconds
---@field package frugal? boolean
---@field package duty? boolean  probes are attached in bursts
---@field package empty_id? integer
---@field package overheads number[]  the latest first
---@field package time number  up to which the subjects are told
---@field package burst { seconds: number, costs: table<bs.Subject, bs.CallbackCost> }
local Callbacks = { name = "callback" }
Callbacks.__index = Callbacks

---@param self bs.CallbackMethod
---@param subject bs.Subject
---@param cost bs.CallbackCost
local function record(self, subject, cost)
  local events = program_totals.unmeasured(subject.method ~= self and self.events or {}, cost.runs)
  for _, event in ipairs(self.events) do
    if event.run_time then
      events[event] = { eligible = cost.runs, measured = cost.runs, raw = cost.raw, overhead = cost.overhead }
    end
  end
  subject:record({ groups = { [program_totals.ALL] = { runs = cost.runs, lost = 0, events = events } } })
end

---@param self bs.CallbackMethod
---@return number seconds  since the last call
local function pass_time(self)
  local now, attached = wait.now(), self.ration.attached
  local seconds = now - self.time
  for _, watch in pairs(self.watches) do
    for _, subject in pairs(watch.subjects) do
      if subject.method == self then
        subject:record({ seconds = seconds, watched = attached and seconds or 0, estimate = not attached })
      end
    end
  end
  self.time = now
  return seconds
end

---@param self bs.CallbackMethod
---@return table<bs.Subject, boolean> found
local function find_new(self)
  local found = {}
  for _, callback in ipairs((self.handle:read())) do
    local watch = self.watches[callback.program]
    if watch and not watch.subjects[callback.position] then
      local subject = self.adopt(watch.parent, watch.names[callback.position] or "callback")
      watch.subjects[callback.position], found[subject] = subject, not self.duty
      subject:record({ gap = watch.gap })
    end
  end
  return found
end

---@param self bs.CallbackMethod
---@return core.Callback[]  what each has added since the last call
local function take_growth(self)
  local before, growth = self.totals, {}
  self.totals = {}
  for _, callback in ipairs((self.handle:read(true))) do
    local key = callback.program .. " " .. callback.position
    local more, earlier = lists.copy(callback), before[key] or { runs = 0, nanoseconds = 0 }
    more.runs, more.nanoseconds = more.runs - earlier.runs, more.nanoseconds - earlier.nanoseconds
    -- One that has only just begun to run has no subject yet, and is owed these runs.
    local watch = self.watches[callback.program]
    if not watch or watch.subjects[callback.position] then
      self.totals[key], growth[#growth + 1] = callback, more.runs > 0 and more or nil
    end
  end
  return growth
end

---A callback that was handed to a probe just now is still owed the runs from before that, unless the probe's
---bursts are scaled to the whole time.
function Callbacks:take()
  self.burst.seconds = self.burst.seconds + pass_time(self)
  local found, growth = find_new(self), take_growth(self)
  for _, more in ipairs(growth) do
    if more.program == self.empty_id then
      table.insert(self.overheads, 1, more.nanoseconds / more.runs)
      self.overheads[KEPT_OVERHEADS + 1] = nil
    end
  end
  local overhead = self.overheads[1] and lists.median(self.overheads) or 0
  for _, more in ipairs(growth) do
    local subject = self.watches[more.program] and self.watches[more.program].subjects[more.position]
    if subject and (subject.method == self or found[subject]) then
      local cost = { runs = more.runs, raw = more.nanoseconds, overhead = more.runs * overhead }
      record(self, subject, cost)
      self.burst.costs[subject] = subject.method == self and sums.add(self.burst.costs[subject] or {}, cost)
        or nil
    end
  end
  self.handle:run_empty()
end

function Callbacks:estimate()
  local scale = pass_time(self) / math.max(self.burst.seconds, 1e-9)
  for subject, cost in pairs(self.burst.costs) do
    record(self, subject, sums.scaled(cost, scale))
  end
end

function Callbacks:attach()
  self.handle:attach()
  self.burst, self.time = { seconds = 0, costs = {} }, wait.now()
  self.empty_id = self.handle:run_empty()
end

function Callbacks:detach()
  self.handle:detach()
end

---@return number
function Callbacks:spent()
  local before, totals, firings = self.cost, self.handle:read()
  self.cost = firings * SECONDS_A_FIRING
  for _, callback in ipairs(totals) do
    self.cost = self.cost + callback.runs * SECONDS_A_CALLBACK
  end
  -- An unloaded program takes its runs out of the totals.
  return math.max(0, self.cost - before)
end

---@param self bs.CallbackMethod
local function begin(self)
  self.handle = self.handle or require("bpfscript.core.callbacks").open()
  self.ration:resume()
end

---The tracepoints cost every timer on the machine, so they are attached only for programs that have timers.
---@param subjects bs.Subject[]
---@param late? boolean  they have come since the session began
function Callbacks:watch_all(subjects, late)
  local wanted = lists.set(programs.with_callbacks(lists.map(subjects, function(subject)
    return subject.program.id
  end)))
  local any = false
  for _, subject in ipairs(subjects) do
    local functions = wanted[subject.program.id] and errors.try(programs.functions, subject.program.id)
    if functions then
      any = true
      local names = lists.map(functions, function(entry)
        return entry.name
      end)
      self.watches[subject.program.id] =
        { parent = subject, subjects = {}, names = names, gap = late and not self.ration.attached }
    end
  end
  if any and not self.failure then
    local _, failure = errors.try(begin, self)
    self.failure = failure and (errors.is(failure, "unsupported") and failure or error(failure))
  end
end

function Callbacks:collect()
  if next(self.watches) and not self.failure then
    self.ration:collect()
  end
  for id, watch in pairs(self.watches) do
    for _, subject in pairs(watch.parent.ended and watch.subjects or {}) do
      subject.ended, self.burst.costs[subject] = subject.ended or subject.method == self, nil
    end
    self.watches[id] = not watch.parent.ended and watch or nil
  end
  if self.handle and not next(self.watches) then
    self:stop()
  end
end

---@return number due
function Callbacks:poll()
  return self.ration:poll()
end

function Callbacks:stop()
  if self.handle then
    self.handle:close()
  end
  self.handle, self.watches, self.totals, self.cost = nil, {}, {}, 0
  self.burst, self.ration = { seconds = 0, costs = {} }, rations.new(self, self.frugal and BUDGET or nil)
end

---@param event bs.Event
---@return string? reason
function Callbacks.cannot_count(_, event)
  return not event.run_time and "only probes count the events of a callback" or nil
end

---@param events bs.Event[]
---@param adopt fun(parent: bs.Subject, name: string): bs.Subject  gives a callback's subject, with its method
---@param options bs.ProgramCounterOptions
---@return bs.CallbackMethod
function callbacks.new(events, adopt, options)
  local self = setmetatable({
    events = events,
    adopt = adopt,
    frugal = options.frugal,
    duty = (options.duty or 100) < 100,
    overheads = {},
    time = wait.now(),
  }, Callbacks)
  self:stop()
  return self
end

return callbacks
