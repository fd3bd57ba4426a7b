local gate = require "tests.support.gate"
local support = require "tests.support"

-- The slower build does eight times the work. A busy machine can double a time, so the limit lies between.
local LIMIT = "--fail-above=200%"

describe("a slower build fails the gate, and a rerun passes", function()
  it("by stat.lua", function()
    local verdict = gate.check(function(build)
      return gate.measure(build, 100000, { "stat.lua", "-j", "-e", "run-time" })
    end, LIMIT)
    assert.matches("^regressed: run%-time of gated grew", verdict)
  end)

  it("by bench.lua", function()
    local verdict = gate.check(function(build)
      local words = { "bench.lua", "-j", "--runs=100000", support.workload(build .. ".bpf.o") }
      return support.write(support.folder() .. "/result", support.must(support.bpfscript(words)))
    end, LIMIT)
    assert.matches("^regressed: run%-time of gated grew", verdict)
  end)

  it("by record.lua", function()
    local verdict = gate.check(function(build)
      return gate.measure(build, 200000, { "record.lua" })
    end, LIMIT, "--totals", "--prog=gated")
    assert.matches("^regressed: running of gated grew", verdict)
  end)
end)
