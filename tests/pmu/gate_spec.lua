-- This guest's clock advances by a nanosecond for each instruction, so times are as exact as counts.
local gate = require "tests.support.gate"
local support = require "tests.support"

-- In percent: 272 and 2048 steps for 256.
local GROWTH = { gated_nearly_same = 6.25, gated_slower = 700 }

local function stat(event, runs)
  return function(build)
    return gate.measure(build, runs, { "stat.lua", "-j", "-e", event })
  end
end

-- One run says little of a time's noise, so diff.lua tells small changes only between files of five.
local function five_runs(measure)
  return function(build)
    local rows = {}
    for run = 1, 5 do
      rows[run] = support.read(measure(build))
    end
    return support.write(support.folder() .. "/runs", table.concat(rows))
  end
end

-- `precision` is a share of the growth.
local function check(case)
  local baseline, words = case.measure "gated", case.words or {}
  gate.passes(baseline, case.measure "gated", 2, unpack(words))
  for _, build in ipairs(case) do
    local subject, growth = gate.fails(baseline, case.measure(build), 2, unpack(words))
    assert.equal(case.subject .. " of gated", subject)
    assert.near(GROWTH[build], growth, 0.3 + GROWTH[build] * (case.precision or 0.02))
  end
end

describe("a gate at 2% fails a slower build and passes a rerun,", function()
  it("on instructions", function()
    -- The ticks that fall inside runs move the growth by 0.17 points in 2,000 runs, and less in more.
    local measure = stat("instructions", 20000)
    check { "gated_nearly_same", "gated_slower", subject = "instructions", measure = measure }
  end)

  it("on the times of stat.lua", function()
    check { "gated_nearly_same", subject = "run-time", measure = five_runs(stat("run-time", 4000)) }
  end)

  it("on the times of bench.lua", function()
    check {
      "gated_nearly_same",
      subject = "run-time",
      measure = five_runs(function(build)
        return gate.bench(build, 500)
      end),
    }
  end)

  it("on the samples of record.lua", function()
    check {
      "gated_nearly_same",
      subject = "running",
      words = { "--totals", "--prog=gated" },
      precision = 0.3,
      measure = function(build)
        return gate.measure(build, 100000, { "record.lua", "-F", 20000 })
      end,
    }
  end)
end)
