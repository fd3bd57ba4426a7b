-- How far the corrected time of a run lies from the truth: its time under test runs with nothing attached,
-- less an empty program's.
local bench = require "tests.bench.support"
local programs = require "tests.support.programs"

local object = programs.load "known"
local RUNS = { empty = 2000000, small = 2000000, large = 200000 }

local function time_alone(name)
  return object:run({ program = name, runs = RUNS[name] }).nanoseconds
end

for _, name in ipairs { "empty", "small", "large" } do
  local truths = {}
  for round = 1, 5 do
    truths[round] = time_alone(name) - time_alone "empty"
  end
  local truth = bench.median(truths)
  bench.limit {
    {
      work = ("Error in the time of a run, %s program (%d ns)"):format(name, truth),
      unit = "ns",
      limit = math.max(8, truth * 0.15),
    },
    measure = function()
      local truth_now = time_alone(name) - time_alone "empty"
      return math.abs(
        programs.count(object, name, RUNS[name], { events = "run-time" }).rows[1].per_run - truth_now
      )
    end,
  }
end
