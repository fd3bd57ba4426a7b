-- The shared counters that are live, ours and perf's.

local check = require "bpfscript.util.check"
local core = require "bpfscript.core.shared"
local cpus = require "bpfscript.system.cpus"
local errors = require "bpfscript.util.errors"
local generic = require "bpfscript.events.generic"
local leaders = require "bpfscript.measure.shared_counters.leaders"
local lists = require "bpfscript.util.lists"
local pmus = require "bpfscript.events.pmus"
local registry = require "bpfscript.measure.shared_counters.registry"
local tracepoints = require "bpfscript.events.tracepoints"

local live_counters = {}

---@class bs.SharedCounter
---@field event string  as -e takes it
---@field sessions integer  ours and perf's
---@field cpus string  where it counts, such as "0-3"
---@field leader "bpfscript"|"perf"  the tool that opened it, which may have ended
---@field link integer  the id of the leader's BPF link

local Listing = {
  __tostring = function(list)
    local rows = lists.map(list, function(counter)
      return { counter.event, counter.sessions, counter.cpus, counter.leader, counter.link }
    end)
    return require("bpfscript.util.text").table({ "EVENT", ">SESSIONS", "CPUS", "LEADER", ">LINK" }, rows)
  end,
}

---@param kind integer
---@return string?
local function pmu_name(kind)
  for _, pmu in ipairs(pmus.all()) do
    if pmu.type == kind then
      return pmu.name
    end
  end
end

---@param key core.RegistryKey
---@return string?
local function known_name(key)
  -- On a hybrid processor the upper half of a generic event's config is its PMU's type.
  local digits = key.config:sub(3)
  local pmu = #digits > 8 and pmu_name(tonumber(digits:sub(1, -9), 16))
  local config = pmu and ("0x%x"):format(tonumber(digits:sub(-8), 16)) or key.config
  local known
  if key.type == generic.TRACEPOINT then
    known = errors.try(tracepoints.find, "*", "*") or {}
  else
    known = lists.map(generic.names(), generic.find)
  end
  for _, event in ipairs(known) do
    if event.type == key.type and event.config == config then
      return pmu and ("%s/%s/"):format(pmu, event.name) or event.name
    end
  end
end

---@param key core.RegistryKey
---@return string
local function name_by_configs(key)
  local terms = { "config=" .. key.config }
  for _, term in ipairs { "config1", "config2" } do
    if key[term] ~= "0x0" then
      table.insert(terms, term .. "=" .. key[term])
    end
  end
  if key.type == generic.RAW and not terms[2] then
    return "r" .. key.config:sub(3)
  end
  return ("%s/%s/"):format(pmu_name(key.type) or "type" .. key.type, table.concat(terms, ","))
end

---@param key core.RegistryKey
---@return string
local function name_of(key)
  local levels = (key.exclude_user and "" or "u")
    .. (key.exclude_kernel and "" or "k")
    .. (key.exclude_hv and "" or "h")
  local letters = (levels == "ukh" and "" or levels)
    .. (key.exclude_host and "G" or "")
    .. (key.exclude_idle and "I" or "")
    .. (key.pinned and "D" or "")
    .. (key.exclusive and "e" or "")
    .. ("p"):rep(key.precise_ip)
  local name = known_name(key) or name_by_configs(key)
  return name .. ((letters == "" or name:find "/$") and "" or ":") .. letters
end

---@param entry core.RegistryEntry
---@param leader core.Leader
---@return bs.SharedCounter
local function describe(entry, leader)
  entry.name = name_of(entry)
  -- Counted first, because the follower that looks at the CPUs would be taken for a session.
  local sessions = leader.hold:sessions()
  local options = { targets = 1, columns = 1, can_read_times = leaders.can_read_times() }
  local follower = core.follow("cpus", options, { entry }, { leader.hold }, {}, {})
  local counting = lists.filter(cpus.online(), function(cpu)
    return cpu < leader.slots and follower:is_counting(1, cpu)
  end)
  follower:close()
  return {
    event = entry.name,
    sessions = sessions,
    cpus = cpus.format(counting),
    leader = leader.maker,
    link = leader.link,
  }
end

---@param options? { attr_map: string }
---@return bs.SharedCounter[]
function live_counters.list(options)
  local found = registry.find(check.options(options, { attr_map = "string" }, "bs.shared_counters").attr_map)
  local list, seen = setmetatable({}, Listing), {}
  if not found then
    return list
  end
  local entries = found.map:entries()
  found.map:close()
  for _, entry in ipairs(entries) do
    local leader = not seen[entry.link] and core.adopt(entry)
    if leader then
      table.insert(list, errors.closing_on_failure(leader.hold, describe, entry, leader))
      leader.hold:close()
      seen[entry.link] = true
    end
  end
  table.sort(list, function(a, b)
    return a.event < b.event or a.event == b.event and a.link < b.link
  end)
  return list
end

return live_counters
