-- Adds up the figures that only rows about BPF programs have.

local sum = {}

local TOTALS = { runs = true, lost = true, raw = true, nested = true }

---@param first bs.ProgramRow
---@param second bs.ProgramRow
---@param key "per_run"|"raw_per_run"
---@return number?
local function weighted_mean(first, second, key)
  local runs = first.runs + second.runs
  if first[key] and second[key] and runs > 0 then
    return (first[key] * first.runs + second[key] * second.runs) / runs
  end
  return first[key] or second[key]
end

---@param first bs.ProgramRow|table?  a row, or what this returned
---@param second bs.ProgramRow|table
---@return table figures  `value` and the times are the caller's business
function sum.of(first, second)
  first = first or { runs = 0, lost = 0 }
  local histogram = first.histogram or second.histogram
  if first.histogram and second.histogram then
    histogram = require("bpfscript.counts.histogram").merge(first.histogram, second.histogram)
  end
  return {
    runs = first.runs + second.runs,
    lost = first.lost + second.lost,
    raw = (first.raw or second.raw) and (first.raw or 0) + (second.raw or 0),
    samples = (first.samples or second.samples) and (first.samples or 0) + (second.samples or 0),
    nested = (first.nested or second.nested) and (first.nested or 0) + (second.nested or 0),
    per_run = weighted_mean(first, second, "per_run"),
    raw_per_run = weighted_mean(first, second, "raw_per_run"),
    reason = second.value and second.reason or first.reason,
    gap = first.gap or second.gap,
    estimate = first.estimate or second.estimate,
    histogram = histogram,
  }
end

---@param row bs.CountRow
---@param figures table  from `sum.of`
---@param count integer  of the results that the row is the mean of; 1 for a sum
function sum.apply(row, figures, count)
  for key, value in pairs(figures) do
    row[key] = TOTALS[key] and value / count or value
  end
  if row.value then
    row.reason = figures.runs == 0 and (figures.reason or "did not run") or nil
  end
end

return sum
