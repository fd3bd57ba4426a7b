-- Method "callback": the runs and time of bpf_timer and bpf_wq callbacks, which no other method sees.

local core = require "bpfscript.core.programs"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local probe_budget = require "bpfscript.measure.programs.probe_budget"
local program_totals = require "bpfscript.measure.programs.program_totals"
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

---@class bs.CallbackMethod: bs.BudgetedProbes
---@field failure? bs.Error  why callbacks cannot be timed
---@field package events bs.Event[]
---@field package add_subject fun(parent: bs.Subject, name: string): bs.Subject
---@field package watches table<integer, bs.CallbackWatch>  by program id
---@field package handle? core.Callbacks
---@field package budget bs.ProbeBudget
---@field package totals table<string, core.Callback>  as last read
---@field package cost number  of the tracepoints so far, in seconds
---@field package frugal? boolean
---@field package duty? boolean  probes are attached in bursts
---@field package empty_id? integer
---@field package overheads number[]  the latest first
---@field package time number  up to which time is recorded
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
  subject:record { groups = { [program_totals.ALL] = { runs = cost.runs, lost = 0, events = events } } }
end

---@param self bs.CallbackMethod
---@return number seconds  since the last call
local function record_time(self)
  local now = wait.now()
  local attached = self.budget.attached
  local seconds = now - self.time
  for _, watch in pairs(self.watches) do
    for _, subject in pairs(watch.subjects) do
      if subject.method == self then
        subject:record { seconds = seconds, watched = attached and seconds or 0, estimate = not attached }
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
      local subject = self.add_subject(watch.parent, watch.names[callback.position] or "callback")
      watch.subjects[callback.position] = subject
      found[subject] = not self.duty
      subject:record { gap = watch.gap }
    end
  end
  return found
end

---@param self bs.CallbackMethod
---@return core.Callback[]  what each has added since the last call
local function take_growth(self)
  local before = self.totals
  local growth = {}
  self.totals = {}
  for _, callback in ipairs((self.handle:read(true))) do
    local key = callback.program .. " " .. callback.position
    local more = lists.copy(callback)
    local earlier = before[key] or { runs = 0, nanoseconds = 0 }
    more.runs, more.nanoseconds = more.runs - earlier.runs, more.nanoseconds - earlier.nanoseconds
    -- One that has only just begun to run has no subject yet, so these runs are left for the next call.
    local watch = self.watches[callback.program]
    if not watch or watch.subjects[callback.position] then
      self.totals[key] = callback
      if more.runs > 0 then
        table.insert(growth, more)
      end
    end
  end
  return growth
end

---A callback that was handed to a probe just now still gets the runs from before that, unless the probe's
---bursts are scaled to the whole time.
function Callbacks:take()
  self.burst.seconds = self.burst.seconds + record_time(self)
  local found = find_new(self)
  local growth = take_growth(self)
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
      if subject.method == self then
        sums.add(self.burst.costs, { [subject] = cost })
      else
        self.burst.costs[subject] = nil
      end
    end
  end
  self.handle:run_empty()
end

function Callbacks:estimate()
  local scale = record_time(self) / math.max(self.burst.seconds, 1e-9)
  for subject, cost in pairs(self.burst.costs) do
    record(self, subject, sums.scaled(cost, scale))
  end
end

function Callbacks:attach()
  self.handle:attach()
  self.burst = { seconds = 0, costs = {} }
  self.time = wait.now()
  self.empty_id = self.handle:run_empty()
end

function Callbacks:detach()
  self.handle:detach()
end

---@return number
function Callbacks:spent()
  local before = self.cost
  local totals, firings = self.handle:read()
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
  self.budget:resume()
end

---The tracepoints cost every timer on the machine, so they are attached only for programs that have timers.
---@param subjects bs.Subject[]
---@param late? boolean  they have come since the session began
function Callbacks:watch_all(subjects, late)
  local wanted = lists.set(core.with_callbacks(lists.map(subjects, function(subject)
    return subject.program.id
  end)))
  local any = false
  for _, subject in ipairs(subjects) do
    local functions = wanted[subject.program.id] and errors.try(core.functions, subject.program.id)
    if functions then
      any = true
      local names = lists.map(functions, function(entry)
        return entry.name
      end)
      self.watches[subject.program.id] =
        { parent = subject, subjects = {}, names = names, gap = late and not self.budget.attached }
    end
  end
  if any and not self.failure then
    local _, failure = errors.catch("unsupported", begin, self)
    self.failure = failure
  end
end

function Callbacks:collect()
  if next(self.watches) and not self.failure then
    self.budget:collect()
  end
  for id, watch in pairs(self.watches) do
    if watch.parent.ended then
      for _, subject in pairs(watch.subjects) do
        subject.ended = subject.ended or subject.method == self
        self.burst.costs[subject] = nil
      end
      self.watches[id] = nil
    end
  end
  if self.handle and not next(self.watches) then
    self:stop()
  end
end

---@return number due
function Callbacks:poll()
  return self.budget:poll()
end

function Callbacks:stop()
  if self.handle then
    self.handle:close()
  end
  self.handle = nil
  self.watches, self.totals = {}, {}
  self.cost = 0
  self.burst = { seconds = 0, costs = {} }
  self.budget = probe_budget.new(self, self.frugal and BUDGET or nil)
end

---@param event bs.Event
---@return string? reason
function Callbacks.cannot_count(_, event)
  return not event.run_time and "only probes count the events of a callback" or nil
end

---@param events bs.Event[]
---@param add_subject fun(parent: bs.Subject, name: string): bs.Subject  gives a callback's subject, with its method
---@param options bs.ProgramCounterOptions
---@return bs.CallbackMethod
function callbacks.new(events, add_subject, options)
  local self = setmetatable({
    events = events,
    add_subject = add_subject,
    frugal = options.frugal,
    duty = (options.duty or 100) < 100,
    overheads = {},
    time = wait.now(),
  }, Callbacks)
  self:stop()
  return self
end

return callbacks
