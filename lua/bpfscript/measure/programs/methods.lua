-- The methods that one session has running, and which of them watches each subject.

local core = require "bpfscript.core.programs"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local method_choice = require "bpfscript.measure.programs.method_choice"
local wait = require "bpfscript.system.wait"

local methods = {}

---@class bs.ProgramMethod
---@field name string
---@field start fun(self: any)
---@field calibrate fun(self: any)
---@field watch fun(self: any, subject: bs.Subject, since: number?): boolean  see the stats method's
---@field collect fun(self: any)  records what is new in each subject
---@field poll fun(self: any): due: number
---@field release fun(self: any, idle: bs.Subject[])  measuring keeps a program loaded; lets go of abandoned ones
---@field forget fun(self: any, subject: bs.Subject)
---@field stop fun(self: any)  forgets the subjects
---@field close fun(self: any)
---@field cannot_count fun(self: any, event: bs.Event): string?

-- A new program that has not run by now is taken to be set up.
local SET_UP_SECONDS = 10

---@class bs.Methods
---@field callbacks bs.CallbackMethod
---@field package options bs.ProgramCounterOptions
---@field package subjects bs.SubjectList
---@field package follower bs.Follower
---@field package payers? bs.Payers
---@field package choice bs.MethodChoice
---@field package stats bs.StatsMethod
---@field package guard? bs.ProbeGuard  where probes were not asked for
---@field package extensions? bs.ExtensionMethod
---@field sample? bs.SampleMethod
---@field busy_payers? bs.BusyPayers
---@field package running (bs.ProgramMethod|bs.ProbeGuard)[]
---@field package started table<bs.ProgramMethod|bs.ProbeGuard, number>  when each of those was
local Methods = {}
Methods.__index = Methods

---@param self bs.Methods
---@param method bs.ProgramMethod|bs.ProbeGuard
local function ensure_running(self, method)
  if not self.started[method] then
    local ok, failure = pcall(method.start, method)
    if not ok then
      method:stop()
      error(failure, 0)
    end
    table.insert(self.running, method)
    self.started[method] = wait.now()
  end
end

---@param self bs.Methods
---@param subject bs.Subject
---@return bs.ProgramMethod[]  to try in turn
local function methods_for(self, subject)
  local probe = self.choice.probe
  if subject.probe_due then
    return { self.stats }
  elseif probe and (self.choice.probes_only or subject.program.type == "ext") then
    return { probe }
  elseif probe then
    return { probe, self.stats }
  elseif subject.program.type ~= "ext" then
    return { self.stats }
  end
  self.extensions = self.extensions
    or require("bpfscript.measure.programs.extensions").new(self.stats.clocks, self.options.frugal)
  return { self.extensions }
end

---@param self bs.Methods
---@param subject bs.Subject  which has no probe that counts its events
local function watch_samples(self, subject)
  if self.sample then
    ensure_running(self, self.sample)
    self.sample:watch(subject)
  end
end

---@param self bs.Methods
---@param method bs.ProgramMethod
---@param subject bs.Subject
---@param loaded_since? number
---@return boolean whole
local function watch_by(self, method, subject, loaded_since)
  local sampled = self.sample and method ~= self.choice.probe and not subject.probe_due
  ensure_running(self, method)
  if sampled then
    ensure_running(self, self.sample)
  end
  -- The statistics remember runs from before now, but no samples were kept of those.
  if loaded_since and (loaded_since < self.started[method] or (sampled and self.sample:is_sampling())) then
    loaded_since = nil
  end
  if self.guard and method == self.choice.probe then
    return self.guard:watch(subject)
  end
  local whole = method:watch(subject, loaded_since)
  if sampled then
    watch_samples(self, subject)
  end
  return whole
end

