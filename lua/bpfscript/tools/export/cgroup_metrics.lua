-- The metrics of cgroups, from shared counters, as cgroups come and go.

local bs = require "bpfscript"
local label = require("bpfscript.tools.export.metric_store").label

local cgroup_metrics = {}

local DEFAULT_EVENTS = { "cpu-clock,context-switches,page-faults,cycles,instructions" }

-- A cgroup can vanish between the look for it and the session's opening.
local ATTEMPTS = 3

---@class bs.CgroupMetricSource: bs.MetricSource
---@field options bs.MetricsOptions
---@field events string[]
---@field session? bs.CgroupSession
local Source = { name = "cgroups" }
Source.__index = Source

---A new session misses what came before it, so that is the last resort.
function Source:replacement(strict)
  for attempt = 1, ATTEMPTS do
    local found = bs.cgroups(self.options.cgroup, { required = strict })
    local is_counted = self.session and self.session:set_cgroups(found)
    if is_counted or not found[1] then
      return nil
    end
    local opened, failure = bs.errors.try(bs.counters, {
      cgroup = bs.lists.map(found, function(cgroup)
        return cgroup.name
      end),
      changing_cgroups = true,
      events = self.events,
      shared = true,
      attr_map = self.options.attr_map,
    })
    if opened then
      return opened
    elseif attempt == ATTEMPTS or not bs.errors.is(failure, "not_found") then
      error(failure)
    end
  end
end

---@param store bs.MetricStore
---@param result bs.Counts
---@param now number
function Source.add(_, store, result, now)
  local removed, added = bs.lists.set(result.removed or {}), {}
  for _, row in ipairs(result.rows) do
    local name = row.cgroup --[[@as string]]
    -- A cgroup that was made anew has rows beside those of the one that it follows.
    local key = ("%.0f %s\0%s"):format(row.cgroup_id or 0, name, row.event)
    local is_over = not name or (removed[name] and row.enabled == 0)
    if row.status ~= "not supported" and not added[key] and not is_over then
      local group, labels = store:group(label("cgroup", name), now), "," .. label("event", row.event)
      added[key] = true
      group:add_share("cgroup_counted_ratio", row, labels)
      -- A count of zero is known as long as nothing has run.
      local value = row.value
      if not value and row.enabled == 0 then
        value = 0
      end
      if value and row.unit == "msec" then
        group:add("cgroup_clock_seconds_total", value / 1e9, labels)
      elseif value then
        group:add("cgroup_events_total", value * row.scale, labels)
      end
    end
  end
end

---@param list string
---@return string?  nil if nothing is left
local function without_run_time(list)
  local padded = (","):rep(2) .. bs.check.type(list, "string", "events"):gsub(",", ",,") .. ",,"
  return padded:gsub(",%s*run%-time%s*,", ""):gsub(",+", ","):match "^,(.+),$"
end

---@param options bs.MetricsOptions
---@return bs.MetricSource
function cgroup_metrics.new(options)
  if not tostring(bs.lists.of(options.cgroup)[1] or ""):find "[^,%s]" then
    bs.errors.raise("usage", "the list of cgroups is empty")
  end
  local named = bs.lists.of(options.events or {})
  if options.program or options.at then
    named = bs.lists.map(named, without_run_time)
  end
  return setmetatable({
    options = options,
    events = named[1] and named or DEFAULT_EVENTS,
  }, Source)
end

return cgroup_metrics
