local gate = require "tests.support.gate"

describe("a gate on instructions", function()
  it("fails a slower build and passes a rerun, at 2%", function()
    local verdict = gate.check(function(build)
      return gate.measure(build, 2000, { "stat.lua", "-j", "-e", "instructions" })
    end, "--fail-above=2%")
    -- 2048 steps for 256.
    assert.near(700, tonumber(verdict:match "^regressed: instructions of gated grew by ([%d.]+)%%"), 15)
  end)
end)
