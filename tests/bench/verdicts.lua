-- How often `bench.lua --fail-above 5%` is wrong about a program of 70 ns, on a real clock.
local bench = require "tests.bench.support"
local bs = require "bpfscript"
local support = require "tests.support"

local TRIALS, NANOSECONDS, GROWTH = 20, 70, 0.15

local before = support.workload "benched.bpf.o"
local after = support.write(support.folder() .. "/after.bpf.o", support.read(before))

-- Gives the exit status, the first program's nanoseconds, and how many more the second takes.
local function judge(steps_before, steps_after)
  local setup = ('object:set("steps", object.path == %q and %d or %d)'):format(
    after,
    steps_after,
    steps_before
  )
  local path = support.write(support.folder() .. "/setup.lua", setup)
  local words = { "bench.lua", before, after, "--prog=tunable", "--setup", path, "--fail-above=5%", "-j" }
  local result = support.run(support.bpfscript(words))
  assert(result.status == 0 or result.status == 3, result.stderr)
  local rows = support.json_lines(result.stdout)
  return result.status, rows[1]["per-run"], rows[2].change
end

-- The time is nearly a straight line in the steps, whose slope and start depend on the processor.
local _, start, rise = judge(32, 64)
local per_step = rise / (64 - 32)
local steps = math.floor(32 + (NANOSECONDS - start) / per_step + 0.5)
local slower_steps = math.floor(steps + GROWTH * NANOSECONDS / per_step + 0.5)

bench.limit {
  {
    work = "Wrong verdicts of `bench.lua --fail-above 5%` in 20, for 70 ns unchanged",
    unit = "runs",
    target = 1,
  },
  { work = "The same, for a program that is 15% slower", unit = "runs", target = 1 },
  measure = function()
    local false_alarms, misses, worst, times, growths = 0, 0, 0, {}, {}
    for trial = 1, TRIALS do
      local status, nanoseconds, more = judge(steps, slower_steps)
      times[trial], growths[trial] = nanoseconds, more / nanoseconds
      misses = misses + (status == 3 and 0 or 1)
      status, nanoseconds, more = judge(steps, steps)
      false_alarms = false_alarms + (status == 0 and 0 or 1)
      worst = math.max(worst, math.abs(more / nanoseconds))
    end
    local growth = bs.text.percent(bench.median(growths))
    io.stderr:write(
      ("the program took %.1f ns, and the slower one %s more\n"):format(bench.median(times), growth)
    )
    io.stderr:write(("the unchanged one differed by at most %s\n"):format(bs.text.percent(worst)))
    return false_alarms, misses
  end,
  rounds = 1,
}
