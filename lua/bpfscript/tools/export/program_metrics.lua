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

---@param group bs.MetricGroup
---@param row bs.ProgramRow
local function add_event(group, row)
  local labels = "," .. label("event", row.event)
  group:set("program_method_info", 1, labels .. "," .. label("method", row.method))
  -- As long as nothing has run, nothing was missed and the count is zero.
  group:add_share("program_counted_ratio", row.runs > 0 and row or IDLE, labels)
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

---@param store bs.MetricStore
---@param result bs.Counts
---@param now number
function Source:add(store, result, now)
  self.map_ids = {}
  store:reset("program_instances", 0)
  store:reset("program_extensions", 0)
  store:reset "program_method_info"
  local added = {}
  for _, row in ipairs(result.rows) do
    ---@cast row bs.ProgramRow
    local program = row.program --[[@as bs.Program]]
    if row.status ~= "not supported" then
      local subject = row:subject()
      local done = added[subject]
      if not done then
        local group = store:group(label("prog", program:label()) .. "," .. label("type", program.type), now)
        done = { group = group, events = {} }
        added[subject] = done
        bs.lists.extend(self.map_ids, program.maps)
        group:add("program_instances", row.callback and 0 or 1)
        group:add("program_extensions", row.callback and 0 or #program.extensions)
        group:add("program_runs_total", row.runs)
        group:add("program_lost_runs_total", row.lost)
        group:add("program_gaps_total", row.gap and 1 or 0)
      end
      -- An event may have been named twice.
      if not done.events[row.event] then
        done.events[row.event] = true
        add_event(done.group, row)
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
    },
  }, Source)
end

return program_metrics
