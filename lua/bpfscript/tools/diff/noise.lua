-- How far two means can differ by chance.

local noise = {}

---@class bs.Estimate
---@field mean number
---@field error? number  the standard error of `mean`, where the input shows it
---@field freedom? number  its degrees of freedom

-- Student's t for 95%, on both sides, from one degree of freedom up.
local STUDENT = { 12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23 }

-- A row of -r has a standard error but does not say of how many runs. Five is usual.
local FREEDOM_OF_REPEATS = 4

-- An interval and a stub of another hold hardly more than one reading, and tell nothing about noise.
local FEWEST_READINGS = 1.5

-- Clock speed, neighbours on the core and the layout of memory can hold for a whole run, so its readings agree
-- with each other and not with the next run's. These are the shares of a time, and of the overhead that was
-- taken off it, by which two runs of the same code are allowed to differ.
local TIME_DRIFT, OVERHEAD_DRIFT = 0.3, 0.05

-- The scatter of this many separate runs shows that drift itself.
noise.RUNS_THAT_SHOW_DRIFT = 5

---@param freedom number
---@return number
local function student(freedom)
  return STUDENT[math.max(math.floor(freedom + 0.5), 1)] or 1.96 + 2.6 / freedom
end

---The sum of the values over the sum of the weights, so that a short interval counts for little.
---@param readings bs.Reading[]
---@param weight_of fun(reading: bs.Reading): number
---@return bs.Estimate?  nil if nothing has weight
function noise.estimate(readings, weight_of)
  local values, weights, squares = 0, 0, 0
  for _, reading in ipairs(readings) do
    local weight = weight_of(reading)
    values, weights, squares = values + reading.value, weights + weight, squares + weight ^ 2
  end
  if weights == 0 then
    return nil
  end
  local mean, count, scatter = values / weights, weights ^ 2 / squares, 0
  if count < FEWEST_READINGS then
    local variance = readings[1].variance
    return { mean = mean, error = variance and math.abs(mean) * variance / 100, freedom = FREEDOM_OF_REPEATS }
  end
  for _, reading in ipairs(readings) do
    scatter = scatter + (reading.value - mean * weight_of(reading)) ^ 2
  end
  return { mean = mean, error = math.sqrt(scatter * count / (count - 1)) / weights, freedom = count - 1 }
end

---The mean without the lowest and the highest fifth, and Yuen's error for it.
---@param values number[]  at least one
---@return bs.Estimate
function noise.trimmed(values)
  local sorted, cut = require("bpfscript.util.lists").extend({}, values), math.floor(#values / 5)
  table.sort(sorted)
  local kept, sum, clamped, clamped_sum, scatter = #sorted - 2 * cut, 0, {}, 0, 0
  for index, value in ipairs(sorted) do
    sum = sum + (index > cut and index <= cut + kept and value or 0)
    clamped[index] = math.min(math.max(value, sorted[cut + 1]), sorted[cut + kept])
    clamped_sum = clamped_sum + clamped[index]
  end
  for _, value in ipairs(clamped) do
    scatter = scatter + (value - clamped_sum / #clamped) ^ 2
  end
  return {
    mean = sum / kept,
    error = kept > 1 and math.sqrt(scatter / kept / (kept - 1)) or nil,
    freedom = kept - 1,
  }
end

---@param time number  the baseline's
---@param overhead number  of measuring, which was taken off
---@return number
function noise.drift(time, overhead)
  return math.max(TIME_DRIFT * math.abs(time), OVERHEAD_DRIFT * overhead)
end

---@param mean number
---@param samples number  on which it rests
---@return bs.Estimate
function noise.sampled(mean, samples)
  return { mean = mean, error = samples > 0 and mean / math.sqrt(samples) or nil, freedom = math.huge }
end

---Half the width of Welch's 95% interval for the difference. A side that shows no noise adds none.
---@param before bs.Estimate
---@param after bs.Estimate
---@return number?  nil if neither side shows any
function noise.between(before, after)
  if not before.error and not after.error then
    return nil
  end
  local a, b = (before.error or 0) ^ 2, (after.error or 0) ^ 2
  if a + b == 0 then
    return 0
  end
  local freedom = (a + b) ^ 2 / (a ^ 2 / (before.freedom or 1) + b ^ 2 / (after.freedom or 1))
  return student(freedom) * math.sqrt(a + b)
end

return noise
