-- Spawns a command, which waits before its exec until the sessions that measure it have started.

local check = require "bpfscript.util.check"
local core = require "bpfscript.core.child"
local duration = require "bpfscript.util.duration"
local errors = require "bpfscript.util.errors"
local patience = require "bpfscript.system.patience"
local wait = require "bpfscript.system.wait"

local child = {}

local SIGKILL, SIGTERM = 9, 15
local SIGNAL_STATUS = 128
local STATUS_NOT_RUNNABLE, STATUS_NOT_FOUND = 126, 127
local GRACE_SECONDS = 2
-- A command such as make ends its own children, and fails if they die first.
local HEAD_START_SECONDS = 0.25

---@class bs.Child
---@field pid integer
---@field argv string[]
---@field held boolean  it has not made its exec yet
---@field status? integer  once it has ended: the exit status, or 128 and the signal
---@field user_seconds? number
---@field system_seconds? number
---@field note? string  for the user, if `close` found it running, or an exec that was stuck has failed
---@field pidfd integer
---@field awaited table<table, boolean>  the sessions that are open on it and have not started
---@field package handle? core.Child
---@field package mark number  that its descendants inherit
---@field package ended_by_us? boolean  or it was sent SIGKILL, and is stuck
---@field package is_in_exec? boolean  it was stuck there when `start` returned
local Child = {}
Child.__index = Child

function Child:__tostring()
  local state = self.held and "held" or "running"
  if self:ended() then
    state = "ended with status " .. self.status
  end
  return require("bpfscript.util.text").printable(
    ("%s (pid %d, %s)"):format(table.concat(self.argv, " "), self.pid, state)
  )
end

---@param self bs.Child
---@return bs.Error? failure
local function finish_exec(self)
  self.is_in_exec = nil
  local _, failure = errors.try(self.handle.finish_exec, self.handle, self.argv[1])
  return failure
end

---Lets the command run, and raises if it cannot be run.
---@return bs.Child self
function Child:start()
  check.self(self, Child, "child")
  if self.held and self.handle then
    self.held = false
    self.is_in_exec = true
    local failure = patience.await(self.handle:release(), self.pidfd) and finish_exec(self)
    if failure then
      failure.status = failure.kind == "not_found" and STATUS_NOT_FOUND or STATUS_NOT_RUNNABLE
      error(failure)
    end
  end
  return self
end

---@return boolean
function Child:ended()
  check.self(self, Child, "child")
  if not self.status then
    self.status, self.user_seconds, self.system_seconds = self.handle:collect()
  end
  local failure = self.status and self.is_in_exec and finish_exec(self)
  if failure then
    self.note = failure.message
  end
  return self.status ~= nil
end

---@param self bs.Child
---@param seconds number
---@param patient? boolean
local function await(self, seconds, patient)
  if not self:ended() then
    wait.block {
      deadline = wait.now() + seconds,
      descriptors = { self.pidfd },
      patient = patient,
      done = function()
        return self:ended()
      end,
    }
  end
end

---@param timeout? bs.Duration
---@return integer? status  nil if the time ran out or Ctrl-C came first
function Child:wait(timeout)
  local seconds = duration.seconds(timeout or math.huge, "timeout")
  await(self:start(), seconds)
  return self.status
end

---@param signal? integer  SIGTERM unless given
function Child:kill(signal)
  signal = check.type(signal or SIGTERM, "integer", "signal")
  if not self:ended() then
    core.signal(self.pidfd, signal)
  end
end

---A process cannot end while it is in some waits, such as that for a FUSE server.
---@param self bs.Child
local function await_death(self)
  patience.await(self.pidfd, self.pidfd)
end

---Parents get each signal first, or a shell would go on to its next command when its child ends.
---@param self bs.Child
---@param descendants bs.Descendants
---@param signal integer
local function end_by(self, descendants, signal)
  local deadline = wait.now() + GRACE_SECONDS
  descendants:find()
  if not self:ended() then
    self:kill(signal)
    await(self, HEAD_START_SECONDS, true)
    descendants:signal(signal)
    if signal == SIGKILL then
      await_death(self)
    else
      await(self, deadline - wait.now(), true)
    end
    self.ended_by_us = not self:ended() or self.status == SIGNAL_STATUS + signal
  end
  descendants:finish(signal, deadline)
end

---@param self bs.Child
local function end_with_descendants(self)
  local descendants = require("bpfscript.system.descendants").of(self.pidfd, self.mark)
  errors.finally(function()
    end_by(self, descendants, SIGTERM)
    if not self:ended() or descendants:running() > 0 then
      end_by(self, descendants, SIGKILL)
    end
    local text = require "bpfscript.util.text"
    local left = descendants:running()
    local others = #descendants.members - left
    local outcome = others > 0 and "so it was terminated with " .. text.plural(others, "descendant")
      or "so it was terminated"
    if not self:ended() then
      outcome = ("and could not be ended (pid %d)"):format(self.pid)
    end
    self.note = ("%s was still running, %s%s"):format(
      self.argv[1],
      outcome,
      left > 0 and ("; %s could not be ended"):format(text.plural(left, "descendant")) or ""
    )
  end, function()
    descendants:close()
  end)
end

---Ends a command that still runs, and its descendants: SIGTERM, then SIGKILL after two seconds.
---@return integer status  the command's own; 0 if it was this call that ended it
function Child:close()
  local must_end = not self:ended() and not self.ended_by_us
  if must_end and self.held then
    self:kill(SIGKILL)
    await_death(self)
    self.ended_by_us = true
  elseif must_end then
    end_with_descendants(self)
  end
  -- One that is stuck keeps its handle, with which it can be collected later.
  if self.handle and self:ended() then
    self.handle:close()
    self.handle = nil
  end
  return self.ended_by_us and 0 or assert(self.status)
end

---@param value any
---@return boolean
function child.is(value)
  return getmetatable(value) == Child
end

---@param argv string[]  the program, found on PATH, and its arguments
---@param options? { stdout_to_stderr?: boolean }
---@return bs.Child
function child.spawn(argv, options)
  options = check.options(options, { stdout_to_stderr = "boolean" }, "bs.spawn")
  local words = {}
  for index = 1, math.max(1, #check.type(argv, "table", "bs.spawn")) do
    words[index] = tostring(check.type(argv[index], "string|number", "bs.spawn: word " .. index))
  end
  local handle, pid, pidfd, mark = core.spawn(words, options.stdout_to_stderr)
  return setmetatable(
    { handle = handle, pid = pid, pidfd = pidfd, mark = mark, argv = words, held = true, awaited = {} },
    Child
  )
end

return child
