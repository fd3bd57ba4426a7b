local verdict = require "tests.bench.support.verdict"

local function judged(rounds, target, ceiling)
  return verdict.of(verdict.estimate(rounds), target, ceiling)
end

-- Of 2,000 rows with a target of 1, whose rounds lie up to a tenth to either side of `truth`.
local function share_that_fails(truth, count)
  math.randomseed(1)
  local failed = 0
  for _ = 1, 2000 do
    local rounds = {}
    for round = 1, count do
      rounds[round] = truth + (math.random() - 0.5) / 5
    end
    failed = failed + (judged(rounds, 1) == "fails" and 1 or 0)
  end
  return failed / 2000
end

describe("a benchmark's row", function()
  it("has the range that the sign test gives", function()
    for count, low in pairs { [1] = 1, [7] = 1, [10] = 1, [11] = 2, [21] = 5, [100] = 38 } do
      local rounds = {}
      for round = 1, count do
        rounds[round] = count + 1 - round
      end
      assert.same({ median = (count + 1) / 2, low = low, high = count + 1 - low }, verdict.estimate(rounds))
    end
  end)

  it("holds up to its target, whatever a few rounds say", function()
    assert.equal("holds", judged({ 1 }, 1))
    assert.equal("holds", judged({ 0.9, 9, 0.9, 0.8, 9, 1, 0.9 }, 1))
  end)

  it("passes beyond its target by less than its noise", function()
    assert.equal("within noise", judged({ 1.1, 0.99, 1.02, 1.01, 1.2, 1.03, 1.01 }, 1))
  end)

  it("fails beyond its target by more than its noise", function()
    assert.equal("fails", judged({ 1.001 }, 1))
    assert.equal("fails", judged({ 1.1, 1.01, 1.02, 1.01, 1.2, 1.03, 1.01 }, 1))
    assert.equal("fails", judged({ 2, 2, 2, 2, 2, 0.1, 2, 2, 2, 2, 2 }, 1))
  end)

  it("fails beyond its ceiling, if it is a known miss", function()
    assert.equal("holds", judged({ 0.9 }, 1, 1.2))
    assert.equal("known miss", judged({ 1.1, 1.1, 1.3 }, 1, 1.2))
    assert.equal("fails", judged({ 1.21, 1.25, 1.3 }, 1, 1.2))
  end)

  it("seldom fails when it is right on its target, and does when it is a tenth beyond", function()
    for _, count in ipairs { 7, 11, 21 } do
      assert.is_true(share_that_fails(1, count) < 0.015)
      assert.equal(1, share_that_fails(1.1, count))
    end
  end)

  it("cannot pass for lack of a figure", function()
    for _, rounds in ipairs { {}, { 1, 0 / 0, 1 }, { -math.huge } } do
      assert.has_error(function()
        verdict.estimate(rounds)
      end)
    end
  end)
end)
