-- The one place that blocks. While it does, it polls every running session, timer and server.

local core = require "bpfscript.core.wait"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"

local wait = { now = core.now, wall_clock = core.wall_clock }

---Does the work that is due. Returns a new list of descriptors, and a time on the clock of `wait.now`. It is
---called again when one of those is readable or that time has come, and may be called sooner.
---`for_host` is true if a host's event loop asks, which unlike a wait does not poll all that is registered.
---@alias bs.Poll fun(self: any, for_host: boolean?): descriptors: integer[]?, due: number?

---Weak, so that a session that was dropped while running is still collected.
---@type table<table, bs.Poll>
local registered = setmetatable({}, { __mode = "k" })
---Those whose poll is under way, and has itself begun to wait.
---@type table<table, boolean>
local polling = setmetatable({}, { __mode = "k" })
---Tells a wait that something new has yet to be polled.
local registrations = 0

---@type fun(): integer?
local open_interrupts = function() end
---@type integer?
local opened_interrupts
---@type (fun(): boolean)?
local spend_interrupt
local interrupted, was_awaited = false, false
local finishing = false

---Times on a fixed grid do not drift when the caller is late.
---@param origin number
---@param period number
---@return number  the next time that is a whole number of periods from `origin`
function wait.next_on_grid(origin, period)
  return origin + (math.floor((wait.now() - origin) / period) + 1) * period
end

---Work that is due on one grid shares its wake-ups.
---@param period number
---@return number  the next multiple of it on the clock of `wait.now`
function wait.next_tick(period)
  return (math.floor(wait.now() / period + 1e-6) + 1) * period
end

---@param owner table
---@param poll bs.Poll  is given the owner, and must not refer to it otherwise
function wait.register(owner, poll)
  registered[owner], registrations = poll, registrations + 1
end

---@param owner table
function wait.unregister(owner)
  registered[owner] = nil
end

---Does nothing for an owner that is not registered.
---@param owner table
---@param descriptors integer[]  to which it adds the owner's
---@param for_host? boolean
---@return number due
function wait.poll_one(owner, descriptors, for_host)
  if not registered[owner] or polling[owner] then
    return math.huge
  end
  polling[owner] = true
  local ok, more, due = pcall(registered[owner], owner, for_host)
  polling[owner] = nil
  if not ok then
    error(more, 0)
  end
  lists.extend(descriptors, more or {})
  return due or math.huge
end

---The library catches no signals, so a host that does says here how to hear of them.
---@param open fun(): integer  starts catching; gives a descriptor that is readable after an interrupt
---@param spend? fun(): boolean  makes it quiet again, unless the process was asked to end
function wait.set_interrupt_source(open, spend)
  spend_interrupt = spend
  function open_interrupts()
    opened_interrupts = open()
    return opened_interrupts
  end
end

---From here on an interrupt ends the measurement rather than the process.
function wait.expect_interrupts()
  open_interrupts()
end

---@return boolean
function wait.interrupted()
  return interrupted
end

---For a system call that a signal has cut short. Unlike a wait, it does not begin to catch signals.
---@return boolean  whether an interrupt has come, even if no wait has seen it
function wait.has_interrupt()
  return opened_interrupts ~= nil and core.poll({ opened_interrupts }, 0)[opened_interrupts] ~= nil
end

function wait.clear_interrupt()
  interrupted, was_awaited = false, false
end

---Says that an interrupt, if one came, was the only way for a measurement to end.
function wait.interrupt_was_awaited()
  was_awaited = interrupted
end

---Such an interrupt is no request to skip the script's next measurement.
function wait.go_on()
  if was_awaited and spend_interrupt and spend_interrupt() then
    wait.clear_interrupt()
  end
end

---For work that a result depends on: an interrupt that came earlier does not keep it from waiting.
---@param action fun(): any
---@return any result  the first result
function wait.despite_interrupt(action)
  if finishing or not interrupted then
    return action()
  end
  finishing = true
  return errors.finally(action, function()
    finishing = false
  end)
end

---@class bs.WaitFor
---@field deadline? number  on the clock of `wait.now`
---@field descriptors? integer[]  whose readiness may change what `done` says
---@field done? fun(): any
---@field patient? boolean  an interrupt does not end this wait

---An interrupt ends one wait. Waiting again raises, so that a script's own loop ends too.
---@param goal bs.WaitFor
---@return "done"|"deadline"|"interrupted"
function wait.block(goal)
  local interrupts
  if not goal.patient and not finishing then
    interrupts = open_interrupts()
  end
  if interrupts and interrupted then
    errors.raise("interrupted", "interrupted")
  end
  local deadline = goal.deadline or math.huge
  repeat
    local descriptors, due = lists.extend({ interrupts }, goal.descriptors or {}), deadline
    local registrations_before = registrations
    -- A copy, since a timer's function may start a session.
    for owner in pairs(lists.copy(registered)) do
      due = math.min(due, wait.poll_one(owner, descriptors))
    end
    if registrations ~= registrations_before then
      due = 0
    end
    if goal.done and goal.done() then
      return "done"
    end
    if core.poll(descriptors, due - core.now())[interrupts] then
      interrupted = true
      return "interrupted"
    end
  until core.now() >= deadline
  if goal.done and goal.done() then
    return "done"
  end
  return "deadline"
end

---Sleeps and serves nothing meanwhile, so it is only for a few milliseconds of a set-up.
---@param seconds number
function wait.pause(seconds)
  core.poll({}, seconds)
end

---@param descriptors integer[]
---@param deadline? number
---@return integer? descriptor  the first that is readable; nil at the deadline and after an interrupt
function wait.readable(descriptors, deadline)
  local first
  local function any_is_ready()
    local ready = core.poll(descriptors, 0)
    first = lists.filter(descriptors, function(descriptor)
      return ready[descriptor]
    end)[1]
    return first
  end
  wait.block { descriptors = descriptors, deadline = deadline, done = any_is_ready }
  return first
end

return wait
