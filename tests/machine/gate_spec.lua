-- A real clock is noisy, so reruns and small changes are judged in tests/pmu/gate_spec.lua and by `make bench`.
local gate = require "tests.support.gate"
local support = require "tests.support"

local function check(subject, measure, ...)
  local words = { ... }
  local baseline, slower, found, growth
  -- The slower build does eight times the work, but a stall of the CPU within a run counts as that run's time.
  support.undisturbed(function()
    baseline, slower = measure "gated", measure "gated_slower"
    found, growth = gate.fails(baseline, slower, 200, unpack(words))
  end)
  assert.equal(subject, found)
  gate.fails(baseline, slower, growth - 0.1, ...)
  gate.passes(baseline, slower, growth + 0.1, ...)
  gate.passes(baseline, baseline, 0, ...)
  gate.passes(slower, baseline, 0, ...)
end

describe("a slower build fails the gate at any limit below its growth, and at no other,", function()
  it("by stat.lua", function()
    check("run-time of gated", function(build)
      return gate.measure(build, 100000, { "stat.lua", "-j", "-e", "run-time" })
    end)
  end)

  it("by bench.lua", function()
    check("run-time of gated", function(build)
      return gate.bench(build, 100000)
    end)
  end)

  it("by record.lua", function()
    check("running of gated", function(build)
      return gate.measure(build, 200000, { "record.lua" })
    end, "--totals", "--prog=gated")
  end)
end)
