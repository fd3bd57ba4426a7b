-- bs.counters on BPF programs: keeps a meter on each selected program as programs come and go.

local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local events = require "bpfscript.events"
local follower = require "bpfscript.bpf.follower"
local lists = require "bpfscript.util.lists"
local meters = require "bpfscript.measure.programs.meters"
local methods = require "bpfscript.measure.programs.methods"
local rows = require "bpfscript.measure.programs.program_rows"
local selector = require "bpfscript.bpf.selector"
local session = require "bpfscript.session"
local tally = require "bpfscript.measure.programs.program_totals"
local wait = require "bpfscript.system.wait"

local program_counters = {}

---@class bs.ProgramCounterOptions: bs.ProbeOptions
---@field program bs.Selector
---@field child? bs.Child  ends the measurement
---@field events? string|string[]
---@field method? "auto"|"probe"|"stats"|"sample"
---@field func? string
---@field forget? boolean  an unloaded program leaves the totals once an interval has shown its end
---@field sum? boolean  one row for each event
---@field frugal? boolean  measures callbacks and freplace programs in bursts, where they would cost too much
---@field nesting? boolean  finds out which programs run inside others

local OPTIONS = {
  program = "string|integer|table",
  child = "table",
  events = "string|table",
  method = { "auto", "probe", "stats", "sample" },
  hist = "boolean",
  by = { "retval", "cpu" },
  func = "string",
  duty = "number",
  sum = "boolean",
  forget = "boolean",
  nesting = "boolean",
  frugal = "boolean",
  -- Probes read counters of their own, so these two are taken and change nothing.
  shared = "boolean|table",
  attr_map = "string",
}

local DEFAULT_EVENTS = "run-time,cycles,instructions"
-- The first collection comes early, since it shows which programs run and so what else must be measured.
local FIRST_COLLECT_SECONDS, COLLECT_SECONDS, CALIBRATE_SECONDS = 0.1, 1, 60

---@class bs.ProgramCollector: bs.Collector
---@field options bs.ProgramCounterOptions
---@field events bs.Event[]
---@field follower bs.Follower
---@field methods bs.Methods
---@field nesting? bs.Nesting
---@field meters bs.Meters
---@field seconds { total: number, pending: number, until_time: number? }
---@field due { collect: number, calibrate: number }
local Collector = {}
Collector.__index = Collector

---@return string[]
function Collector:warnings()
  local warnings = {}
  local function warn(failure, words)
    warnings[#warnings + 1] = failure and ("%s: %s"):format(words, failure.message) or nil
  end
  warn(self.follower.failure, "the selector cannot be followed")
  warn(self.methods.callbacks.failure, "the callbacks of timers and work queues are left out")
  warn(self.nesting and self.nesting.failure, "programs that run inside others may be counted twice")
  return warnings
end

---@param self bs.ProgramCollector
local function collect(self)
  if self.seconds.until_time then
    local now = wait.now()
    tally.add(
      self.seconds,
      { total = now - self.seconds.until_time, pending = now - self.seconds.until_time }
    )
    self.seconds.until_time, self.due.collect = now, now + COLLECT_SECONDS
    self.methods:collect()
    self.meters:charge_holders()
    if self.nesting then
      self.nesting:collect(self.meters.list)
    end
  end
end

---@param self bs.ProgramCollector
---@param thorough? boolean
local function follow(self, thorough)
  local change = self.follower:look(thorough)
  if change.removed[1] then
    collect(self)
  end
  local added, removed = self.meters:apply(change)
  for _, meter in ipairs(removed) do
    self.methods:forget(meter)
  end
  -- An freplace program is measured by way of its holder.
  local extends = lists.filter(change.added, function(program)
    return program.type == "ext"
  end)[1]
  if change.placed or extends then
    self.meters:locate_new()
  end
  if self.seconds.until_time then
    self.methods:watch_newcomers(added, self.follower)
    self.methods:probe_newcomers()
  end
end

---@param self bs.ProgramCollector
local function stop_methods(self)
  self.methods:stop()
  if self.nesting then
    self.nesting:stop()
  end
  self.seconds.until_time = nil
end

---@param self bs.ProgramCollector
local function start_methods(self)
  self.methods:start()
  follow(self, true)
  self.methods:watch_present(self.seconds.total == 0)
end

function Collector:start()
  local ok, failure = pcall(start_methods, self)
  if not ok then
    stop_methods(self)
    error(failure, 0)
  end
  local now = wait.now()
  self.seconds.until_time = now
  self.due = {
    collect = now + FIRST_COLLECT_SECONDS,
    calibrate = now + CALIBRATE_SECONDS,
  }
end

---@param self bs.ProgramCollector
local function catch_up(self)
  if self.seconds.until_time then
    follow(self, true)
    collect(self)
  end
end

function Collector:stop()
  local ok, failure = pcall(catch_up, self)
  stop_methods(self)
  return ok or error(failure, 0)
end

function Collector:poll()
  if wait.now() >= self.follower.due then
    follow(self)
  end
  if wait.now() >= self.due.collect then
    collect(self)
    self.meters:locate_when_due()
    self.methods:release_abandoned()
    self.meters:fold_ended()
  end
  if wait.now() >= self.due.calibrate then
    self.due.calibrate = wait.now() + CALIBRATE_SECONDS
    self.methods:calibrate()
  end
  local descriptors, due = self.methods:poll()
  return descriptors, math.min(due, self.follower.due, self.due.collect)
end

function Collector:collect()
  catch_up(self)
  self.meters:locate_new()
  return {}
end

function Collector:result(_, _, is_interval)
  if not is_interval then
    return rows.result(self, self.meters.list, "total", self.seconds.total)
  elseif self.seconds.until_time then
    self.methods:release_abandoned()
  end
  local result = rows.result(self, self.meters:in_interval(), "pending", self.seconds.pending)
  self.seconds.pending = 0
  self.meters:begin_interval(self.options.forget)
  return result
end

function Collector:close()
  stop_methods(self)
  self.methods:close()
end

---@param options bs.ProgramCounterOptions
---@return bs.Session
function program_counters.open(options)
  options = check.options(options, OPTIONS, "bs.counters")
  if options.duty and not (options.duty > 0 and options.duty <= 100) then
    errors.misuse "duty: expected a percentage above 0 and up to 100"
  end
  local list = events.parse(options.events or DEFAULT_EVENTS)
  local terms = selector.parse(list[1] and options.program or errors.misuse "events: the list is empty")
  local following = follower.new(terms)
  local first = following:look()
  if first.unmatched then
    error(selector.no_match(first.unmatched))
  end
  local selected = meters.new(options.func, first.added)
  local everything = lists.filter(terms, function(term)
    return not next(term)
  end)[1] ~= nil

  local title = "counters on " .. table.concat(lists.map(terms, selector.describe), ", ")
  return session.open(title, options, function()
    local clock = lists.filter(list, function(event)
      return event.run_time
    end)[1]
    return setmetatable({
      options = options,
      events = list,
      follower = following,
      methods = methods.open(options, list, selected, everything),
      nesting = options.nesting and clock and require("bpfscript.measure.programs.nesting").new(clock),
      meters = selected,
      seconds = { total = 0, pending = 0 },
    }, Collector)
  end)
end

return program_counters
