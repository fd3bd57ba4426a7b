-- Whether a row's rounds lie beyond its target by more than their own noise.

local verdict = {}

-- How often a row whose true median is right on its target may fail.
local RISK = 0.01

-- The sign test: a round lies below the true median as often as a coin shows heads, whatever shape the noise has.
-- Gives how many rounds may be passed over at each end. With fewer than 11 that is none.
local function rounds_passed_over(count)
  local passed, chance = 0, 0.5 ^ count
  local risk = chance
  while true do
    chance = chance * (count - passed) / (passed + 1)
    risk = risk + chance
    if risk > RISK then
      return passed
    end
    passed = passed + 1
  end
end

-- The median of the rounds, and the range in which the true median lies.
function verdict.estimate(rounds)
  local sorted = {}
  for index, value in ipairs(rounds) do
    assert(math.abs(value) < math.huge, "a round gave no finite figure")
    sorted[index] = value
  end
  assert(sorted[1], "there are no rounds")
  table.sort(sorted)
  local count, passed = #sorted, rounds_passed_over(#sorted)
  return {
    median = (sorted[math.ceil(count / 2)] + sorted[math.floor(count / 2) + 1]) / 2,
    low = sorted[1 + passed],
    high = sorted[count - passed],
  }
end

-- A row that is known to miss its target has a `ceiling`, and fails only beyond that.
function verdict.of(estimate, target, ceiling)
  if estimate.low > (ceiling or target) then
    return "fails"
  elseif estimate.median <= target then
    return "holds"
  end
  return ceiling and "known miss" or "within noise"
end

return verdict
