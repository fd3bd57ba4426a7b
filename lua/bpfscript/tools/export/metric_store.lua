-- Totals under labels that outlast the programs, points and cgroups that they are about, and their Prometheus text.

local bs = require "bpfscript"
local buffer = require "string.buffer"

local metric_store = {}

-- A name that ends in _total is a counter's; the others are gauges or histograms.
local HELP = {
  program_runs_total = "Runs of the BPF programs of this name and type.",
  program_run_seconds_total = "Time in those runs, less the cost of measuring it.",
  program_nested_seconds_total = "The part of that time that is in another exported program's too.",
  program_hook_seconds_total = "Time that their hooks add to those runs. A shared hook is divided.",
  program_hook_events_total = "Events that their hooks add to those runs.",
  program_hook_unknown_runs_total = "Runs whose hook is missing from that time, or is there at its least.",
  program_extensions = "freplace programs that they hold, and whose time is part of theirs.",
  program_events_total = "Events in those runs, less the cost of measuring them.",
  program_clock_seconds_total = "Clock events in those runs, less the cost of measuring them.",
  program_lost_runs_total = "Runs that could not be measured, and were costed at the mean of the others.",
  program_gaps_total = "Reads before which runs may have been missed.",
  program_counted_ratio = "Share of the last minute or two in which the event was counted.",
  program_instances = "Programs of this name and type in the last read.",
  program_method_info = "How the event is measured.",
  map_entries = "Entries in the BPF maps of this name and type; of ring buffers, unread bytes.",
  map_max_entries = "The most that those maps can hold.",
  map_full_ratio = "Entries over the limit, in the fullest of them.",
  map_count_age_seconds = "Age of the oldest of those counts.",
  map_memory_bytes = "Kernel memory that the maps take.",
  map_instances = "Maps of this name and type.",
  point_runs_total = "Calls or hits of the probe point.",
  point_run_seconds_total = "Wall time in those calls, less the cost of measuring it.",
  point_events_total = "Events in those calls, less the cost of measuring them.",
  point_clock_seconds_total = "Clock events in those calls, less the cost of measuring them.",
  point_value_total = "Sum of the value over those calls.",
  point_negative_value_total = "What has to be taken off that sum for the reads in which it fell.",
  point_lost_runs_total = "Calls whose end was not seen.",
  point_duration_seconds = "Wall time of a call.",
  point_value_per_run = "The value of a call.",
  cgroup_events_total = "Events in the cgroup and those below it.",
  cgroup_clock_seconds_total = "Clock events in the cgroup and those below it.",
  cgroup_counted_ratio = "Share of the cgroup's CPU time of the last minute or two in which the event was counted.",
  last_read_timestamp_seconds = "When the counters were last read without an error.",
  read_errors_total = "Reads that failed.",
}

local RATIO_SECONDS = 60

local IS_HISTOGRAM = { point_duration_seconds = true, point_value_per_run = true }

---@class bs.MetricHistogram
---@field bounds number[]  the largest value of each bucket, rising
---@field counts number[]  one more than there are bounds
---@field sum number
local Histogram = {}
Histogram.__index = Histogram

---@param most number  which no run's value exceeds
---@param runs number
function Histogram:observe(most, runs)
  local index = 1
  while self.bounds[index] and most > self.bounds[index] do
    index = index + 1
  end
  self.counts[index] = (self.counts[index] or 0) + runs
end

---The metrics of one program name, one point and key, one cgroup or one source.
---@class bs.MetricGroup
---@field labels string  as they are written
---@field seen number  when it was last in a read
---@field values table<string, table<string, any>>  numbers or histograms, by metric and further labels
---@field times table<string, number[]>  by labels: enabled and running in this minute, then in the one before
---@field minute_began number
local Group = {}
Group.__index = Group

---@param name string
---@param value string
---@return string
function metric_store.label(name, value)
  return ('%s="%s"'):format(name, (bs.text.printable(value):gsub('[\\"]', "\\%0")))
end

---@param metric string
---@param value number
---@param labels? string  each with a comma before it
function Group:set(metric, value, labels)
  self.values[metric] = self.values[metric] or {}
  self.values[metric][labels or ""] = value
end

