-- The distribution of the cost of a run, from the buckets that the probes fill.

local lists = require "bpfscript.util.lists"

local histogram = {}

local PER_OCTAVE = require("bpfscript.core.probe").buckets_per_octave
local QUANTILES = { p50 = 0.5, p99 = 0.99, p999 = 0.999, max = 1 }

---@class bs.Bucket
---@field index integer
---@field low number
---@field high number  the largest cost in it
---@field runs number

---@class bs.Histogram
---@field p50 number
---@field p99 number
---@field p999 number
---@field max number
---@field buckets bs.Bucket[]  those that are not empty, cheapest first

---@param index integer
---@return number low
---@return number high
local function bounds(index)
  local shift = math.max(0, math.floor(index / PER_OCTAVE) - 1)
  local low = (index - shift * PER_OCTAVE) * 2 ^ shift
  return low, low + 2 ^ shift - 1
end

---@param counts table<integer, number>  runs, by bucket
---@return bs.Histogram?  nil if there are none
function histogram.summarise(counts)
  local summary, total = { buckets = {} }, 0
  for _, index in ipairs(lists.sorted_keys(counts)) do
    if counts[index] > 0 then
      local low, high = bounds(index)
      table.insert(summary.buckets, { index = index, low = low, high = high, runs = counts[index] })
      total = total + counts[index]
    end
  end
  -- A quantile is the cheapest run that more than its share lie at or below, so p99 shows one slow run in 100.
  for name, share in pairs(QUANTILES) do
    local rank, seen = math.min(total, math.floor(total * share + 1e-9) + 1), 0
    for _, bucket in ipairs(summary.buckets) do
      seen = seen + bucket.runs
      if seen >= rank then
        summary[name] = (bucket.low + bucket.high) / 2
        break
      end
    end
  end
  if total > 0 then
    return summary
  end
end

---@param first bs.Histogram
---@param second bs.Histogram
---@return bs.Histogram?
function histogram.merge(first, second)
  local counts = {}
  for _, bucket in ipairs(lists.extend(lists.extend({}, first.buckets), second.buckets)) do
    counts[bucket.index] = (counts[bucket.index] or 0) + bucket.runs
  end
  return histogram.summarise(counts)
end

return histogram
