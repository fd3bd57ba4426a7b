-- bs.counters on BPF programs: measures each selected program, as programs come and go.

local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local events = require "bpfscript.events"
local follower = require "bpfscript.bpf.follower"
local lists = require "bpfscript.util.lists"
local methods = require "bpfscript.measure.programs.methods"
local program_rows = require "bpfscript.measure.programs.program_rows"
local session = require "bpfscript.session"
local subject_list = require "bpfscript.measure.programs.subject_list"
local wait = require "bpfscript.system.wait"

local programs = {}

---@class bs.ProgramCounterOptions: bs.ProbeOptions
---@field program bs.Selector
---@field child? bs.Child  ends the measurement
---@field pid? integer|integer[]  counts only the runs that these cause; likewise the next two
---@field tid? integer|integer[]
---@field cgroup? string|string[]
---@field inherit? boolean  false leaves out the runs of child processes
---@field events? string|string[]
---@field method? "auto"|"probe"|"stats"|"sample"
---@field func? string
---@field forget? boolean  an unloaded program leaves the totals once an interval has shown its end
---@field cumulative? boolean  false drops each interval once it has been taken
---@field idle? boolean  false gives an interval no rows for idle programs, and lists those in its `idle`
---@field sum? boolean  one row for each event
---@field frugal? boolean  measures callbacks and freplace programs in bursts, where they would cost too much
---@field nesting? boolean  finds out which programs run inside others
---@field hooks? boolean  false leaves out what the programs' hooks cost

local OPTIONS = {
  program = "string|integer|table",
  child = "table",
  pid = "integer|table",
  tid = "integer|table",
  cgroup = "string|table",
  inherit = "boolean",
  events = "string|table",
  method = { "auto", "probe", "stats", "sample" },
  hist = "boolean",
  by = { "retval", "cpu", "comm", "pid", "cgroup" },
  func = "string",
  duty = "number",
  sum = "boolean",
  forget = "boolean",
  idle = "boolean",
  cumulative = "boolean",
  nesting = "boolean",
  frugal = "boolean",
  hooks = "boolean",
  -- Probes read counters of their own, so these two are taken and change nothing.
  shared = "boolean|table",
  attr_map = "string",
}

local BY_PAYER = lists.set { "comm", "pid", "cgroup" }
local DEFAULT_EVENTS = "run-time,cycles,instructions"
-- The first reading comes early, since it shows which programs run and so what else must be measured.
local FIRST_READ_SECONDS, READ_SECONDS, CALIBRATE_SECONDS = 0.1, 1, 60

---@class bs.ProgramCollector: bs.Collector
---@field options bs.ProgramCounterOptions
---@field events bs.Event[]
---@field follower bs.Follower
---@field methods bs.Methods
---@field nesting? bs.Nesting
---@field payers? bs.Payers
---@field hooks? bs.HookRows
---@field subjects bs.SubjectList
---@field running? boolean
---@field has_started? boolean
---@field due { read: number, calibrate: number }
local Collector = {}
Collector.__index = Collector

---@param record bs.Losses  takes the failures that bear on every row
function Collector:report(record)
  local function warn(failure, words)
    if failure then
      record:warn(("%s: %s"):format(words, failure.message))
    end
  end
  record:warn(self.follower:warning())
  warn(self.methods.callbacks.failure, "the callbacks of timers and work queues are left out")
  local busy_payers = self.methods.busy_payers
  warn(busy_payers and busy_payers.failure, "who pays for programs that are too busy for probes is not known")
  warn(self.nesting and self.nesting.failure, "programs that run inside others may be counted twice")
end

---@param self bs.ProgramCollector
local function read_methods(self)
  self.due.read = wait.now() + READ_SECONDS
  self.methods:collect()
  self.subjects:charge_holders()
  if self.nesting then
    self.nesting:collect(self.subjects.list)
  end
end

---@param self bs.ProgramCollector
---@param thorough? boolean
local function follow(self, thorough)
  local change = self.follower:look(thorough)
  if change.removed[1] and self.running then
    read_methods(self)
  end
  local added, removed = self.subjects:apply(change)
  for _, subject in ipairs(removed) do
    self.methods:forget(subject)
  end
  -- An freplace program is measured by way of its holder.
  local extends = lists.filter(change.added, function(program)
    return program.type == "ext"
  end)[1]
  if change.placed or extends then
    self.subjects:locate_new()
  end
  if self.running then
    self.methods:watch_added(added)
    self.methods:probe_those_due()
  end
end

---@param self bs.ProgramCollector
local function stop_methods(self)
  self.methods:stop()
  if self.nesting then
    self.nesting:stop()
  end
  self.running = false
end

---@param self bs.ProgramCollector
local function start_methods(self)
  self.methods:start()
  follow(self, true)
  self.methods:watch_present(not self.has_started)
end

function Collector:start()
  local ok, failure = pcall(start_methods, self)
  if not ok then
    stop_methods(self)
    error(failure, 0)
  end
  local now = wait.now()
  self.running, self.has_started = true, true
  self.due = {
    read = now + FIRST_READ_SECONDS,
    calibrate = now + CALIBRATE_SECONDS,
  }
