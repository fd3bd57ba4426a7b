-- The metrics of cgroups, from shared counters, as cgroups come and go.

local cgroups = require "bpfscript.cgroups"
local check = require "bpfscript.check"
local counters = require "bpfscript.counters"
local errors = require "bpfscript.errors"
local label = require("bpfscript.metrics.ledger").label
local lists = require "bpfscript.lists"

local cgroup_metrics = {}

local DEFAULT_EVENTS = { "cpu-clock,context-switches,page-faults,cycles,instructions" }

-- A cgroup can vanish between the look for it and the session's opening.
local ATTEMPTS = 3

---@class bs.CgroupFeed: bs.Feed
---@field options bs.MetricsOptions
---@field items string[]
---@field are_patterns boolean
---@field events string[]
---@field counted? table<string, integer>  the id of each of the session's cgroups, by name
local Feed = { name = "cgroups" }
Feed.__index = Feed

---@param self bs.CgroupFeed
---@param strict boolean?
---@return table<string, integer>  ids by name
local function present(self, strict)
  local hierarchy, found = cgroups.hierarchy(), {}
  local function look(is_needed, find, ...)
    local result, failure = errors.try(find, ...)
    return failure and (is_needed or failure.kind ~= "not_found") and error(failure) or result
  end
  for _, item in ipairs(self.items) do
    for _, name in ipairs(self.are_patterns and (look(strict, cgroups.matching, item) or {}) or { item }) do
      local cgroup = look(strict and not self.are_patterns, cgroups.find, name, hierarchy)
      found[name] = cgroup and cgroup.id
    end
  end
  return found
end

---A session's cgroups are fixed, so a new cgroup takes a new session. One that is gone costs nothing.
function Feed:renewed(strict)
  for attempt = 1, ATTEMPTS do
    local found, is_new = present(self, strict), false
    for name, id in pairs(found) do
      is_new = is_new or not self.session or self.counted[name] ~= id
    end
    if not is_new then
      return nil
    end
    local opened, failure = errors.try(counters.open, {
      cgroup = lists.sorted_keys(found),
      events = self.events,
      shared = true,
      attr_map = self.options.attr_map,
    })
    if opened then
      self.counted = found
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
    local key = name .. "\0" .. row.event
    local is_over = removed[name] and row.enabled == 0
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
