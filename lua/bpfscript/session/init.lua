-- The life cycle of every kind of session, and its totals and intervals. A collector does the measuring.

local check = require "bpfscript.util.check"
local child = require "bpfscript.system.child"
local core = require "bpfscript.core.wait"
local duration = require "bpfscript.util.duration"
local errors = require "bpfscript.util.errors"
local sums = require "bpfscript.util.sums"
local wait = require "bpfscript.system.wait"

local session = {}

---What a result is for. All but the first are for a collector that keeps data beside the session's totals.
---@class bs.ResultRequest
---@field is_interval? boolean  the script asked for an interval
---@field whole? boolean  it has all that was not forgotten, and not only the current interval
---@field ends_interval? boolean  the next interval begins where it ends
---@field forgets? boolean  and everything before that is dropped

---The session calls `start` and `stop` in turns, and nothing after `close`. Before each `result` it calls
---`collect`, whether or not it is running.
---@class bs.Collector
---@field start fun(self: any)  also after `stop`
---@field stop fun(self: any)  from here on the machine pays nothing
---@field collect fun(self: any): bs.Sums  what is new since the last call; the session keeps the table
---@field result fun(self: any, totals: bs.Sums, window: bs.Window, request: bs.ResultRequest): any  of copies
---@field close fun(self: any)
---@field trim? fun(self: any, totals: bs.Sums)  removes or merges the keys of things that are gone
---@field poll? bs.Poll  cheap when idle
---@field stays_in_parent? boolean  a forked child lacks its threads, or would disturb its maps
---@field finished? fun(self: any): any  all its targets have ended
---@field events? fun(self: any, ...): bs.EventStream, bs.EventDecoder, any  is given the arguments of
---`session:events`, and gives back the one that is the duration or the options

-- The options that say what to measure.
local TARGETS = {
  program = "string|integer|table",
  pid = "integer|table",
  tid = "integer|table",
  child = "table",
  cgroup = "string|table",
  cpus = "string|integer|table",
}

---What was collected over some time.
---@class bs.Period
---@field totals? bs.Sums
---@field seconds number  for which the session ran
---@field start? number  in seconds since 1970

---@class bs.Session
---@field state "ready"|"running"|"stopped"|"closed"
---@field title string  what it measures
---@field child? bs.Child
---@field last? number  `read` reaches back only about this many seconds
---@field package process integer  that opened it
---@field package collector bs.Collector
---@field package cumulative boolean
---@field package past bs.Period  the intervals that have been taken
---@field package current bs.Period  since then
---@field package timed_until number  the time up to which `current.seconds` reaches
---@field package notifier? core.Notifier
---@field package streams table<bs.EventStream, boolean>  that `events` has been asked for
---@field package host_polled_at number
local Session = {}
Session.__index = Session

function Session:__tostring()
  return ("%s (%s)"):format(self.title, self.state)
end

---@param self bs.Session
---@return boolean?
local function was_forked(self)
  return self.collector.stays_in_parent and self.process ~= core.pid()
end

---@param self bs.Session
local function check_open(self)
  check.self(self, Session, "session")
  if self.state == "closed" then
    errors.misuse "the session is closed"
  elseif was_forked(self) then
    errors.misuse "the session belongs to the process that this one was forked from"
  end
end

---@param self bs.Session
---@return boolean
local function finished(self)
  if self.child then
    return self.child:ended()
  elseif self.collector.finished and self.collector:finished() then
    return true
  end
  return false
end

---@param self bs.Session
---@param for_host? boolean
---@return integer[] descriptors
---@return number due
local function poll(self, for_host)
  if was_forked(self) then
    -- A wait in a forked child must not touch the descriptors that it shares with the parent.
    return {}, math.huge
  end
  local descriptors, due
  if self.state == "running" and self.collector.poll then
    descriptors, due = self.collector:poll(for_host or self.notifier ~= nil)
  end
  descriptors, due = descriptors or {}, due or math.huge
  if self.child and not self.child:ended() then
    table.insert(descriptors, self.child.pidfd)
  end
  if self.notifier then
    local watched, wake_at = descriptors, due
    -- Only a host hears of events. Any other wait would spin on those that nobody is reading.
    if self.collector.events and self.state == "running" then
      local event_stream = require "bpfscript.session.event_stream"
      watched, wake_at = event_stream.watch(self.streams, descriptors, due, self.host_polled_at)
    end
    self.notifier:watch(watched, finished(self) and 0 or wake_at - wait.now())
  end
  return descriptors, due