---@param metric string
---@param amount number
---@param labels? string
function Group:add(metric, amount, labels)
  self:set(metric, ((self.values[metric] or {})[labels or ""] or 0) + math.max(amount, 0), labels)
end

---@param metric string
---@param value number  which it takes unless it has a higher one
function Group:raise_to(metric, value)
  self:set(metric, math.max((self.values[metric] or {})[""] or value, value))
end

---@param metric string
---@param bounds number[]
---@return bs.MetricHistogram
function Group:histogram(metric, bounds)
  if not self.values[metric] then
    self.values[metric] = { [""] = setmetatable({ bounds = bounds, counts = {}, sum = 0 }, Histogram) }
  end
  return self.values[metric][""]
end

---@param metric string
---@param row { enabled: number, running: number }
---@param labels string
function Group:add_share(metric, row, labels)
  local times = self.times[labels] or { 0, 0, 0, 0 }
  self.times[labels] = times
  times[1] = times[1] + row.enabled
  times[2] = times[2] + row.running
  local enabled = times[1] + times[3]
  self:set(metric, enabled > 0 and math.min(1, (times[2] + times[4]) / enabled) or 1, labels)
end

---@class bs.MetricStore
---@field package groups table<string, bs.MetricGroup>
local Store = {}
Store.__index = Store

---@param labels string
---@param now number
---@return bs.MetricGroup
function Store:group(labels, now)
  local group = self.groups[labels]
    or setmetatable({ labels = labels, values = {}, times = {}, minute_began = now }, Group)
  if now >= group.minute_began + RATIO_SECONDS then
    group.minute_began = now
    for _, times in pairs(group.times) do
      times[1], times[2], times[3], times[4] = 0, 0, times[1], times[2]
    end
  end
  self.groups[labels] = group
  group.seen = now
  return group
end

---@param labels string
---@return boolean
function Store:has(labels)
  return self.groups[labels] ~= nil
end

---@param metric string
---@param value? number  nil takes its series away
function Store:reset(metric, value)
  for _, group in pairs(self.groups) do
    if group.values[metric] then
      group.values[metric] = value and { [""] = value }
    end
  end
end

---@param time number
function Store:forget_before(time)
  for labels, group in pairs(self.groups) do
    if group.seen < time then
      self.groups[labels] = nil
    end
  end
end

---@param written string.buffer
---@param metric string
---@param labels string
---@param value number
local function put_sample(written, metric, labels, value)
  written:put("bpfscript_", metric, "{", labels, "} ")
  written:putf(value % 1 == 0 and "%.0f\n" or "%.15g\n", value)
end

---@param written string.buffer
---@param metric string
---@param labels string
---@param histogram bs.MetricHistogram
local function put_histogram(written, metric, labels, histogram)
  local count = 0
  for index = 1, #histogram.bounds + 1 do
    local bound = histogram.bounds[index] and ("%.15g"):format(histogram.bounds[index]) or "+Inf"
    count = count + (histogram.counts[index] or 0)
    put_sample(written, metric .. "_bucket", ('%s,le="%s"'):format(labels, bound), count)
  end
  put_sample(written, metric .. "_sum", labels, histogram.sum)
  put_sample(written, metric .. "_count", labels, count)
end

---@return string
function Store:render()
  local written, order = buffer.new(), bs.lists.sorted_keys(self.groups)
  for _, metric in ipairs(bs.lists.sorted_keys(HELP)) do
    local kind = metric:find "_total$" and "counter" or "gauge"
    local put = put_sample
    if IS_HISTOGRAM[metric] then
      kind, put = "histogram", put_histogram
    end
    local heading = ("# HELP bpfscript_%s %s\n# TYPE bpfscript_%s %s\n"):format(
      metric,
      HELP[metric],
      metric,
      kind
    )
    for _, labels in ipairs(order) do
      local series = self.groups[labels].values[metric]
      if series then
        written:put(heading)
        heading = ""
        local first = next(series)
        -- Nearly every one is alone, and sorting those would be most of the work.
        for _, more in ipairs(next(series, first) and bs.lists.sorted_keys(series) or { first }) do
          put(written, metric, labels .. more, series[more])
        end
      end
    end
  end
  return written:tostring()
end

---@return bs.MetricStore
function metric_store.new()
  return setmetatable({ groups = {} }, Store)
end

return metric_store
