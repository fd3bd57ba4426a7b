-- The methods that one session has running, and which of them watches each meter.

local choice = require "bpfscript.measure.programs.method_choice"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local programs = require "bpfscript.core.programs"
local tally = require "bpfscript.measure.programs.program_totals"
local wait = require "bpfscript.system.wait"

local methods = {}

---@class bs.ProgramMethod
---@field name string
---@field start fun(self: any)
---@field calibrate fun(self: any)
---@field watch fun(self: any, meter: bs.Meter, since: number?): boolean  see the stats method's
---@field collect fun(self: any)  tells each meter what is new
---@field poll fun(self: any): due: number
---@field release fun(self: any, idle: bs.Meter[])  measuring keeps a program loaded; lets go of abandoned ones
---@field forget fun(self: any, meter: bs.Meter)
---@field stop fun(self: any)  forgets the meters
---@field close fun(self: any)
---@field cannot_count fun(self: any, event: bs.Event): string?

-- A newcomer that has not run by now is taken to be set up.
local SET_UP_SECONDS = 10

---@class bs.Methods
---@field callbacks bs.CallbackMethod
---@field package options bs.ProgramCounterOptions
---@field package meters bs.Meters
---@field package choice bs.MethodChoice
---@field package stats bs.StatsMethod
---@field package extensions? bs.ExtensionMethod
---@field package sampler? bs.ProgramSampler
---@field package running bs.ProgramMethod[]
---@field package started table<bs.ProgramMethod, number>  when each of those was
local Methods = {}
Methods.__index = Methods

---@param self bs.Methods
---@param method bs.ProgramMethod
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
---@param meter bs.Meter
---@return bs.ProgramMethod[]  to try in turn
local function methods_for(self, meter)
  if meter.probe_due then
    return { self.stats }
  elseif meter.program.type ~= "ext" then
    return lists.extend({ self.choice.probe }, { not self.choice.probes_only and self.stats or nil })
  elseif not self.choice.probe then
    self.extensions = self.extensions
      or require("bpfscript.measure.programs.extensions").new(self.stats.clocks, self.options.frugal)
  end
  return { self.choice.probe or self.extensions }
end

---@param self bs.Methods
---@param meter bs.Meter  which has no probe that counts its events
local function watch_samples(self, meter)
  if self.sampler then
    ensure_running(self, self.sampler)
    self.sampler:watch(meter)
  end
end

---@param self bs.Methods
---@param method bs.ProgramMethod
---@param meter bs.Meter
---@param loaded_since? number
---@return boolean whole
local function watch_by(self, method, meter, loaded_since)
  local sampled = self.sampler and method ~= self.choice.probe and not meter.probe_due
  ensure_running(self, method)
  if sampled then
    ensure_running(self, self.sampler)
  end
  -- The statistics remember runs from before now, but no samples were kept of those.
  local remembered = loaded_since and loaded_since >= self.started[method]
  local whole =
    method:watch(meter, remembered and not (sampled and self.sampler:is_sampling()) and loaded_since or nil)
  if sampled then
    watch_samples(self, meter)
  end
  return whole
end

---@param self bs.Methods
---@param meter bs.Meter
---@param loaded_since? number
---@return boolean whole  no run of it was missed
local function watch(self, meter, loaded_since)
  local failure = self.choice.refusal
  for _, method in ipairs(methods_for(self, meter)) do
    local whole, refusal = errors.try(watch_by, self, method, meter, loaded_since)
    if not refusal then
      meter.method, meter.refusal = method, failure
      return whole
    elseif refusal.kind == "not_found" then
      meter.method, meter.ended = meter.method or method, true
      return false
    elseif method == self.stats or (refusal.kind ~= "unsupported" and refusal.kind ~= "bad_data") then
      error(refusal)
    end
    failure = choice.cannot_probe(meter.program, refusal)
  end
  meter.method, meter.refusal = nil, failure
  return true
end

---A callback is probed if its program is, which gives it the same events.
---@param self bs.Methods
---@param parent bs.Meter
---@param name string
---@return bs.Meter
local function watch_callback(self, parent, name)
  local meter, probe = self.meters:of_callback(parent, name), self.choice.probe
  local probed = probe and parent.method == probe and not select(2, errors.try(probe.watch, probe, meter))
  meter.method = probed and probe or self.callbacks
  if not probed then
    watch_samples(self, meter)
  end
  return meter
end

---@param self bs.Methods
---@param watched bs.Meter[]
---@param late boolean
local function look_for_callbacks(self, watched, late)
  local whole_programs = lists.filter(watched, function(meter)
    return meter.method and not meter.ended and not meter.func
  end)
  self.callbacks:watch_all(whole_programs, late)
end