end

---@param self bs.Session
local function advance_clock(self)
  if self.state == "running" then
    local now = wait.now()
    self.current.seconds = self.current.seconds + now - self.timed_until
    self.timed_until = now
  end
end

---@param period bs.Period
---@param totals bs.Sums  which the period may take for its own
local function add_totals(period, totals)
  period.totals = period.totals and sums.add(period.totals, totals) or totals
end

---@param self bs.Session
local function collect(self)
  advance_clock(self)
  local collector = self.collector
  local news = collector:collect()
  add_totals(self.current, news)
  if collector.trim then
    collector:trim(self.current.totals)
    if self.past.totals then
      collector:trim(self.past.totals)
    end
  end
end

---@return bs.Session self
function Session:start()
  check_open(self)
  if self.state == "running" then
    return self
  end
  wait.go_on()
  self.collector:start()
  self.state, self.timed_until = "running", wait.now()
  self.current.start = self.current.start or core.wall_clock()
  wait.register(self, poll)
  if self.child then
    self.child.awaited[self] = nil
    if not next(self.child.awaited) then
      self.child:start()
    end
  end
  poll(self)
  return self
end

---@return bs.Session self
function Session:stop()
  check_open(self)
  if self.state == "running" then
    advance_clock(self)
    self.state = "stopped"
    wait.unregister(self)
    self.collector:stop()
  end
  return self
end

---@param self bs.Session
---@return bs.Period  the past and the current interval together
local function whole_period(self)
  local past, current = self.past, self.current
  local totals = current.totals --[[@as bs.Sums]]
  if past.totals then
    totals = sums.add(sums.add({}, past.totals), totals)
  end
  return { totals = totals, start = past.start or current.start, seconds = past.seconds + current.seconds }
end

---@param self bs.Session
---@param period bs.Period
---@param request bs.ResultRequest
---@return any result
local function result_of(self, period, request)
  local window = { start = period.start, length = math.floor(period.seconds * 1e9) }
  return self.collector:result(period.totals, window, request)
end

---@return any result  everything since the first start
function Session:read()
  check_open(self)
  collect(self)
  return result_of(self, whole_period(self), { whole = true })
end

---For a loop that keeps its own time: what `every` gives, but at once.
---@param options? { keep: boolean?, whole: boolean? }
---@return any result  what came since the last call
function Session:take(options)
  check_open(self)
  options = check.options(options, { keep = "boolean", whole = "boolean" }, "take")
  local forgets = not (self.cumulative or options.keep)
  local whole = options.whole or forgets
  local now = core.wall_clock()
  collect(self)
  local past, ended = self.past, self.current
  local taken = whole and whole_period(self) or ended
  self.current = { seconds = 0 }
  if self.state == "running" then
    self.current.start = now
  end
  if forgets then
    self.past = { seconds = 0 }
  else
    past.start, past.seconds = past.start or ended.start, past.seconds + ended.seconds
    add_totals(past, ended.totals)
  end
  local request = { is_interval = not options.whole, whole = whole, ends_interval = true, forgets = forgets }
  return result_of(self, taken, request)
end

---@param self bs.Session
---@param deadline number
---@return boolean more  the deadline came first
local function measure_until(self, deadline)
  if self.child then
    self.child:start()
  end
  local outcome = wait.block {
    deadline = deadline,
    done = function()
      return self.state ~= "running" or finished(self)
    end,
  }
  return outcome == "deadline"
end

---@param self bs.Session
---@param seconds number  that it was to run
local function conclude(self, seconds)
  self:stop()
  if seconds == math.huge and not self.child then
    wait.interrupt_was_awaited()
  end
end

---Measures until the time is up, the targets end or Ctrl-C comes.
---@param length? bs.Duration
---@return any result
function Session:run(length)
  check_open(self)
  local seconds = duration.seconds(length or math.huge, "run")
  errors.finally(function()
    self:start()
    measure_until(self, wait.now() + seconds)
  end, function()
    conclude(self, seconds)
  end)
  return self:read()
end

