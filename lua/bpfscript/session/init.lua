-- The life cycle that every kind of session has. What is measured is its collector's business.

local check = require "bpfscript.util.check"
local children = require "bpfscript.system.child"
local core = require "bpfscript.core.wait"
local duration = require "bpfscript.util.duration"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local wait = require "bpfscript.system.wait"

local session = {}

---The session calls `start` and `stop` in turns, and nothing after `close`.
---@class bs.Collector
---@field start fun(self: any)  also after `stop`, to go on adding to the same totals
---@field stop fun(self: any)  from here on the machine pays nothing
---@field read fun(self: any): any  everything so far; no later result is changed by it
---@field interval fun(self: any): any  what came since the last call
---@field close fun(self: any)
---@field tend? fun(self: any): descriptors: integer[]?, due: number?  see bs.Tended; cheap when idle
---@field finished? fun(self: any): boolean  all its targets have ended

-- The options that say what to measure.
local TARGETS = {
  program = "string|integer|table",
  pid = "integer|table",
  tid = "integer|table",
  child = "table",
  cgroup = "string|table",
  cpus = "string|integer|table",
}

---@class bs.Session: bs.Tended
---@field state "ready"|"running"|"stopped"|"closed"
---@field title string  what it measures
---@field package collector bs.Collector
---@field child? bs.Child
---@field package notifier? core.Notifier
local Session = {}
Session.__index = Session

function Session:__tostring()
  return ("%s (%s)"):format(self.title, self.state)
end

---@param self bs.Session
local function check_open(self)
  check.self(self, Session, "session")
  if self.state == "closed" then
    errors.misuse "the session is closed"
  end
end

---@param self bs.Session
---@return boolean
local function finished(self)
  if self.child then
    return self.child:ended()
  end
  return self.collector.finished ~= nil and self.collector:finished()
end

---For the library's own waits; a host calls `poll`.
---@return integer[] descriptors
---@return number due
function Session:tend()
  local descriptors, due
  if self.state == "running" and self.collector.tend then
    descriptors, due = self.collector:tend()
  end
  descriptors, due = lists.extend({}, descriptors or {}), due or math.huge
  if self.child and not self.child:ended() then
    descriptors[#descriptors + 1] = self.child.pidfd
  end
  if self.notifier then
    self.notifier:watch(descriptors, finished(self) and 0 or due - wait.now())
  end
  return descriptors, due
end

---@return bs.Session self
function Session:start()
  check_open(self)
  if self.state ~= "running" then
    wait.go_on()
    self.collector:start()
    self.state = "running"
    wait.tend(self, true)
    if self.child then
      self.child.awaited[self] = nil
      if not next(self.child.awaited) then
        self.child:start()
      end
    end
    self:tend()
  end
  return self
end

---@return bs.Session self
function Session:stop()
  check_open(self)
  if self.state == "running" then
    self.state = "stopped"
    wait.tend(self, false)
    self.collector:stop()
  end
  return self
end

---@return any result  everything since the first start
function Session:read()
  check_open(self)
  return self.collector:read()
end

---For a loop that keeps its own time: what `every` gives, but at once.
---@return any result  what came since the last call
function Session:take()
  check_open(self)
  return self.collector:interval()
end

---@param self bs.Session
---@param deadline number
---@return boolean more  the deadline came first
local function measure_until(self, deadline)
  if self.child then
    self.child:start()
  end
  return wait.block {
    deadline = deadline,
    done = function()
      return finished(self)
    end,
  } == "deadline"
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
  self:start()
  local _, failure = errors.try(measure_until, self, wait.now() + seconds)
  conclude(self, seconds)
  return failure and error(failure) or self:read()
end

---Like `run`, but gives what came in each period. The last one may be shorter.
---@param period bs.Duration
---@param length? bs.Duration
---@return fun(): any
function Session:every(period, length)
  check_open(self)
  local step = duration.seconds(period, "every")
  local seconds = duration.seconds(length or math.huge, "every")
  if step == 0 then
    errors.misuse "every: the period must be above zero"
  end
  if self.state ~= "ready" then
    self.collector:interval()
  end
  self:start()

  local started = wait.now()
  return function()
    if self.state ~= "running" then
      return nil
    end
    -- Periods lie on a fixed grid, so a slow reader causes no drift.
    local due = (math.floor((wait.now() - started) / step) + 1) * step
    local last = due >= seconds * (1 - 1e-9)
    if wait.interrupted() or not measure_until(self, started + math.min(due, seconds)) or last then
      conclude(self, seconds)
    end
    return self.collector:interval()
  end
end

---A descriptor for a host's own event loop: call `poll` whenever it is readable.
---@return integer
function Session:fd()
  check_open(self)
  self.notifier = self.notifier or core.notifier()
  self:tend()
  return self.notifier:fd()
end

---Does the session's housekeeping without blocking.
---@return boolean finished  its command or its targets have ended
function Session:poll()
  check_open(self)
  self:tend()
  return finished(self)
end

function Session:close()
  check.self(self, Session, "session")
  if self.state == "closed" then
    return
  end
  self.state = "closed"
  wait.tend(self, false)
  if self.child then
    self.child.awaited[self] = nil
  end
  if self.notifier then
    self.notifier:close()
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
---@param child bs.Child?  ends the measurement; it is the target too where no other is given
---@param open fun(): bs.Collector
---@return bs.Session
function session.open(title, child, open)
  if child ~= nil and not children.is(child) then
    errors.misuse "child: expected what bs.spawn returns"
  end
  wait.expect_interrupts()
  local self = setmetatable({ title = title, collector = open(), child = child, state = "ready" }, Session)
  if child then
    child.awaited[self] = true
  end
  return self
end

return session
