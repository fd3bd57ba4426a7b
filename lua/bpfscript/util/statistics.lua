-- bs.statistics: the mean of repeated measurements, and how far two means can differ by chance.

local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"

local statistics = {}

---@class bs.Estimate
---@field mean number
---@field error? number  the standard error of `mean`, where the input shows it
---@field freedom? number  its degrees of freedom
local Estimate = {}

function Estimate:__tostring()
  return self.error and ("%g +- %g"):format(self.mean, self.error) or ("%g"):format(self.mean)
end

-- Student's t for 95%, on both sides, from one degree of freedom up.
local STUDENT = { 12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23 }

-- One full weight and a small one are hardly more than one value, and tell nothing about scatter.
local FEWEST_VALUES = 1.5

---@param values number[]
---@param weights? number[]  what each value is spread over, such as seconds
---@return bs.Estimate?  the sum of the values over the sum of the weights; nil if that is 0
function statistics.mean(values, weights)
  check.numbers(values, "bs.statistics.mean")
  if weights ~= nil then
    check.numbers(weights, "bs.statistics.mean: weights")
    if #weights ~= #values then
      errors.misuse("bs.statistics.mean: %d weights for %d values", #weights, #values)
    end
  end
  weights = weights or {}
  local sum, weight_sum, weight_squares = 0, 0, 0
  for index, value in ipairs(values) do
    local weight = weights[index] or 1
    if weight < 0 then
      errors.misuse("bs.statistics.mean: weight %d is negative", index)
    end
    sum = sum + value
    weight_sum = weight_sum + weight
    weight_squares = weight_squares + weight ^ 2
  end
  if weight_sum == 0 then
    return nil
  end
  local estimate = setmetatable({ mean = sum / weight_sum }, Estimate)
  local count, scatter = weight_sum ^ 2 / weight_squares, 0
  if count >= FEWEST_VALUES then
    for index, value in ipairs(values) do
      scatter = scatter + (value - estimate.mean * (weights[index] or 1)) ^ 2
    end
    estimate.error = math.sqrt(scatter * count / (count - 1)) / weight_sum
    estimate.freedom = count - 1
  end
  return estimate
end

---@param values number[]
---@return bs.Estimate  the mean without the lowest and the highest fifth, and Yuen's error for it
function statistics.trimmed_mean(values)
  check.numbers(values, "bs.statistics.trimmed_mean")
  local sorted = lists.extend({}, values)
  table.sort(sorted)
  local dropped = math.floor(#sorted / 5)
  local first, last = dropped + 1, #sorted - dropped
  local kept, sum = last - first + 1, 0
  for index = first, last do
    sum = sum + sorted[index]
  end
  local estimate = setmetatable({ mean = sum / kept }, Estimate)
  if kept > 1 then
    local clamped_mean, scatter = (sum + dropped * (sorted[first] + sorted[last])) / #sorted, 0
    for _, value in ipairs(sorted) do
      scatter = scatter + (math.min(math.max(value, sorted[first]), sorted[last]) - clamped_mean) ^ 2
    end
    estimate.error = math.sqrt(scatter / kept / (kept - 1))
    estimate.freedom = kept - 1
  end
  return estimate
end

local FIELDS = { mean = "number", error = "number", freedom = "number" }

---Half the width of Welch's 95% interval for the difference. A side that shows no scatter adds none.
---@param first bs.Estimate
---@param second? bs.Estimate
---@return number?  nil if neither side shows any
function statistics.margin(first, second)
  check.options(check.type(first, "table", "bs.statistics.margin"), FIELDS, "bs.statistics.margin", "field")
  second = check.options(second, FIELDS, "bs.statistics.margin", "field")
  if not first.error and not second.error then
    return nil
  end
  local a, b = (first.error or 0) ^ 2, (second.error or 0) ^ 2
  if a + b == 0 then
    return 0
  end
  local freedom = (a + b) ^ 2 / (a ^ 2 / (first.freedom or 1) + b ^ 2 / (second.freedom or 1))
  local student = STUDENT[math.max(math.floor(freedom + 0.5), 1)] or 1.96 + 2.6 / freedom
  return student * math.sqrt(a + b)
end

return statistics
