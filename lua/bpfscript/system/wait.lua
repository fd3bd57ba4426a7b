-- The one place that blocks. While it does, every running session gets its housekeeping done.

local core = require "bpfscript.core.wait"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"

local wait = { now = core.now }

---@class bs.Tended
---@field tend fun(self: any): descriptors: integer[], due: number  when to be tended again

---Weak, so that a session that was dropped while running is still collected.
---@type table<bs.Tended, boolean>
local tended = setmetatable({}, { __mode = "k" })

---@type fun(): integer?
local open_interrupts = function() end
---@type (fun(): boolean)?
local spend_interrupt
local interrupted, was_awaited = false, false

---Housekeeping that is due on one grid shares its wake-ups.
---@param period number
---@return number  the next multiple of it on the clock of `wait.now`
function wait.next_tick(period)
  return (math.floor(wait.now() / period + 1e-6) + 1) * period
end

---@param session bs.Tended
---@param wanted boolean
function wait.tend(session, wanted)
  tended[session] = wanted or nil
end

---The library catches no signals, so a host that does says here how to hear of them.
---@param open fun(): integer  starts catching; gives a descriptor that is readable after an interrupt
---@param spend? fun(): boolean  makes it quiet again, unless the process was asked to end
function wait.set_interrupt_source(open, spend)
  open_interrupts, spend_interrupt = open, spend
end

---From here on an interrupt ends the measurement rather than the process.
function wait.expect_interrupts()
  open_interrupts()
end

---@return boolean
function wait.interrupted()
  return interrupted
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

---@class bs.WaitFor
---@field deadline? number  on the clock of `wait.now`
---@field descriptors? integer[]  whose readiness may change what `done` says
---@field done? fun(): any
---@field patient? boolean  an interrupt does not end this wait

---An interrupt ends one wait. Waiting again raises, so that a script's own loop ends too.
---@param goal bs.WaitFor
---@return "done"|"deadline"|"interrupted"
function wait.block(goal)
  local interrupts = not goal.patient and open_interrupts() or nil
  if interrupts and interrupted then
    errors.raise("interrupted", "interrupted")
  end
  local deadline = goal.deadline or math.huge
  repeat
    local descriptors, due = lists.extend({ interrupts }, goal.descriptors or {}), deadline
    for session in pairs(tended) do
      local more, session_due = session:tend()
      lists.extend(descriptors, more)
      due = math.min(due, session_due)
    end
    if goal.done and goal.done() then
      return "done"
    end
    if core.poll(descriptors, due - core.now())[interrupts] then
      interrupted = true
      return "interrupted"
    end
  until core.now() >= deadline
  return goal.done and goal.done() and "done" or "deadline"
end

return wait
