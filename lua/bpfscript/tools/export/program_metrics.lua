-- The metrics of BPF programs. Ids, tags and attach points change with a reload, so they are no labels.

local bs = require "bpfscript"
local label = require("bpfscript.tools.export.metric_store").label

local program_metrics = {}

local IDLE = { enabled = 0, running = 0 }

---@class bs.ProgramMetricSource: bs.MetricSource
---@field options bs.ProgramCounterOptions
---@field map_ids? integer[]  of the maps that the programs of the last read use
local Source = { name = "programs" }
Source.__index = Source

---The session follows reloads by itself.
function Source:replacement()
  if not self.session then
    return bs.counters(self.options --[[@as bs.CounterOptions]])
  end
end

---There are few of these, and each is wanted for every program.
local further_labels = { event = {}, method = {} }

---@param name "event"|"method"
---@param value string
---@return string  with a comma before it
local function further_label(name, value)
  local known = further_labels[name]
  known[value] = known[value] or "," .. label(name, value)
  return known[value]
end

---@param group bs.MetricGroup
---@param row bs.ProgramRow  of a program that has a hook
---@param labels string
local function add_hook(group, row, labels)
  local total = row.hook_per_run and row.hook_per_run * row.runs
  if row.event == "run-time" then
    group:add("program_hook_unknown_runs_total", (row.hook_reason or row.hook_per_run_max) and row.runs or 0)
    if total then
      group:add("program_hook_seconds_total", total / 1e9)
    end
  elseif total and row.unit ~= "msec" then
    group:add("program_hook_events_total", total * row.scale, labels)
  end
end

---@param group bs.MetricGroup
---@param row bs.ProgramRow
local function add_event(group, row)
  local labels = further_label("event", row.event)
  group:set("program_method_info", 1, labels .. further_label("method", row.method))
  -- As long as nothing has run, nothing was missed and the count is zero.
  group:add_share("program_counted_ratio", row.runs > 0 and row or IDLE, labels)
  if row.hook_per_run or row.hook_reason then
    add_hook(group, row, labels)
  end
  local value = row.value
  if not value and row.runs == 0 then
    value = 0
  end
  if value and row.event == "run-time" then
    group:add("program_run_seconds_total", value / 1e9)
    group:add("program_nested_seconds_total", (row.nested or 0) / 1e9)
  elseif value and row.unit == "msec" then
    group:add("program_clock_seconds_total", value / 1e9, labels)
  elseif value then
    group:add("program_events_total", value * row.scale, labels)
  end
end

---A description never changes, and lasts for many reads.
---@type table<bs.Program, string>
local labels_of = setmetatable({}, { __mode = "k" })

---@param store bs.MetricStore
---@param row bs.ProgramRow
---@param now number
---@return bs.MetricGroup
local function add_runs(store, row, now)
  local program = row.program --[[@as bs.Program]]
  labels_of[program] = labels_of[program]
    or label("prog", program:label()) .. "," .. label("type", program.type)
  local group = store:group(labels_of[program], now)
  group:add("program_instances", row.callback and 0 or 1)
  group:add("program_extensions", row.callback and 0 or #program.extensions)
  group:add("program_runs_total", row.runs)
  group:add("program_lost_runs_total", row.lost)
  group:add("program_gaps_total", row.gap and 1 or 0)
  return group
end

---@param store bs.MetricStore
---@param result bs.Counts
---@param now number
function Source:add(store, result, now)
  self.map_ids = {}
  store:reset("program_instances", 0)
  store:reset("program_extensions", 0)
  store:reset "program_method_info"
  -- The rows of one program or callback follow each other. `last` is the first of the latest of those.
  local last, group, added = {}, nil, {}
  for _, row in ipairs(result.rows) do
    ---@cast row bs.ProgramRow
    if row.status ~= "not supported" then
      if not group or row.program ~= last.program or row.func ~= last.func then
        last, group = row, add_runs(store, row, now)
        bs.lists.extend(self.map_ids, row.program.maps)
      end
      -- An event may have been named twice.
      if added[row.event] ~= last then
        added[row.event] = last
        add_event(group, row)
      end
    end
  end
end

---@param options bs.MetricsOptions
---@param events string[]  with run-time
---@param method string
---@return bs.ProgramMetricSource
function program_metrics.new(options, events, method)
  local counters = bs.lists.filter(bs.parse_events(events), function(event)
    return not event.run_time
  end)
  -- A probe keeps the owner from replacing the program by freplace, so there is none that was not asked for.
  local needs_probes = options.duty or counters[1]
  if method == "auto" and not needs_probes then
    method = "stats"
  end
  return setmetatable({
    options = {
      program = options.program or "all",
      events = events,
      method = method,
      nesting = true,
      frugal = method ~= "probe",
      duty = options.duty,
      forget = true,
      cumulative = false,
    },
  }, Source)
end

return program_metrics
