-- The kernel's run statistics for programs that sampling may be blind to, as a check on the samples.

local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local program_totals = require "bpfscript.measure.programs.program_totals"
local stats = require "bpfscript.measure.programs.stats"

local cross_check = {}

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

---@class bs.CrossCheck
---@field package method bs.StatsMethod
---@field package subjects table<bs.SampledProgram, bs.Subject>
---@field package running? boolean
local CrossCheck = {}
CrossCheck.__index = CrossCheck

---@param sampled bs.SampledProgram
function CrossCheck:watch(sampled)
  -- A program that is only entered by tail calls has no statistics of its own.
  if not next(sampled.chain) or not (sampled.obstacle or MAY_BLOCK_INTERRUPTS[sampled.program.type]) then
    return
  end
  local subject = self.subjects[sampled] or program_totals.new_subject(sampled.program)
  self.subjects[sampled] = subject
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
function CrossCheck:collect()
  self.method:collect()
  for _, subject in pairs(self.subjects) do
    if self.method:holds(subject) then
      self.method:let_go(subject)
    end
  end
end

function CrossCheck:stop()
  self.method:stop()
  self.running = false
end

---@return table<bs.SampledProgram, { runs: number, nanoseconds: number }>  since the last call
function CrossCheck:take()
  local news = {}
  for sampled, subject in pairs(self.subjects) do
    local seen = subject:take().groups[program_totals.ALL]
    if seen then
      local time = seen.events[RUN_TIME]
      news[sampled] = { runs = seen.runs, nanoseconds = time.raw - time.overhead }
    end
  end
  return news
end

---@return bs.CrossCheck
function cross_check.open()
  return setmetatable({ method = stats.open { RUN_TIME }, subjects = {} }, CrossCheck)
end

return cross_check