end

---@param self bs.ProgramCollector
local function catch_up(self)
  if self.running then
    follow(self, true)
    read_methods(self)
  end
end

function Collector:stop()
  errors.finally(function()
    catch_up(self)
  end, function()
    stop_methods(self)
  end)
end

function Collector:poll()
  if wait.now() >= self.follower.due then
    follow(self)
  end
  if wait.now() >= self.due.read then
    read_methods(self)
    self.subjects:locate_when_due()
    self.methods:release_abandoned()
    self.subjects:merge_ended()
  end
  if wait.now() >= self.due.calibrate then
    self.due.calibrate = wait.now() + CALIBRATE_SECONDS
    self.methods:calibrate()
  end
  local descriptors, due = nil, math.huge
  if self.payers then
    descriptors, due = self.payers:poll()
  end
  return descriptors, math.min(due, self.methods:poll(), self.follower.due, self.due.read)
end

---@return boolean?
function Collector:finished()
  return self.payers and self.payers.targets:finished()
end

---@alias bs.ProgramCounterTotals { subjects: bs.TotalsBySubject, health: bs.SamplerHealth[]?, losses: bs.Losses? }

---@return bs.ProgramCounterTotals
function Collector:collect()
  catch_up(self)
  self.subjects:locate_new()
  local sample = self.methods.sample
  return { subjects = self.subjects:take(), health = sample and sample:take_health() }
end

---@param totals bs.ProgramCounterTotals
function Collector.trim(_, totals)
  subject_list.trim(totals.subjects)
end

---@param self bs.ProgramCollector
---@param subjects bs.Subject[]
---@param totals bs.ProgramCounterTotals
---@param window bs.Window
---@return bs.Counts
local function result_of(self, subjects, totals, window)
  if not self.payers then
    return program_rows.result(self, subjects, totals, window)
  end
  local divided = require("bpfscript.measure.programs.payer_shares").divide(self.payers, subjects, totals)
  return program_rows.result(self, subjects, divided, window):ranked()
end

---@param subject bs.Subject
---@param own bs.ProgramTotals
---@return boolean  it was watched throughout, and did not run
local function is_idle(subject, own)
  local was_watched = own.seconds > 0 and own.watched == own.seconds and not (own.gap or own.estimate)
  return was_watched
    and not next(own.groups)
    and not (subject.parent or subject.has_callbacks or subject.refusal)
end

---@param totals bs.ProgramCounterTotals
---@param window bs.Window
---@param request bs.ResultRequest
---@return bs.Counts
function Collector:result(totals, window, request)
  if not request.is_interval then
    return result_of(self, self.subjects.list, totals, window)
  end
  if self.running then
    self.methods:release_abandoned()
  end
  local idle = self.options.idle == false and {} or nil
  local present = lists.filter(self.subjects.list, function(subject)
    local own = totals.subjects[subject]
    if idle and own and is_idle(subject, own) then
      idle[#idle + 1] = subject.program
      return false
    end
    return not subject.ended or (own and (own.seconds > 0 or own.gap))
  end)
  local result = result_of(self, present, totals, window)
  result.idle = idle
  if self.options.forget then
    self.subjects:forget_ended()
  end
  self.subjects:merge_ended()
  return result
end

function Collector:close()
  stop_methods(self)
  self.methods:close()
  if self.payers then
    self.payers:close()
  end
end

---@param options bs.ProgramCounterOptions
---@return bs.Payers?  nil if the options do not ask who pays
local function open_payers(options)
  local split = BY_PAYER[options.by] and options.by --[[@as "comm"|"pid"|"cgroup"]]
  if split or options.pid or options.tid or options.cgroup then
    return require("bpfscript.measure.programs.payers").open(options, split)
  end
end

---@param options bs.ProgramCounterOptions
---@return bs.Session
function programs.open(options)
  options = check.options(options, OPTIONS, "bs.counters")
  if options.duty and not (options.duty > 0 and options.duty <= 100) then
    errors.misuse "duty: expected a percentage above 0 and up to 100"
  end
  local list = events.parse(options.events or DEFAULT_EVENTS)
  if not list[1] then
    errors.misuse "events: the list is empty"
  end
  local following, present = follower.open(options.program, true)
  local selected = subject_list.new(options.func, present)
  return session.open("counters on " .. following.title, options, function()
    local clock = lists.filter(list, function(event)
      return event.run_time
    end)[1]
    local payers = open_payers(options)
    local function open_methods()
      return methods.open(options, list, selected, following, payers)
    end
    return setmetatable({
      options = options,
      events = list,
      follower = following,
      payers = payers,
      methods = payers and errors.closing_on_failure(payers, open_methods) or open_methods(),
      nesting = options.nesting and clock and require("bpfscript.measure.programs.nesting").new(clock),
      subjects = selected,
    }, Collector)
  end)
end

return programs
