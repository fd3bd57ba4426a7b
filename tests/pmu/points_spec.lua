-- Probe points against exact answers. The clock here advances by one nanosecond for each instruction.
local bs = require "bpfscript"
local calls = require "tests.support.calls"
local counting = require "tests.support.counting"
local support = require "tests.support"

-- A timer's tick counts for the call that it hits, so one measurement can be off.
local function median_of_five(measure)
  local figures = {}
  for round = 1, 5 do
    figures[round] = measure()
  end
  return bs.lists.median(figures)
end

-- The share of the raw figure that is left once the probes' cost is taken off.
local function share_left(options, ...)
  local words = { ... }
  return median_of_five(function()
    local row = calls.count(options, unpack(words)).rows[1]
    assert.is_true(row.runs > 0 and row.raw_per_run > 300)
    return row.per_run / row.raw_per_run
  end)
end

describe("probe points on a PMU", function()
  local function assert_within_one_percent(event, rounds)
    local function total(count)
      -- Equally many digits take equally long to read.
      return counting.rows("-e instructions:u", calls.path, "loops", 1000, ("%05d"):format(count))[1].value
    end
    local truth = (total(rounds) - total(0)) / 1000
    local words = { "stat.lua", "--at", "uprobe:loops", "-e", event, "-j", calls.path, "loops", 500, rounds }
    local measured = median_of_five(function()
      return support.json_lines(support.must(support.bpfscript(words)))[1]["per-run"]
    end)
    assert.near(1, measured / truth, 0.01, event)
  end

  it("count a function's instructions within 1%, without the probes' own", function()
    assert_within_one_percent("instructions:u", 500)
    for _, event in ipairs { "instructions", "task-clock" } do
      assert_within_one_percent(event, 10000)
    end
  end)

  it("read an empty function as nearly nothing", function()
    local left = share_left({ at = calls.at "empty", events = "instructions" }, "empty", 1000)
    assert.is_true(left < 0.04, left)
  end)

  it("read 100 us as 100 us", function()
    local result, truth = calls.count({ at = calls.at "spins", hist = true }, "spins", 400, 100000)
    assert.near(truth / 400, result.rows[1].per_run, 1500)
    assert.near(100000, result.rows[1].histogram.p50, 2000)
  end)

  it("take the probes of inner calls off the outer one", function()
    local left = share_left({ at = calls.at "recurses", where = "arg0 == 20" }, "recurses", 20)
    assert.is_true(left < 0.15, left)
  end)

  it("take a system call's and a kernel function's probes off", function()
    for _, at in ipairs { "syscall:getppid", "kernel:__arm64_sys_getppid" } do
      local left = share_left({ at = at, events = "instructions" }, "library", 1000)
      assert.is_true(left < 0.3, at .. " " .. left)
    end
  end)
end)
