-- bs.events: lists the events that can be counted on this machine.

local check = require "bpfscript.util.check"
local core = require "bpfscript.core.plain"
local cpus = require "bpfscript.system.cpus"
local errors = require "bpfscript.util.errors"
local events = require "bpfscript.events"
local generic = require "bpfscript.events.generic"
local lists = require "bpfscript.util.lists"
local lookup = require "bpfscript.events.lookup"
local matches_glob = require("bpfscript.core.text").matches_glob
local pmus = require "bpfscript.events.pmus"
local tracepoints = require "bpfscript.events.tracepoints"

local catalogue = {}

---@class bs.KnownEvent
---@field name string  as -e takes it
---@field kind "hardware"|"software"|"cache"|"tool"|"pmu"|"vendor"|"tracepoint"
---@field unit string

local KINDS = { [generic.HARDWARE] = "hardware", [generic.SOFTWARE] = "software", [generic.CACHE] = "cache" }

local Catalogue = {
  __tostring = function(list)
    local rows = lists.map(list, function(event)
      return { event.name, event.kind, event.unit }
    end)
    return require("bpfscript.util.text").table({ "EVENT", "KIND", "UNIT" }, rows)
  end,
}

---@param name string
---@return bs.Event?  if the kernel agrees to count it
local function try(name)
  local set, found = core.new(), nil
  for _, event in ipairs(errors.try(events.parse, name) or {}) do
    local _, failure = set:add(event, { tid = -1, cpu = cpus.within(cpus.online(), event.cpus)[1] or 0 }, 0)
    if errors.is(failure, "permission") then
      set:close()
      error(failure)
    elseif not failure then
      found = found or event
    end
  end
  set:close()
  return found
end

---@param patterns string[]
---@param name string
---@param kind string
---@return boolean
local function is_wanted(patterns, name, kind)
  for _, pattern in ipairs(patterns) do
    local glob = check.type(pattern, "string", "bs.events"):lower()
    if kind == glob or matches_glob(name:lower(), glob:find "[*?[]" and glob or "*" .. glob .. "*") then
      return true
    end
  end
  return not patterns[1]
end

---@param patterns? string|string[]  each a glob, a part of a name, or a kind
---@return bs.KnownEvent[]
function catalogue.list(patterns)
  local wanted = lists.of(patterns or {})
  local known = setmetatable({}, Catalogue)
  local function add(name, kind, unit)
    if is_wanted(wanted, name, kind) then
      known[#known + 1] = { name = name, kind = kind, unit = unit or "" }
    end
  end
  local function add_if_countable(name, kind)
    local event = try(name)
    if event then
      add(name, kind or KINDS[event.type], event.unit)
    end
  end

  for _, name in ipairs(generic.names()) do
    add_if_countable(name)
  end
  for _, name in ipairs { "duration_time", "user_time", "system_time" } do
    add(name, "tool", "ns")
  end
  for _, pmu in ipairs(pmus.all()) do
    for _, alias in ipairs(pmus.aliases(pmu)) do
      add_if_countable(("%s/%s/"):format(pmu.name, alias), "pmu")
    end
  end
  -- These are too many to try one by one: closing a tracepoint's counter alone takes tens of milliseconds.
  if try "cycles" then
    for _, name in ipairs(lookup.vendor_names()) do
      add(name, "vendor")
    end
  end
  for _, event in ipairs(errors.try(tracepoints.find, "*", "*") or {}) do
    add(event.name, "tracepoint")
  end
  return known
end

return catalogue
