-- The kernel's run statistics for programs that sampling may be blind to, as a check on the samples.

local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local program_totals = require "bpfscript.measure.programs.program_totals"
local stats = require "bpfscript.measure.programs.stats"

local witness = {}

local RUN_TIME = { name = "run-time", unit = "", scale = 1, run_time = true }

-- Statistics slow every program on the machine, so they are on only for the types that can be called with
-- interrupts off.
local MAY_BLOCK_INTERRUPTS = lists.set {
  "kprobe",
  "tracepoint",
  "raw_tracepoint",
  "raw_tracepoint_writable",
  "tracing",
  "perf_event",
  "struct_ops",
}

---@class bs.Witness
---@field package method bs.StatsMethod
---@field package subjects table<bs.SampledProgram, bs.Subject>
---@field package running? boolean
local Witness = {}
Witness.__index = Witness

---@param member bs.SampledProgram
function Witness:watch(member)
  -- A program that is only entered by tail calls has no statistics of its own.
  if not next(member.chain) or not (member.obstacle or MAY_BLOCK_INTERRUPTS[member.program.type]) then
    return
  end
  local subject = self.subjects[member] or program_totals.new_subject(member.program)
  self.subjects[member] = subject
  -- The check is an extra: sampling goes on where it is refused, or the program has gone.
  errors.try(function()
    if not self.running then
      self.method:start()
      self.running = true
    end
    self.method:watch(subject)
    self.method:let_go(subject)
  end)
end

---Keeps no program loaded between calls.
function Witness:collect()
  self.method:collect()
  for _, subject in pairs(self.subjects) do
    if self.method:holds(subject) then
      self.method:let_go(subject)
    end
  end
end

function Witness:stop()
  self.method:stop()
  self.running = false
end

---@return table<bs.SampledProgram, { runs: number, nanoseconds: number }>  since the last call
function Witness:take()
  local news = {}
  for member, subject in pairs(self.subjects) do
    local seen = subject:take().groups[program_totals.ALL]
    if seen then
      local time = seen.events[RUN_TIME]
      news[member] = { runs = seen.runs, nanoseconds = time.raw - time.overhead }
    end
  end
  return news
end

---@return bs.Witness
function witness.open()
  return setmetatable({ method = stats.open { RUN_TIME }, subjects = {} }, Witness)
end

return witness
