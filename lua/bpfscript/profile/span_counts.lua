-- Profile:span_counts: how many spans a recording saw, and how long they took. It is also a kind of extra record.

local extras = require "bpfscript.profile.extras"
local fitted_table = require "bpfscript.profile.fitted_table"
local histogram = require "bpfscript.counts.histogram"
local lists = require "bpfscript.util.lists"
local text = require "bpfscript.util.text"

local span_counts = {}

local SUMS = { "slow", "nested", "unfinished", "moved", "dropped" }
local BAR_COLUMNS = 40

span_counts.shape = {
  point = "string",
  slower = "number",
  slow = "number",
  nested = "number",
  unfinished = "number",
  moved = "number",
  dropped = "number",
  buckets = { { index = "number", runs = "number" } },
}

---@class bs.SpanCounts
---@field point string  as it was given; several are joined by ", "
---@field slower number  the length from which a span is slow; the least, if recordings differ
---@field count number  of the spans that ended, each of which is in `histogram`
---@field slow number  those of them that were slow
---@field dropped number  slow ones that are not kept singly
---@field nested number  those that lay inside another
---@field unfinished number  spans that began and showed no end
---@field moved number  spans that ended in another thread
---@field histogram? bs.Histogram
local Counts = {}
Counts.__index = Counts

---@param by_index table<integer, number>
---@return { index: integer, runs: number }[]
function span_counts.bucket_list(by_index)
  return lists.map(lists.sorted_keys(by_index), function(index)
    return { index = index, runs = by_index[index] }
  end)
end

---@param records table[]
---@return table sum  with its buckets by index
local function add_up(records)
  local sum, points = { buckets = {}, slower = math.huge }, {}
  for _, record in ipairs(records) do
    for _, name in ipairs(SUMS) do
      sum[name] = (sum[name] or 0) + record[name]
    end
    for _, bucket in ipairs(record.buckets) do
      sum.buckets[bucket.index] = (sum.buckets[bucket.index] or 0) + bucket.runs
    end
    for point in (record.point .. ", "):gmatch "(.-), " do
      table.insert(points, point)
    end
    sum.slower = math.min(sum.slower, record.slower)
  end
  sum.point = table.concat(lists.unique(points), ", ")
  return sum
end

---@param records table[]
---@return table[]
function span_counts.join(records)
  local sum = add_up(records)
  sum.buckets = span_counts.bucket_list(sum.buckets)
  return { sum }
end

---@param profile bs.Profile
---@return bs.SpanCounts?  nil if it was recorded without spans
function span_counts.of(profile)
  local records = extras.of(profile, "span_counts")
  if not records[1] then
    return nil
  end
  local self = add_up(records)
  self.count = 0
  for _, runs in pairs(self.buckets) do
    self.count = self.count + runs
  end
  self.histogram, self.buckets = histogram.summarise(self.buckets), nil
  return setmetatable(self, Counts)
end

---@param self bs.SpanCounts
---@param options? bs.TextOptions  to fit
---@return string  a line on the counts, and one on the percentiles
function span_counts.headline(self, options)
  local slow = self.slower > 0 and ("took %s or more"):format(text.time(self.slower)) or "count as slow"
  local parts = { ("%s of %s %s"):format(text.number(self.slow), text.plural(self.count, "span"), slow) }
  for _, name in ipairs { "nested", "unfinished", "moved", "dropped" } do
    parts[#parts + 1] = self[name] > 0 and ("%s %s"):format(text.number(self[name]), name) or nil
  end
  local lines =
    { fitted_table.sentence(("%s (%s)"):format(table.concat(parts, "; "), self.point), options or {}) }
  local all = self.histogram
  if all then
    local figures = lists.map({ all.p50, all.p99, all.p999, all.max }, text.time)
    lines[2] = ("  p50 %s   p99 %s   p99.9 %s   max %s"):format(unpack(figures))
  end
  return table.concat(lines, "\n")
end

---@class bs.SpanBar
---@field from number
---@field below number
---@field count number
---@field height number  from 0 to 1

---@param buckets bs.Bucket[]
---@return bs.SpanBar[]  one for each power of two
function span_counts.bars(buckets)
  local by_power, most = {}, 0
  for _, bucket in ipairs(buckets) do
    local _, power = math.frexp(bucket.low)
    by_power[power] = (by_power[power] or 0) + bucket.runs
    most = math.max(most, by_power[power])
  end
  local powers, bars = lists.sorted_keys(by_power), {}
  for power = powers[1], powers[#powers] do
    local count = by_power[power] or 0
    table.insert(bars, { from = 2 ^ (power - 1), below = 2 ^ power, count = count, height = count / most })
  end
  return bars
end

---@param buckets bs.Bucket[]
---@return string
local function bars(buckets)
  local lines = lists.map(span_counts.bars(buckets), function(bar)
    local drawn = ("#"):rep(math.ceil(bar.height * BAR_COLUMNS))
    return { text.time(bar.from), text.time(bar.below), text.number(bar.count), drawn }
  end)
  return text.table({ ">FROM", ">BELOW", ">SPANS", "" }, lines)
end

function Counts:__tostring()
  local headline = span_counts.headline(self, fitted_table.options(nil, "tostring"))
  return headline .. (self.histogram and "\n\n" .. bars(self.histogram.buckets) or "")
end

return span_counts
