-- Looks up one event's name, as a generic, raw, PMU, tracepoint or vendor event, tried in that order.

local errors = require "bpfscript.util.errors"
local generic = require "bpfscript.events.generic"
local lists = require "bpfscript.util.lists"
local pmus = require "bpfscript.events.pmus"

local lookup = {}

local CLOCKS = { ["run-time"] = true, duration_time = true, user_time = true, system_time = true }
local MAX_RAW_DIGITS = 16

---@param subsystems string
---@param names string
---@return bs.Event[]
local function tracepoints(subsystems, names)
  return require("bpfscript.events.tracepoints").find(subsystems, names)
end

---@param name string  of an event that is not written in a PMU's terms
---@param terms bs.EventTerm[]
local function refuse_terms(name, terms)
  for _, term in ipairs(terms) do
    if not pmus.SAMPLING_TERMS[term.key] then
      errors.raise(
        "bad_data",
        ("%s takes no term '%s'"):format(name, term.key),
        "name=LABEL is the one that it takes"
      )
    end
  end
end

---@param event bs.Event  generic or raw
---@param pmu bs.Pmu  of one kind of core
---@return bs.Event
local function on_core(event, pmu)
  local placed = lists.copy(event)
  placed.pmu, placed.cpus = pmu.name, pmu.cpus
  if event.type == generic.RAW then
    placed.type = pmu.type
  else
    -- The upper half of a generic event's config says which PMU is meant.
    placed.config = ("0x%x%08x"):format(pmu.type, tonumber(event.config))
  end
  return placed
end

---@param event bs.Event
---@return bs.Event[]  one for each kind of core
local function on_all_cores(event)
  local cores = event.type ~= generic.SOFTWARE and pmus.hybrid() or {}
  if not cores[1] then
    return { event }
  end
  return lists.map(cores, function(pmu)
    return on_core(event, pmu)
  end)
end

---@param name string
---@param terms bs.EventTerm[]
---@return bs.Event[]?
local function built_in(name, terms)
  local raw = name:match "^r0x(%x+)$" or name:match "^r(%x+)$"
  local event = generic.find(name)
  if name == "run-time" then
    event = { name = name, unit = "msec", scale = 1e-6, run_time = true }
  elseif CLOCKS[name] then
    event = { name = name, unit = "ns", scale = 1, tool = name }
  elseif raw and #raw <= MAX_RAW_DIGITS then
    local config = "0x" .. raw:lower():gsub("^0+(.)", "%1")
    event = { name = name, unit = "", scale = 1, type = generic.RAW, config = config }
  elseif not event then
    return nil
  end
  refuse_terms(name, terms)
  return event.type and on_all_cores(event) or { event }
end

---@param name string
---@return bs.Event? event
---@return bs.Error? failure
local function vendor(name)
  local event, failure = errors.try(require("bpfscript.core.events").vendor_encode, name)
  if event then
    event.unit, event.scale = "", 1
  end
  return event, failure
end

---@param pmu bs.Pmu
---@param terms bs.EventTerm[]
---@return bs.Event
local function on_pmu(pmu, terms)
  local first, event = terms[1], pmus.event(pmu)
  local word = first and not first.value and pmu.core and first.key
  local common = word and generic.find(word)
  if common and common.type ~= generic.SOFTWARE and not terms[2] then
    return pmus.hybrid()[1] and on_core(common, pmu) or common
  end
  local encoded = word and not pmus.knows(pmu, first) and vendor(word)
  if encoded then
    event.config, event.config1 = encoded.config, encoded.config1
    terms = { unpack(terms, 2) }
  end
  pmus.apply(event, pmu, terms)
  return event
end

---@param name string
---@param terms bs.EventTerm[]
---@return bs.Event[]?
local function by_alias(name, terms)
  local found = lists.map(pmus.all(), function(pmu)
    return pmus.alias(pmu, name) and on_pmu(pmu, lists.extend({ { key = name } }, terms))
  end)
  return found[1] and found
end

---@return string[]  the names of this machine's vendor events
function lookup.vendor_names()
  local names = {}
  for name in (errors.try(require("bpfscript.core.events").vendor_names) or ""):lower():gmatch "[^\n]+" do
    names[#names + 1] = name
  end
  return lists.unique(names)
end

---@param name string
---@return string?
local function near_name(name)
  local suggest = require "bpfscript.util.suggest"
  local common, rare = lists.extend(generic.names(true), lists.sorted_keys(CLOCKS)), lookup.vendor_names()
  for _, pmu in ipairs(pmus.all()) do
    lists.extend(common, pmus.aliases(pmu))
    common[#common + 1] = pmu.name
  end
  if name:find ":" then
    for _, event in ipairs(errors.try(tracepoints, "*", "*") or {}) do
      rare[#rare + 1] = event.name
    end
  end
  return suggest.hint(name, common) or suggest.hint(name, rare) or suggest.hint(name:match "^[^:]*", common)
end

---@param name string
---@param failure bs.Error  libpfm4's
---@return bs.Error
local function unknown(name, failure)
  local why = failure.kind == "bad_data" and ": " .. failure.message or ""
  local advice = failure.kind == "unsupported" and failure.message or "list.lua --events shows the events"
  return errors.new(
    "not_found",
    ("unknown event '%s'%s"):format(name:sub(1, 200), why),
    near_name(name) or advice
  )
end

---@param name string
---@param terms bs.EventTerm[]?
---@return bs.Event[]?  nil if it is no name that is built in or that sysfs has
function lookup.simple(name, terms)
  local found = built_in(name, terms or {})
  if found then
    return found
  end
  local named = terms and pmus.named(name) or {}
  if named[1] then
    return lists.map(named, function(pmu)
      return on_pmu(pmu, terms or {})
    end)
  end
  return by_alias(name, terms or {})
end

---@param name string  which may hold colons
---@param terms bs.EventTerm[]
---@return bs.Event[]  a tracepoint has its own name
function lookup.qualified(name, terms)
  local subsystem, tracepoint = name:match "^([^:]+):([^:]+)$"
  local traced, refusal
  if subsystem then
    traced, refusal = errors.try(tracepoints, subsystem, tracepoint)
  end
  if traced and traced[1] then
    refuse_terms(name, terms)
    return traced
  end
  local event, failure = vendor(name)
  if not event then
    error(refusal or unknown(name, failure --[[@as bs.Error]]))
  end
  for _, pmu in ipairs(pmus.all()) do
    if pmu.type == event.type or event.type == generic.RAW and pmu.core and not pmus.hybrid()[1] then
      event.pmu, event.cpus, event.uncore = pmu.cpus and pmu.name, pmu.cpus, pmu.uncore
      pmus.apply(event, pmu, terms)
      terms = {}
    end
  end
  refuse_terms(name, terms)
  return { event }
end

return lookup