---@param meter bs.Meter
---@param event bs.Event
---@return string method
---@return string? obstacle  why the event cannot be counted on this program
function Methods:method_for(meter, event)
  local method = meter.probe_due and self.choice.probe
    or meter.method
    or (meter.refusal == nil and (self.choice.probe or self.stats))
  if not method then
    return "probe", meter.refusal.message
  elseif method ~= self.choice.probe and not event.run_time and self.sampler then
    local obstacle = self.sampler:cannot_count(event)
    return "sample",
      obstacle and meter.refusal and ("%s, and %s"):format(meter.refusal.message, obstacle) or obstacle
  end
  local obstacle = method:cannot_count(event)
  return method.name,
    obstacle and method == self.stats and meter.refusal and meter.refusal.message or obstacle
end

---@return string[]
function Methods:notes()
  return self.sampler and self.sampler:notes() or {}
end

---A probe on a program that its owner is still setting up would make the owner's freplace fail, as libxdp's
---does. So the statistics count a newcomer until it runs.
function Methods:probe_newcomers()
  local probe, stats = self.choice.probe, self.stats
  if not (probe and self.started[stats]) then
    return
  end
  for _, meter in ipairs(self.meters.list) do
    local waits = meter.probe_due and stats.watches[meter]
    if waits and (stats:has_run(meter) or wait.now() >= meter.probe_due) then
      local _, refusal = errors.try(probe.watch, probe, meter)
      stats:collect_one(meter)
      meter.probe_due = nil
      if refusal then
        meter.refusal = choice.cannot_probe(meter.program, refusal)
        watch_samples(self, meter)
      else
        probe:discard(meter)
        stats:forget(meter)
        meter.method = probe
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
end

---@param first_time boolean  a program that cannot be measured as was asked is then an error
function Methods:watch_present(first_time)
  local present = lists.filter(self.meters.list, function(meter)
    return not meter.ended and not meter.parent
  end)
  for _, meter in ipairs(present) do
    meter.probe_due = nil
    watch(self, meter)
    if self.choice.strict and meter.refusal and first_time then
      error(meter.refusal)
    end
  end
  look_for_callbacks(self, present, false)
end

---@param added bs.Meter[]
---@param follower bs.Follower
function Methods:watch_newcomers(added, follower)
  for _, meter in ipairs(added) do
    -- One that returns to its device has some of its runs in its meter already.
    local since = not meter.method and follower:loaded_since(meter.program.id) or nil
    local can_wait = self.choice.probe and not self.choice.probes_only and meter.program.type ~= "ext"
    meter.probe_due = can_wait and wait.now() + SET_UP_SECONDS or nil
    tally.record(meter, { gap = not watch(self, meter, since) })
  end
  look_for_callbacks(self, added, true)
end

---@param meter bs.Meter
function Methods:forget(meter)
  for _, method in ipairs(self.running) do
    method:forget(meter)
  end
end

---The sampler asks how often each program has run, so it comes last.
function Methods:collect()
  for _, method in ipairs(self.running) do
    if method ~= self.sampler then
      method:collect()
    end
  end
  self.callbacks:collect()
  if self.started[self.sampler] then
    self.sampler:collect()
  end
end

function Methods:release_abandoned()
  local idle = self.meters:take_idle()
  for _, method in ipairs(self.running) do
    method:release(idle)
  end
  for _, meter in ipairs(idle) do
    meter.ended = meter.ended or not meter.method and not programs.describe({ meter.program.id })[1]
  end
end

function Methods:calibrate()
  for _, method in ipairs(self.running) do
    method:calibrate()
  end
end

---@return integer[] descriptors
---@return number due
function Methods:poll()
  local due = self.callbacks:poll()
  for _, method in ipairs(self.running) do
    due = math.min(due, method:poll())
  end
  return self.sampler and self.sampler:drain() or {}, due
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
  for _, method in pairs { self.choice.probe, self.extensions, self.sampler } do
    method:close()
  end
end

---@param options bs.ProgramCounterOptions
---@param events bs.Event[]
---@param meters bs.Meters
---@param everything boolean  the selector is `all`
---@return bs.Methods
function methods.open(options, events, meters, everything)
  local selected = lists.map(meters.list, function(meter)
    return meter.program
  end)
  local stats = require("bpfscript.measure.programs.stats").open(events)
  local chosen = choice.make(options, events, selected, everything)
  local self = setmetatable({
    options = options,
    meters = meters,
    choice = chosen,
    stats = stats,
    sampler = not chosen.probes_only and choice.sampler(options, events, stats) or nil,
    running = {},
    started = {},
  }, Methods)
  self.callbacks = require("bpfscript.measure.programs.callbacks").new(events, function(parent, name)
    return watch_callback(self, parent, name)
  end, options)
  return self
end

return methods
