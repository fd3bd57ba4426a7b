-- The metrics of BPF maps. As with programs, those of one name and type are added up.

local bs = require "bpfscript"
local label = require("bpfscript.tools.export.metric_store").label

local map_metrics = {}

local GAUGES = {
  "map_instances",
  "map_memory_bytes",
  "map_entries",
  "map_max_entries",
  "map_full_ratio",
  "map_count_age_seconds",
}

---@class bs.MapMetricSource: bs.MetricSource
---@field map? fun(): integer[]
local Source = { name = "maps" }
Source.__index = Source

function Source:replacement()
  if not self.session then
    return bs.map_monitor { map = self.map }
  end
end

---@param store bs.MetricStore
---@param usages bs.MapUsages
---@param now number
function Source.add(_, store, usages, now)
  for _, metric in ipairs(GAUGES) do
    store:reset(metric)
  end
  for _, usage in ipairs(usages) do
    local group = store:group(label("map", usage.name) .. "," .. label("type", usage.type), now)
    group:add("map_instances", 1)
    if usage.memory then
      group:add("map_memory_bytes", usage.memory)
    end
    if usage.entries then
      group:add("map_entries", usage.entries)
      group:add("map_max_entries", usage.max_entries)
      -- One full map fails its inserts, however empty its namesakes are.
      group:raise_to("map_full_ratio", usage.share)
      group:raise_to("map_count_age_seconds", math.floor(usage.age * 1e3) / 1e3)
    end
  end
end

---@param programs bs.ProgramMetricSource  with all programs come all maps, also those that none uses
---@return bs.MetricSource
function map_metrics.new(programs)
  local selector = programs.options.program
  local function ids()
    if programs.map_ids then
      return programs.map_ids
    end
    local first = {}
    for _, program in ipairs(bs.programs(selector)) do
      bs.lists.extend(first, program.maps)
    end
    return first
  end
  return setmetatable({ map = selector ~= "all" and ids or nil }, Source)
end

return map_metrics
