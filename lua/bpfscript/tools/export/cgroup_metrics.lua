-- The metrics of cgroups, from shared counters, as cgroups come and go.

local cgroups = require "bpfscript.system.cgroups"
local check = require "bpfscript.util.check"
local counters = require "bpfscript.measure.counters"
local errors = require "bpfscript.util.errors"
local label = require("bpfscript.tools.export.totals").label
local lists = require "bpfscript.util.lists"

local cgroup_metrics = {}

local DEFAULT_EVENTS = { "cpu-clock,context-switches,page-faults,cycles,instructions" }

-- A cgroup can vanish between the look for it and the session's opening.
local ATTEMPTS = 3

---@class bs.CgroupFeed: bs.Feed
---@field options bs.MetricsOptions
---@field items string[]
---@field are_patterns boolean
---@field events string[]
---@field collector? bs.CounterCollector  the session's
local Feed = { name = "cgroups" }
Feed.__index = Feed

---@param self bs.CgroupFeed
---@param strict boolean?
---@return table<string, bs.Cgroup>  by name
local function present(self, strict)
  local hierarchy, found = cgroups.hierarchy(), {}
  local function look(is_needed, find, ...)
    local result, failure = errors.try(find, ...)
    return failure and (is_needed or failure.kind ~= "not_found") and error(failure) or result
  end
  for _, item in ipairs(self.items) do
    for _, name in ipairs(self.are_patterns and (look(strict, cgroups.matching, item) or {}) or { item }) do
      found[name] = look(strict and not self.are_patterns, cgroups.find, name, hierarchy)
    end
  end
  return found
end

---@param self bs.CgroupFeed
---@param found bs.Cgroup[]
---@return boolean  the open session counts them all, or has taken them on
local function keeps_up(self, found)
  local collector, counted = self.session and self.collector, {}
  if collector and collector:choose_cgroups(found) then
    return true
  end
  for _, cgroup in ipairs(collector and collector.cgroups or {}) do
    counted[cgroup.name] = math.max(cgroup.id, counted[cgroup.name] or 0)
  end
  return not lists.filter(found, function(cgroup)
    return counted[cgroup.name] ~= cgroup.id
  end)[1]
end

---A new session misses what came before it, so that is the last resort.
function Feed:renewed(strict)
  for attempt = 1, ATTEMPTS do
    local found = present(self, strict)
    local names = lists.sorted_keys(found)
    if
      keeps_up(
        self,
        lists.map(names, function(name)
          return found[name]
        end)
      )
    then
      return nil
    end
    local opened, failure = errors.try(function()
      local options =
        { cgroup = names, events = self.events, shared = true, attr_map = self.options.attr_map }
      local new
      new, self.collector = counters.open(options, true)
      return new
    end)
    if opened then
      return opened
    elseif attempt == ATTEMPTS or not errors.is(failure, "not_found") then
      error(failure)
    end
  end
end

---@param books bs.Ledger
---@param result bs.Counts
---@param now number
function Feed.book(_, books, result, now)
  local removed, booked = lists.set(result.removed or {}), {}
  for _, row in ipairs(result.rows) do
    local name = row.cgroup --[[@as string]]
    -- A cgroup that was made anew has rows beside those of the one that it follows.
    local key = ("%.0f %s\0%s"):format(row.cgroup_id or 0, name, row.event)
    local is_over = not name or removed[name] and row.enabled == 0
    if row.status ~= "not supported" and not booked[key] and not is_over then
      local account, labels = books:account(label("cgroup", name), now), "," .. label("event", row.event)
      booked[key] = true
      account:add_share("cgroup_counted_ratio", row, labels)
      -- A count of zero is known as long as nothing has run.
      local value = row.value or row.enabled == 0 and 0
      if value and row.unit == "msec" then
        account:add("cgroup_clock_seconds_total", value / 1e9, labels)
      elseif value then
        account:add("cgroup_events_total", value * row.scale, labels)
      end
    end
  end
end

---@param list string
---@return string?  nil if nothing is left
local function without_run_time(list)
  local padded = (","):rep(2) .. check.type(list, "string", "events"):gsub(",", ",,") .. ",,"
  return padded:gsub(",%s*run%-time%s*,", ""):gsub(",+", ","):match "^,(.+),$"
end

---@param options bs.MetricsOptions
---@return bs.Feed
function cgroup_metrics.feed(options)
  local items, are_patterns = options.cgroup, false
  if type(items) == "string" then
    items, are_patterns = cgroups.split(items)
  end
  if not (items and items[1]) then
    errors.raise("usage", "the list of cgroups is empty")
  end
  local named = lists.of(options.events or {})
  named = options.program and lists.map(named, without_run_time) or named
  -- A mistake shows now, even if no cgroup is there yet.
  require("bpfscript.events").parse(named)
  return setmetatable({
    options = options,
    items = items,
    are_patterns = are_patterns,
    events = named[1] and named or DEFAULT_EVENTS,
  }, Feed)
end

return cgroup_metrics
