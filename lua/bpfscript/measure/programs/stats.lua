-- Method "stats": the kernel's own run statistics, which give runs and run-time for any program.

local calibration = require "bpfscript.measure.programs.calibration"
local cold_overhead = require "bpfscript.measure.programs.cold_overhead"
local core = require "bpfscript.core.statistics"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local program_totals = require "bpfscript.measure.programs.program_totals"
local wait = require "bpfscript.system.wait"

local stats = {}

-- Two sessions would keep each other's programs loaded for ever, so neither holds one that stays idle.
local HOLD_IDLE_SECONDS = 5
-- From this many programs on, one walk of the kernel's first shows which have run. It takes some time to load.
local MANY_PROGRAMS = 256

---@class bs.StatsWatch
---@field held? core.HeldProgram  so that its last runs can be read after its owner lets go
---@field runs number
---@field nanoseconds number
---@field time number
---@field ran number  when it was last seen to run
---@field cold bs.ColdOverhead

---@class bs.StatsMethod: bs.ProgramMethod
---@field events bs.Event[]
---@field clocks bs.Event[]  the run-time events
---@field watches table<bs.Subject, bs.StatsWatch>
---@field switch? { close: function }
---@field overhead number  in a tight loop
---@field package empties table<core.EmptyKind, bs.TimedEmpty>
---@field package watch_count integer
---@field package run_counts? core.RunCounts|false  false where the kernel cannot give them
local Stats = { name = "stats" }
Stats.__index = Stats

---@param id integer
---@return core.HeldProgram?  nil if it has been unloaded
local function hold(id)
  return (errors.catch("not_found", core.hold, id))
end

---@param id integer
---@return number? runs  nil if it has been unloaded
function stats.runs_of(id)
  local held = hold(id)
  if not held then
    return nil
  end
  return errors.finally(function()
    return (held:read())
  end, function()
    held:close()
  end)
end

---An empty program, and the overhead from cold caches of the programs that are called as it is.
---@class bs.TimedEmpty: bs.ColdOverheadSource
---@field method bs.StatsMethod
---@field id integer
---@field program core.EmptyProgram
---@field held core.HeldProgram
---@field runs number  as last read
---@field nanoseconds number
---@field cold bs.ColdOverhead
local Empty = {}
Empty.__index = Empty

---@param runs integer
---@return table<string, number> mean  under `time`
function Empty:time(runs)
  self.program:run(runs)
  local all_runs, all_nanoseconds = self.held:read()
  local mean = (all_nanoseconds - self.nanoseconds) / (all_runs - self.runs)
  self.runs, self.nanoseconds = all_runs, all_nanoseconds
  return { time = mean }
end

---@return table<string, number>, table<string, number>
function Empty:run_empty()
  return self:time(1), { time = self.method.overhead }
end

---@param subject bs.Subject
---@return number?
function Empty:runs_of(subject)
  local held = self.method.watches[subject].held
  return held and held:read() or stats.runs_of(subject.program.id)
end

---@param self bs.StatsMethod
---@param kind core.EmptyKind
---@return bs.TimedEmpty
local function empty_of(self, kind)
  if not self.empties[kind] then
    local program, id = core.load_empty(kind)
    local held = errors.closing_on_failure(program, core.hold, id)
    local empty = setmetatable(
      { method = self, id = id, program = program, held = held, runs = 0, nanoseconds = 0 },
      Empty
    )
    empty.cold = cold_overhead.new(empty)
    self.empties[kind] = empty
  end
  return self.empties[kind]
end

function Stats:calibrate()
  local overheads = calibration.repeated(function()
    return empty_of(self, "plain"):time(calibration.RUNS_PER_ROUND)
  end, { "time" })
  self.overhead = overheads.time
end

function Stats:start()
  self.switch = core.enable()
  self:calibrate()
end

---@return number due
function Stats:poll()
  local due = math.huge
  for _, empty in pairs(self.empties) do
    due = math.min(due, empty.cold:poll())
  end
  return due
end

---@param subject bs.Subject
---@param since? number  the program was loaded after this time, when statistics were on already
---@return boolean whole  none of its runs were missed
function Stats:watch(subject, since)
  local cold = empty_of(self, subject.program.type == "xdp" and "xdp" or "plain").cold
  local held = core.hold(subject.program.id)
  local watch =
    { held = held, cold = cold, runs = 0, nanoseconds = 0, time = since or wait.now(), ran = wait.now() }
  self.watch_count = self.watch_count + (self.watches[subject] and 0 or 1)
  self.watches[subject] = watch
  cold:watch(subject)
  if not since then
    watch.runs, watch.nanoseconds = held:read()
  end
  return since ~= nil