---@param self bs.Methods
---@param subject bs.Subject
---@param loaded_since? number
---@return boolean whole  no run of it was missed
local function watch(self, subject, loaded_since)
  local failure = self.choice.refusal
  for _, method in ipairs(methods_for(self, subject)) do
    local whole, refusal = errors.try(watch_by, self, method, subject, loaded_since)
    if not refusal then
      subject.method, subject.refusal = method, failure
      return whole
    elseif refusal.kind == "not_found" then
      subject.method = subject.method or method
      subject.ended = true
      return false
    elseif method == self.stats or (refusal.kind ~= "unsupported" and refusal.kind ~= "bad_data") then
      error(refusal)
    end
    failure = method_choice.cannot_probe(subject.program, refusal)
  end
  subject.method, subject.refusal = nil, failure
  return true
end

---A callback is probed if its program is, which gives it the same events.
---@param self bs.Methods
---@param parent bs.Subject
---@param name string
---@return bs.Subject
local function watch_callback(self, parent, name)
  local subject = self.subjects:of_callback(parent, name)
  local probe = self.choice.probe
  if probe and parent.method == probe then
    local _, refusal = errors.try(probe.watch, probe, subject)
    if not refusal then
      subject.method = probe
      return subject
    end
  end
  subject.method = self.callbacks
  watch_samples(self, subject)
  return subject
end

---@param self bs.Methods
---@param watched bs.Subject[]
---@param late boolean
local function look_for_callbacks(self, watched, late)
  local whole_programs = lists.filter(watched, function(subject)
    return subject.method and not subject.ended and not subject.func
  end)
  self.callbacks:watch_all(whole_programs, late)
end

---@param subject bs.Subject
---@param event bs.Event
---@return string method
---@return string? obstacle  why the event cannot be counted on this program
function Methods:method_for(subject, event)
  local method, refusal = subject.method, subject.refusal
  if subject.too_busy then
    method = self.stats
  elseif subject.probe_due or not (method or refusal) then
    method = self.choice.probe or self.stats
  end
  if not method then
    return "probe", assert(refusal).message
  elseif subject.too_busy and self.busy_payers.failure and not event.run_time then
    return "sample", self.busy_payers.failure.message
  elseif method ~= self.choice.probe and (self.payers or not event.run_time) and self.sample then
    local obstacle = self.sample:cannot_count(event)
    if obstacle and refusal then
      obstacle = ("%s, and %s"):format(refusal.message, obstacle)
    end
    return "sample", obstacle
  end
  local obstacle = method:cannot_count(event)
  if obstacle and refusal and method == self.stats then
    obstacle = refusal.message
  end
  return method.name, obstacle
end

---A probe on a program that its owner is still setting up would make the owner's freplace fail, as libxdp's
---does. So the statistics count a new program until it runs.
function Methods:probe_those_due()
  local probe, stats = self.choice.probe, self.stats
  if not (probe and self.started[stats]) then
    return
  end
  for _, subject in ipairs(self.subjects.list) do
    local waits = subject.probe_due and stats.watches[subject]
    if waits and (stats:has_run(subject) or wait.now() >= subject.probe_due) then
      local _, refusal = errors.try(probe.watch, probe, subject)
      stats:collect_one(subject)
      subject.probe_due = nil
      if refusal then
        subject.refusal = method_choice.cannot_probe(subject.program, refusal)
        watch_samples(self, subject)
      else
        probe:discard(subject)
        if self.guard then
          self.guard:adopt(subject)
        end
        stats:forget(subject)
        subject.method = probe
      end
    end
  end
  if not next(stats.watches) then
    stats:stop()
    self.started[stats] = nil
    self.running = lists.filter(self.running, function(method)
      return method ~= stats
    end)
  end
end

---Statistics have to be on before the selector is looked at, so that they cover what is loaded after that.
function Methods:start()
  ensure_running(self, self.choice.probe or self.stats)
  if self.guard then
    ensure_running(self, self.guard)
  end
end

