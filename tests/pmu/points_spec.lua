-- Probe points against exact answers. The clock here advances by one nanosecond for each instruction.
local calls = require "tests.support.calls"
local counting = require "tests.support.counting"
local support = require "tests.support"

describe("probe points on a PMU", function()
  local function per_run(at, event, ...)
    return calls.count({ at = at, events = event }, ...).rows[1]
  end

  it("count a function's instructions within 1%, without the probes' own", function()
    local function total(rounds)
      return counting.rows("-e instructions:u", calls.path, "loops", 1000, rounds)[1].value
    end
    local truth = (total(2000) - total(0)) / 1000
    for _, event in ipairs { "instructions", "instructions:u", "run-time", "task-clock" } do
      local words =
        { "stat.lua", "--at", "uprobe:loops", "-e", event, "-j", "--", calls.path, "loops", 1000, 2000 }
      local row = support.json_lines(support.must(support.bpfscript(words)))[1]
      assert.near(1, row["per-run"] / truth, 0.01, event)
    end
  end)

  it("read an empty function as nearly nothing", function()
    local row = per_run(calls.at "empty", "instructions", "empty", 1000)
    assert.is_true(row.raw_per_run > 1000 and row.per_run < 40, row.per_run)
  end)

  it("read 100 us as 100 us", function()
    local result, truth = calls.count({ at = calls.at "spins", hist = true }, "spins", 200, 100000)
    assert.near(truth / 200, result.rows[1].per_run, 500)
    assert.near(100000, result.rows[1].histogram.p50, 2000)
  end)

  it("take the probes of inner calls off the outer one", function()
    local result = calls.count({ at = calls.at "recurses", where = "arg0 == 20" }, "recurses", 20)
    local row = result.rows[1]
    assert.is_true(row.per_run < 0.1 * row.raw_per_run, tostring(result))
  end)

  it("take a system call's and a kernel function's probes off", function()
    for _, at in ipairs { "syscall:getppid", "kernel:__arm64_sys_getppid" } do
      local row = per_run(at, "instructions", "library", 1000)
      assert.equal(1000, row.runs)
      assert.is_true(
        row.per_run > 0 and row.per_run < 120 and row.raw_per_run > 300,
        at .. " " .. row.per_run
      )
    end
  end)
end)
