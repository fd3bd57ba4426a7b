-- How far the corrected time of a run lies from the truth: its time under test runs with nothing attached,
-- less an empty program's.
local bench = require "tests.bench.support"
local bs = require "bpfscript"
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

bench.limit {
  { work = "What is left of an empty program's reading at 100 runs a second", unit = "per cent", limit = 33 },
  measure = function()
    local row = bs.with(
      bs.counters { program = object:program "empty", events = "run-time" },
      function(session)
        session:start()
        for _ = 1, 150 do
          object:run { program = "empty" }
          bs.sleep(0.01)
        end
        return session:read().rows[1]
      end
    )
    return 100 * row.per_run / row.raw_per_run
  end,
}
