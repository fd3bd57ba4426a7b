-- One program under benchmark: that of an object, through all its loads, or one that was loaded already.

local bs = require "bpfscript"

local subject = {}

-- Rounds are short, so that an interrupt or a neighbour spoils only a few of them.
local MOST_RUNS, LONGEST_ROUND = 1000, 0.02

---The nanoseconds of a run in each round of one load.
---@class bs.BenchLoad
---@field raw number[]
---@field corrected number[]

---@class bs.BenchSubject
---@field name string
---@field type string
---@field path? string
---@field loaded? bs.Program  in place of a path
---@field sizes bs.VerifiedProgram|bs.Program|{}
---@field side integer  which of the objects it is in
---@field reason? string  why it cannot be run
---@field loads bs.BenchLoad[]
---@field runs integer
---@field verdicts table<string, integer>
---@field runner? bs.TestRunner  of its last load
---@field round? integer  the runs in a round
---@field profile? bs.Profile
---@field annotation? bs.Annotation
local Subject = {}
Subject.__index = Subject

---@param runner bs.TestRunner
---@param runs integer
---@return number
local function seconds_for(runner, runs)
  local started = bs.now()
  runner:run(runs)
  return bs.now() - started
end

---@param runner bs.TestRunner
---@param most_runs number
---@return integer
local function runs_per_round(runner, most_runs)
  local runs = 1
  while
    runs < MOST_RUNS and math.min(seconds_for(runner, runs), seconds_for(runner, runs)) * 10 < LONGEST_ROUND
  do
    runs = runs * 10
  end
  -- Whole passes over the packets, or rounds would differ by what they were given.
  local pass = math.max(runner.accepted, 1)
  return math.ceil(math.min(runs, most_runs) / pass) * pass
end

---Takes up the program in a new load, and warms it.
---@param object? bs.Object  nil for a program that was loaded already, which keeps its runner
---@param options bs.BenchOptions
---@param most_runs number  in a round
function Subject:prepare(object, options, most_runs)
  if object then
    self.runner = object:runner { program = self.name, data = options.data, context = options.context }
  elseif not self.runner then
    self.runner = self.loaded:runner { live = true, data = options.data, context = options.context }
  end
  self.round = self.round or runs_per_round(self.runner, most_runs)
  self.runner:run(self.round)
  table.insert(self.loads, { raw = {}, corrected = {} })
end

function Subject:measure_round()
  local timing = self.runner:time(self.round)
  for name, runs in pairs(timing.verdicts) do
    self.verdicts[name] = (self.verdicts[name] or 0) + runs
  end
  local load = self.loads[#self.loads]
  table.insert(load.raw, timing.nanoseconds)
  table.insert(load.corrected, timing.nanoseconds - timing.overhead)
  self.runs = self.runs + self.round
end

function Subject:close()
  if self.runner then
    self.runner:close()
  end
end

---@param fields table
---@return bs.BenchSubject
local function new(fields)
  fields.loads, fields.runs, fields.verdicts = {}, 0, {}
  return setmetatable(fields, Subject)
end

---@param path string
---@param side integer
---@param program bs.FileProgram
---@return bs.BenchSubject
function subject.of_file(path, side, program)
  local self = new { name = program.name, type = program.type, path = path, side = side, sizes = {} }
  if not program.runnable then
    self.reason = ("the kernel cannot test-run %s programs"):format(program.type)
  end
  return self
end

---@param program bs.Program
---@return bs.BenchSubject
function subject.of_loaded(program)
  return new { name = program:label(), type = program.type, loaded = program, side = 1, sizes = program }
end

return subject