---@param first_time boolean  a program that cannot be measured as was asked is then an error
function Methods:watch_present(first_time)
  local present = lists.filter(self.subjects.list, function(subject)
    return not subject.ended and not subject.parent
  end)
  if self.guard then
    self.guard:survey(present)
  end
  for _, subject in ipairs(present) do
    subject.probe_due = nil
    watch(self, subject)
    if self.choice.strict and subject.refusal and first_time then
      error(subject.refusal)
    end
  end
  look_for_callbacks(self, present, false)
end

---@param added bs.Subject[]
function Methods:watch_added(added)
  for _, subject in ipairs(added) do
    -- One that returns to its device has some of its runs in its subject already.
    local since
    if not subject.method then
      since = self.follower:loaded_since(subject.program.id)
    end
    local can_wait = self.choice.probe and not self.choice.probes_only and subject.program.type ~= "ext"
    subject.probe_due = can_wait and wait.now() + SET_UP_SECONDS or nil
    subject:record { gap = not watch(self, subject, since) }
  end
  look_for_callbacks(self, added, true)
end

---@param subject bs.Subject
function Methods:forget(subject)
  for _, method in ipairs(self.running) do
    method:forget(subject)
  end
end

---Method sample asks how often each program has run, so it comes last.
function Methods:collect()
  for _, method in ipairs(self.running) do
    if method ~= self.sample then
      method:collect()
    end
  end
  self.callbacks:collect()
  if self.started[self.sample] then
    self.sample:collect()
  end
end

function Methods:release_abandoned()
  local idle = self.subjects:take_idle()
  for _, method in ipairs(self.running) do
    method:release(idle)
  end
  for _, subject in ipairs(idle) do
    if not subject.ended and not subject.method then
      subject.ended = not core.describe({ subject.program.id })[1]
    end
  end
end

function Methods:calibrate()
  for _, method in ipairs(self.running) do
    method:calibrate()
  end
end

---@return number due
function Methods:poll()
  local due = self.callbacks:poll()
  for _, method in ipairs(self.running) do
    due = math.min(due, method:poll())
  end
  return due
end

function Methods:stop()
  for _, method in ipairs(self.running) do
    method:stop()
  end
  self.callbacks:stop()
  self.running, self.started = {}, {}
end

function Methods:close()
  self:stop()
  for _, method in pairs { self.choice.probe, self.extensions, self.sample } do
    method:close()
  end
end

---@param self bs.Methods
---@return bs.BusyPayers
local function open_busy_payers(self)
  return require("bpfscript.measure.programs.busy_payers").new {
    probe = self.choice.probe,
    stats = self.stats,
    sample = self.sample,
    ensure_running = function(method)
      ensure_running(self, method)
    end,
  }
end

---@param options bs.ProgramCounterOptions
---@param events bs.Event[]
---@param subjects bs.SubjectList
---@param follower bs.Follower
---@param payers? bs.Payers
---@return bs.Methods
function methods.open(options, events, subjects, follower, payers)
  local selected = lists.map(subjects.list, function(subject)
    return subject.program
  end)
  local stats = require("bpfscript.measure.programs.stats").open(events)
  local chosen = method_choice.make(options, events, selected, follower.selects_all, payers)
  local self = setmetatable({
    options = options,
    subjects = subjects,
    follower = follower,
    payers = payers,
    choice = chosen,
    stats = stats,
    running = {},
    started = {},
  }, Methods)
  if not chosen.probes_only then
    self.sample = method_choice.open_sample(options, events, stats, follower, payers)
    if chosen.probe then
      self.busy_payers = payers and open_busy_payers(self)
      self.guard = require("bpfscript.measure.programs.probe_guard").new(chosen.probe, self.busy_payers)
    end
  end
  self.callbacks = require("bpfscript.measure.programs.callbacks").new(events, function(parent, name)
    return watch_callback(self, parent, name)
  end, options)
  return self
end

return methods