end

---@param subject bs.Subject
function Stats:collect_one(subject)
  local watch = self.watches[subject]
  local held = watch.held or hold(subject.program.id)
  if not held then
    subject.ended = true
    self:forget(subject)
    subject:record { gap = true }
    return
  end

  local now = wait.now()
  local all_runs, all_nanoseconds = held:read()
  local runs = all_runs - watch.runs
  local news = { seconds = now - watch.time, watched = now - watch.time }
  local overhead = self.overhead + (watch.cold:excess(subject, runs, news.seconds).time or 0)
  if runs > 0 then
    local events = program_totals.unmeasured(subject.probe_due and self.events or {}, runs)
    for _, clock in ipairs(self.clocks) do
      local raw = all_nanoseconds - watch.nanoseconds
      events[clock] = { eligible = runs, measured = runs, raw = raw, overhead = runs * overhead }
    end
    news.groups = { [program_totals.ALL] = { runs = runs, lost = 0, events = events } }
    watch.held = held
    watch.runs, watch.nanoseconds = all_runs, all_nanoseconds
    watch.ran = now
  elseif not watch.held then
    held:close()
  end
  watch.time = now
  subject:record(news)
end

---@param self bs.StatsMethod
---@return table<integer, number>  the runs of every program, by id; none where it is no gain, or cannot be had
local function runs_of_all(self)
  if self.run_counts == nil and self.watch_count >= MANY_PROGRAMS then
    self.run_counts = errors.try(core.run_counts) or false
  end
  local runs = self.run_counts and errors.try(self.run_counts.read, self.run_counts)
  if not runs then
    return {}
  end
  -- The walk reads the kernel's own records, so it is trusted only if it agrees on a program that has run.
  local empty = empty_of(self, "plain")
  return runs[empty.id] == empty.held:read() and runs or {}
end

function Stats:collect()
  local now = wait.now()
  local runs = runs_of_all(self)
  for subject, watch in pairs(self.watches) do
    if runs[subject.program.id] == watch.runs then
      watch.cold:pass(subject, now - watch.time)
      subject:record_idle(now - watch.time)
      watch.time = now
    else
      self:collect_one(subject)
    end
  end
end

---@param subject bs.Subject
---@return boolean  since it has been watched
function Stats:has_run(subject)
  return subject.runs > 0 or (stats.runs_of(subject.program.id) or 0) > self.watches[subject].runs
end

---@param subject bs.Subject
---@return boolean
function Stats:holds(subject)
  return self.watches[subject] ~= nil and self.watches[subject].held ~= nil
end

---Only letting go shows whether anything else keeps a program loaded.
---@param subject bs.Subject
---@param briefly? boolean  otherwise a program that stays is held again only once it runs
function Stats:let_go(subject, briefly)
  local watch = self.watches[subject]
  watch.held:close()
  watch.held = nil
  local held = hold(subject.program.id)
  if not held then
    subject.ended = true
    self:forget(subject)
  elseif briefly then
    watch.held = held
  else
    held:close()
  end
end

---@param idle bs.Subject[]
function Stats:release(idle)
  local now = wait.now()
  for _, subject in ipairs(idle) do
    if self:holds(subject) then
      self:let_go(subject, now - self.watches[subject].ran < HOLD_IDLE_SECONDS)
    end
  end
end

---@param subject bs.Subject
function Stats:forget(subject)
  local watch = self.watches[subject]
  if watch then
    self.watches[subject] = nil
    self.watch_count = self.watch_count - 1
    watch.cold:forget(subject)
    if watch.held then
      watch.held:close()
    end
  end
end

function Stats:stop()
  for subject in pairs(self.watches) do
    self:forget(subject)
  end
  for kind, empty in pairs(self.empties) do
    empty.held:close()
    empty.program:close()
    self.empties[kind] = nil
  end
  if self.run_counts then
    self.run_counts:close()
    self.run_counts = nil
  end
  if self.switch then
    self.switch:close()
  end
end

Stats.close = Stats.stop

---@param event bs.Event
---@return string? reason
function stats.cannot_count(_, event)
  return not event.run_time and "method stats gives run-time only" or nil
end

Stats.cannot_count = stats.cannot_count

---@param events bs.Event[]
---@return bs.StatsMethod
function stats.open(events)
  local clocks = lists.filter(events, function(event)
    return event.run_time
  end)
  return setmetatable(
    { events = events, clocks = clocks, watches = {}, empties = {}, overhead = 0, watch_count = 0 },
    Stats
  )
end

return stats
