-- The metrics of probe points. A target chooses its keys, so only so many of them become labels.

local bs = require "bpfscript"
local metric_store = require "bpfscript.tools.export.metric_store"

local point_metrics = {}

local label = metric_store.label

local DEFAULT_MAX_KEYS = 100
local OTHER = "[other]"

-- Prometheus can add histograms up only if they have the same bounds. Times go from 1 us to 69 s.
local TIME_BOUNDS, VALUE_BOUNDS = {}, {}
for power = 10, 36 do
  table.insert(TIME_BOUNDS, 2 ^ power / 1e9)
end
for power = 0, 32 do
  table.insert(VALUE_BOUNDS, 2 ^ power - 1)
end

---@class bs.PointMetricSource: bs.MetricSource
---@field options bs.PointCounterOptions
---@field max_keys integer
---@field keyed table<string, boolean>  the labels of the groups that have a key of their own
local Source = { name = "points" }
Source.__index = Source

function Source:replacement()
  if not self.session then
    return bs.counters(self.options --[[@as bs.CounterOptions]])
  end
end

---@param group bs.MetricGroup
---@param row bs.ProgramRow
local function add_event(group, row)
  local labels, value = "," .. label("event", row.event), row.value or 0
  if row.is_value then
    group:add("point_value_total", value)
    if value < 0 then
      group:add("point_negative_value_total", -value)
    end
  elseif row.event == "run-time" then
    group:add("point_run_seconds_total", value / 1e9)
  elseif row.unit == "msec" then
    group:add("point_clock_seconds_total", value / 1e9, labels)
  elseif row.event ~= "runs" then
    group:add("point_events_total", value * row.scale, labels)
  end
end

---@param group bs.MetricGroup
---@param row bs.ProgramRow
local function add_histogram(group, row)
  local buckets = row.histogram and row.histogram.buckets or {}
  local function observe(metric, bounds, scale)
    local histogram = group:histogram(metric, bounds)
    for _, bucket in ipairs(buckets) do
      histogram:observe(bucket.high * scale, bucket.runs)
    end
    histogram.sum = histogram.sum + (row.per_run or 0) * (row.runs - row.lost) * scale
  end
  if row.is_value then
    observe("point_value_per_run", VALUE_BOUNDS, 1)
  elseif row.event == "run-time" then
    observe("point_duration_seconds", TIME_BOUNDS, 1e-9)
  end
end

---Lets go of the keys that the store has forgotten.
---@param store bs.MetricStore
---@return integer  how many more keys can have a label
function Source:room(store)
  local room = self.max_keys
  for labels in pairs(self.keyed) do
    self.keyed[labels] = store:has(labels) or nil
    room = room - (self.keyed[labels] and 1 or 0)
  end
  return room
end

---@param store bs.MetricStore
---@param result bs.Counts
---@param now number
function Source:add(store, result, now)
  local room = self:room(store)
  local function group_of(row)
    local point, key = label("point", row.point), row.key or row:place()
    if not key then
      return store:group(point, now)
    end
    local labels = point .. "," .. label("key", key)
    if not self.keyed[labels] and room > 0 then
      self.keyed[labels], room = true, room - 1
    end
    return store:group(self.keyed[labels] and labels or point .. "," .. label("key", OTHER), now)
  end

  local subject, group, added
  -- The largest keys get the labels that are left.
  for _, row in ipairs(result:ranked().rows) do
    ---@cast row bs.ProgramRow
    -- A call's bucket can come one read after its run.
    local is_idle = self.options.by and row.runs == 0 and row.lost == 0 and not row.histogram
    if row.status ~= "not supported" and not is_idle then
      if row:subject() ~= subject then
        subject, group, added = row:subject(), group_of(row), {}
        group:add("point_runs_total", row.runs)
        group:add("point_lost_runs_total", row.lost)
      end
      -- An event may have been named twice.
      local event = row.is_value or row.event
      if not added[event] then
        added[event] = true
        add_event(group, row)
        if self.options.hist then
          add_histogram(group, row)
        end
      end
    end
  end
end

---@param options bs.MetricsOptions
---@param events string[]?
---@param method string?
---@return bs.MetricSource
function point_metrics.new(options, events, method)
  if options.max_keys and options.max_keys < 1 then
    bs.errors.misuse "bs.metrics: max_keys must be 1 or more"
  end
  return setmetatable({
    max_keys = options.max_keys or DEFAULT_MAX_KEYS,
    keyed = {},
    options = {
      at = options.at,
      by = options.by,
      value = options.value,
      where = options.where,
      hist = options.hist,
      pid = options.pid,
      max_points = options.max_points,
      events = events,
      method = method,
      forget = true,
    },
  }, Source)
end

return point_metrics