---Like `run`, but gives what came in each period. The last one may be shorter.
---@param period bs.Duration
---@param length? bs.Duration
---@return fun(): any
function Session:every(period, length)
  check_open(self)
  local step = duration.period(period, "every")
  local seconds = duration.seconds(length or math.huge, "every")
  if self.state ~= "ready" then
    self:take()
  end
  self:start()

  local started = wait.now()
  return function()
    if self.state ~= "running" then
      return nil
    end
    local due = wait.next_on_grid(started, step)
    local last = due >= started + seconds * (1 - 1e-9)
    if wait.interrupted() or not measure_until(self, math.min(due, started + seconds)) or last then
      conclude(self, seconds)
    end
    return self:take()
  end
end

---@param self bs.Session
---@param stream bs.EventStream
---@param seconds number
---@return fun(may_wait: boolean): boolean  which stops the session and returns false when its time has come
local function running_for(self, stream, seconds)
  local deadline = wait.now() + seconds
  local function is_over()
    return self.state ~= "running" or finished(self)
  end
  return function(may_wait)
    if self.state == "running" and not wait.interrupted() then
      stream:wait(may_wait and deadline or 0, is_over)
    end
    if self.state == "closed" then
      return false
    elseif is_over() or wait.interrupted() or wait.now() >= deadline then
      conclude(self, seconds)
    end
    return self.state == "running"
  end
end

---Like `run`, but gives each event as it comes, and at the end those that are left.
---@param ... any  what the kind of session takes, and then a duration or `{ duration, wait }`
---@return fun(): any
function Session:events(...)
  check_open(self)
  if not self.collector.events then
    errors.misuse("events: this kind of session has none (%s)", self.title)
  end
  local stream, decode, options = self.collector:events(...)
  if type(options) ~= "table" then
    options = { duration = options }
  end
  check.options(options, { duration = "number|string", wait = "boolean" }, "events")
  local seconds = duration.seconds(options.duration or math.huge, "events")
  self.streams[stream] = true
  if options.wait == false then
    if options.duration then
      errors.misuse "events: a duration cannot be combined with wait = false"
    end
    return stream:iterate(self, decode, nil, poll)
  end
  -- There is nothing to start on once the targets have ended, but there may be events left.
  if self.state == "ready" or not finished(self) then
    self:start()
  end
  if self.child then
    self.child:start()
  end
  return stream:iterate(self, decode, running_for(self, stream, seconds), poll)
end

---A descriptor for a host's own event loop: call `poll` whenever it is readable.
---@return integer
function Session:fd()
  check_open(self)
  self.notifier = self.notifier or core.notifier()
  poll(self)
  return self.notifier:fd()
end

---Does the work that is due, and does not wait for more.
---@return boolean finished  its command or its targets have ended
function Session:poll()
  check_open(self)
  self.host_polled_at = wait.now()
  poll(self, true)
  return finished(self)
end

function Session:close()
  check.self(self, Session, "session")
  if self.state == "closed" then
    return
  end
  self.state = "closed"
  self.past.totals, self.current.totals = nil, nil
  wait.unregister(self)
  if self.child then
    self.child.awaited[self] = nil
  end
  if self.notifier then
    self.notifier:close()
    self.notifier = nil
  end
  self.collector:close()
end

---The target keys and a kind of session's own.
---@param own table<string, string|string[]>
---@return table<string, string|string[]>
function session.schema(own)
  for key, rule in pairs(TARGETS) do
    own[key] = rule
  end
  return own
end

---@param title string  what it measures, such as "counters on xdp_lb"
---@param options { child: bs.Child?, cumulative: boolean?, last: bs.Duration? }  a child's end ends the measurement
---@param open fun(): bs.Collector
---@return bs.Session
function session.open(title, options, open)
  if options.child ~= nil and not child.is(options.child) then
    errors.misuse "child: expected what bs.spawn returns"
  end
  wait.expect_interrupts()
  local self = setmetatable({
    title = title,
    collector = open(),
    child = options.child,
    cumulative = options.cumulative ~= false,
    last = options.last and duration.seconds(options.last, "last"),
    process = core.pid(),
    state = "ready",
    streams = {},
    host_polled_at = 0,
    past = { seconds = 0 },
    current = { seconds = 0 },
  }, Session)
  if self.child then
    self.child.awaited[self] = true
  end
  return self
end

return session
