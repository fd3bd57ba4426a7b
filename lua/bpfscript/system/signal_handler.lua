-- bs.on_signal: a function that is called for SIGUSR1 or SIGUSR2 while the script waits.

local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local host_services = require "bpfscript.system.host_services"
local wait = require "bpfscript.system.wait"

local signal_handler = {}

local NAMES = { "USR1", "USR2" }

---@class bs.SignalHandler
---@field package name "USR1"|"USR2"
---@field package descriptor integer
---@field package action fun()
local Handler = {}
Handler.__index = Handler

---By signal. A handler goes on until it is closed, whether or not the script keeps it.
---@type table<string, bs.SignalHandler>
local open_handlers = {}

function Handler:__tostring()
  return ("handler of SIG%s%s"):format(self.name, open_handlers[self.name] == self and "" or " (closed)")
end

---@param self bs.SignalHandler
---@return integer[] descriptors
local function poll(self)
  if host_services.take_user_signal(self.name) then
    self.action()
  end
  return { self.descriptor }
end

function Handler:close()
  check.self(self, Handler, "signal handler")
  if open_handlers[self.name] == self then
    open_handlers[self.name] = nil
    wait.unregister(self)
  end
end

---@param name "USR1"|"USR2"
---@param action fun()
---@return bs.SignalHandler
function signal_handler.open(name, action)
  check.choice(name, NAMES, "bs.on_signal")
  check.type(action, "function", "bs.on_signal")
  if not host_services.catch_user_signal then
    errors.raise(
      "unsupported",
      "bs.on_signal works only in the bpfscript command: the library catches no signals"
    )
  end
  local descriptor = host_services.catch_user_signal(name)
  if open_handlers[name] then
    open_handlers[name]:close()
  else
    -- A signal that came while nothing listened was not meant for this handler.
    host_services.take_user_signal(name)
  end
  local self = setmetatable({ name = name, descriptor = descriptor, action = action }, Handler)
  open_handlers[name] = self
  wait.register(self, poll)
  return self
end

return signal_handler
