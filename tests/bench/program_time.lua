-- How far the corrected time of a run lies from the truth: its time under test runs with nothing attached,
-- less an empty program's.
local bench = require "tests.bench.support"
local bs = require "bpfscript"
local programs = require "tests.support.programs"

local object, timing = programs.load "known", programs.load "timing"

local function time_alone(owner, name, runs)
  return owner:run({ program = name, runs = runs }).nanoseconds
end

-- The target is 8 ns or 15%, whichever is more.
local function check(owner, name, runs, words, ceiling)
  local function truth()
    return time_alone(owner, name, runs) - time_alone(owner, "empty", runs)
  end
  local usual = bench.median { truth(), truth(), truth(), truth(), truth() }
  bench.limit {
    {
      work = ("Error in the corrected time of a run of %d ns: %s"):format(math.max(0, usual), words),
      unit = "ns",
      target = math.max(8, usual * 0.15),
      ceiling = ceiling,
    },
    measure = function()
      return math.abs(programs.count(owner, name, runs, { events = "run-time" }).rows[1].per_run - truth())
    end,
  }
end

check(object, "empty", 500000, "an empty program")
check(object, "small", 500000, "a chain of 32 steps", 14)
check(timing, "fenced", 500000, "the same chain, then a read of the clock")
check(object, "large", 50000, "a chain of 512 steps")

bench.limit {
  {
    work = "Share of an empty program's raw time left after correction, at 100 runs a second",
    unit = "%",
    target = 33,
  },
  rounds = 7,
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
