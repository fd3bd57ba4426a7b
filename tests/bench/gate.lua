-- On a real clock, the same code must not look slower. tests/pmu judges the same where time is exact.
local bench = require "tests.bench.support"
local bs = require "bpfscript"
local gate = require "tests.support.gate"
local support = require "tests.support"

local path = support.workload "gated.bpf.o"

-- In percent, by separate commands as a gate in CI runs them.
local function change_at_rerun()
  local function per_run()
    return support.json_lines(support.read(gate.bench("gated", 20000)))[1]["per-run"]
  end
  return 100 * math.abs(per_run() / per_run() - 1)
end

local function change_between_copies()
  local change = bs.bench({ path, path }, { runs = 10000 }).rows[2].change
  return 100 * math.abs(change.nanoseconds) / change.before.per_run
end

-- The targets are the least noise that diff.lua and bench.lua allow for.
bench.limit {
  { work = "The change that `bench.lua` shows when it is run again", unit = "%", target = 30 },
  { work = "The same, between two copies in one command", unit = "%", target = 2 },
  measure = function()
    return change_at_rerun(), change_between_copies()
  end,
  rounds = 9,
}
