-- Which share of each program's time lies inside the time of another, so that a total counts it once.
--
-- A helper can run a second program, and so can an interrupt. Only the stack shows that, so it is sampled.

local cpus = require "bpfscript.system.cpus"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local wait = require "bpfscript.system.wait"

local nesting = {}

-- For the whole machine. A sample can take a virtual machine 25 us, so this is 0.2% of one CPU.
local SAMPLES_A_SECOND = 80
-- Sampling stops when the programs together have taken less than this share of one CPU for so long.
local LEAST_LOAD, QUIET_SECONDS = 0.002, 10
-- A program's older samples fade once it has this many.
local KEPT_SAMPLES = 200

---@class bs.Nesting
---@field failure? bs.Error  why there are no samples
---@field package clock bs.Event
---@field package handle? core.Nesting
---@field package seen table<bs.Subject, { nanoseconds: number, samples: number, nested: number }>
---@field package time number  of the last collection
---@field package busy number  when the programs last took enough to matter
local Nesting = {}
Nesting.__index = Nesting

---@param self bs.Nesting
---@param subjects bs.Subject[]
---@return bs.Subject[] running  since the last call, without those that count as nested in any case
---@return number nanoseconds  that they took
local function find_running(self, subjects)
  local before = self.seen
  local running, sum = {}, 0
  self.seen = {}
  for _, subject in ipairs(subjects) do
    local nanoseconds = subject.raw[self.clock] or 0
    if nanoseconds > 0 and subject.program.type ~= "ext" then
      local seen = before[subject] or { nanoseconds = 0, samples = 0, nested = 0 }
      if nanoseconds > seen.nanoseconds then
        table.insert(running, subject)
        sum = sum + nanoseconds - seen.nanoseconds
        seen.nanoseconds = nanoseconds
      end
      self.seen[subject] = seen
    end
  end
  return running, sum
end

---A tail call takes its caller off the stack, while the time stays the caller's.
---@param running bs.Subject[]
---@return table<integer, bs.Subject>  by the id of a program on a stack
local function subjects_by_program(running)
  local by_id = {}
  for _, subject in ipairs(running) do
    for _, id in ipairs(subject.program.tail_calls) do
      by_id[id] = subject
    end
  end
  for _, subject in ipairs(running) do
    if not (subject.parent and by_id[subject.program.id]) then
      by_id[subject.program.id] = subject
    end
  end
  return by_id
end

---@param self bs.Nesting
---@param running bs.Subject[]
local function take_samples(self, running)
  local by_id = subjects_by_program(running)
  for _, ids in ipairs(self.handle:take()) do
    local stack = lists.map(ids, function(id)
      return by_id[id]
    end)
    for depth, subject in ipairs(stack) do
      local seen = self.seen[subject]
      local kept = math.min(1, KEPT_SAMPLES / (seen.samples + 1))
      seen.samples = (seen.samples + 1) * kept
      seen.nested = (seen.nested + (depth > 1 and 1 or 0)) * kept
      subject.nested = seen.nested / seen.samples
    end
  end
end

---@param program bs.Program
---@return core.Nesting
local function open(program)
  local functions = errors.try(require("bpfscript.core.code").read, program.id)
  if functions and functions[1] and not functions[1].address then
    errors.raise("unsupported", "the kernel hides the addresses of programs (it takes CAP_SYSLOG)")
  end
  return require("bpfscript.core.nesting").open(SAMPLES_A_SECOND, #cpus.online())
end

---Call it once the subjects' time is recorded.
---@param subjects bs.Subject[]
function Nesting:collect(subjects)
  local now = wait.now()
  local running, nanoseconds = find_running(self, subjects)
  if self.handle then
    take_samples(self, running)
  end
  if nanoseconds / 1e9 > LEAST_LOAD * (now - self.time) then
    self.busy = now
    if not self.handle and not self.failure then
      self.handle, self.failure = errors.try(open, running[1].program)
    end
  elseif now - self.busy > QUIET_SECONDS then
    self:stop()
  end
  self.time = now
end

function Nesting:stop()
  if self.handle then
    self.handle:close()
  end
  self.handle = nil
  self.time = wait.now()
end

---@param clock bs.Event  the run-time event
---@return bs.Nesting
function nesting.new(clock)
  return setmetatable({ clock = clock, seen = {}, time = wait.now(), busy = 0 }, Nesting)
end

return nesting
