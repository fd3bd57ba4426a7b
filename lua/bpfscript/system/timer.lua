-- bs.timer: a function that is called at a fixed period while the script waits.

local check = require "bpfscript.util.check"
local duration = require "bpfscript.util.duration"
local wait = require "bpfscript.system.wait"

local timer = {}

---@class bs.Timer
---@field package period number
---@field package action fun()
---@field package due number
local Timer = {}
Timer.__index = Timer

-- A timer goes on until it is closed, whether or not the script keeps it.
local open_timers = {}

function Timer:__tostring()
  return ("timer of %g s (%s)"):format(self.period, open_timers[self] and "running" or "closed")
end

---@param self bs.Timer
---@return integer[] descriptors
---@return number due
local function poll(self)
  if wait.now() >= self.due then
    self.due = wait.next_on_grid(self.due, self.period)
    self.action()
  end
  return {}, self.due
end

function Timer:close()
  check.self(self, Timer, "timer")
  open_timers[self] = nil
  wait.unregister(self)
end

---@param period bs.Duration
---@param action fun()
---@return bs.Timer
function timer.open(period, action)
  local seconds = duration.period(period, "bs.timer")
  check.type(action, "function", "bs.timer")
  local self = setmetatable({ period = seconds, action = action, due = wait.now() + seconds }, Timer)
  open_timers[self] = true
  wait.register(self, poll)
  return self
end

return timer
