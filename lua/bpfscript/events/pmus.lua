-- The PMUs that sysfs describes: their named events, and the bits that each term sets.

local core = require "bpfscript.core.events"
local cpus = require "bpfscript.system.cpus"
local errors = require "bpfscript.util.errors"
local grammar = require "bpfscript.events.grammar"
local lists = require "bpfscript.util.lists"
local sysfs = require "bpfscript.system.sysfs"

local pmus = {}

local DEVICES = "bus/event_source/devices"
local WHOLE_CONFIGS = { config = "config:0-63", config1 = "config1:0-63", config2 = "config2:0-63" }
-- These matter only to sampling, and perf stat passes over them too.
pmus.SAMPLING_TERMS = { period = true, freq = true }

---@class bs.Pmu
---@field name string
---@field folder string
---@field type integer
---@field cpus? integer[]
---@field core boolean  it is what counts the generic hardware events
---@field uncore boolean

---@param name string
---@return bs.Pmu?
local function describe(name)
  local folder = sysfs.path(DEVICES .. "/" .. name)
  local kind = tonumber((sysfs.read(folder .. "/type")))
  local own, mask = sysfs.read(folder .. "/cpus"), sysfs.read(folder .. "/cpumask")
  if not kind then
    return nil
  end
  local pmu = { name = name, folder = folder, type = kind }
  pmu.core = own ~= nil or name == "cpu"
  pmu.uncore = mask ~= nil and not own
  local list = own or mask
  if list then
    pmu.cpus = cpus.parse(list) or {}
  end
  return pmu
end

---@return string[]  with uncore_imc_2 before uncore_imc_10
local function names()
  local found, keys = sysfs.list(sysfs.path(DEVICES)), {}
  for _, name in ipairs(found) do
    keys[name] = name:gsub("%d+", function(digits)
      return string.char(#digits) .. digits
    end)
  end
  table.sort(found, function(a, b)
    return keys[a] < keys[b]
  end)
  return found
end

---@return bs.Pmu[]
function pmus.all()
  return lists.map(names(), describe)
end

---@return bs.Pmu[]  one for each kind of core if there are several kinds; otherwise none
function pmus.hybrid()
  local cores = lists.map(names(), function(name)
    return sysfs.read(sysfs.path(("%s/%s/cpus"):format(DEVICES, name))) and describe(name)
  end)
  table.sort(cores, function(a, b)
    return (a.cpus[1] or math.huge) < (b.cpus[1] or math.huge)
  end)
  return cores[2] and cores or {}
end

---As in perf, "imc" and "uncore_imc" stand for uncore_imc_0, uncore_imc_1 and so on.
---@param wanted string  a name or a glob
---@return bs.Pmu[]
function pmus.named(wanted)
  local all, matches_glob = names(), require("bpfscript.core.text").matches_glob
  if lists.set(all)[wanted] then
    return { describe(wanted) }
  end
  return lists.map(all, function(name)
    local family = name:gsub("_?%d+$", "")
    for _, spelling in ipairs { name, family, name:match "^uncore_(.*)", family:match "^uncore_(.*)" } do
      if matches_glob(spelling, wanted) then
        return describe(name)
      end
    end
  end)
end

---@param pmu bs.Pmu
---@return string[]  its named events
function pmus.aliases(pmu)
  return lists.filter(sysfs.list(pmu.folder .. "/events"), function(name)
    return not (
      name:find "%.scale$"
      or name:find "%.unit$"
      or name:find "%.per%-pkg$"
      or name:find "%.snapshot$"
    )
  end)
end

---@param pmu bs.Pmu
---@param wanted string  in any case
---@return string?
function pmus.alias(pmu, wanted)
  return lists.filter(pmus.aliases(pmu), function(name)
    return name:lower() == wanted:lower()
  end)[1]
end

---@param pmu bs.Pmu
---@param key string
---@return string?  such as "config:0-7,32-35"
local function format_of(pmu, key)
  if key:find "^[%w_-]+$" then
    return WHOLE_CONFIGS[key] or sysfs.read(pmu.folder .. "/format/" .. key)
  end
end

---@param event bs.Event
---@param pmu bs.Pmu
---@param term bs.EventTerm
local function set_term(event, pmu, term)
  local field, ranges = (format_of(pmu, term.key) or ""):match "^(%w+):(.*)$"
  if not field then
    local known = lists.extend(sysfs.list(pmu.folder .. "/format"), pmus.aliases(pmu))
    local hint = require("bpfscript.util.suggest").hint(term.key, lists.extend(known, { "config", "name" }))
    errors.raise("not_found", ("the PMU %s has no term or event '%s'"):format(pmu.name, term.key), hint)
  elseif not WHOLE_CONFIGS[field] then
    errors.raise("unsupported", ("the term '%s' sets %s, which is not supported"):format(term.key, field))
  end
  -- Bits are listed as CPUs are.
  local bits = cpus.parse(ranges) or {}
  event[field] = core.place_bits(event[field] or "0", term.value or "1", bits)
  if not event[field] then
    errors.raise(
      "bad_data",
      ("%s=%s is not a number that fits in %d bits"):format(term.key, term.value, #bits)
    )
  end
end

---@param event bs.Event
---@param pmu bs.Pmu
---@param alias string
---@return bs.EventTerm[]
local function expand_alias(event, pmu, alias)
  local path = pmu.folder .. "/events/" .. alias
  event.unit = sysfs.read(path .. ".unit") or ""
  event.scale = tonumber((sysfs.read(path .. ".scale"))) or 1
  return grammar.terms(assert(sysfs.read(path)))
end

---@param pmu bs.Pmu
---@param term bs.EventTerm
---@return boolean  whether it means something to this PMU
function pmus.knows(pmu, term)
  return format_of(pmu, term.key) ~= nil or pmus.alias(pmu, term.key) ~= nil
end

---Sets the event's configs. The terms override those of a named event among them, wherever that stands.
---@param event bs.Event
---@param pmu bs.Pmu
---@param terms bs.EventTerm[]
function pmus.apply(event, pmu, terms)
  local inherited, own, given = {}, {}, {}
  for _, term in ipairs(terms) do
    local alias, raw
    if not term.value and not format_of(pmu, term.key) then
      alias = pmus.alias(pmu, term.key)
      raw = term.key:match "^r0x(%x+)$" or term.key:match "^r(%x+)$"
    end
    if alias then
      lists.extend(inherited, expand_alias(event, pmu, alias))
    else
      own[#own + 1] = raw and { key = "config", value = "0x" .. raw } or term
      given[term.key] = true
    end
  end
  for _, term in ipairs(lists.extend(inherited, own)) do
    if term.value == "?" and not given[term.key] then
      errors.raise("bad_data", ("this event of %s needs a value for '%s'"):format(pmu.name, term.key))
    elseif term.value ~= "?" and not pmus.SAMPLING_TERMS[term.key] then
      set_term(event, pmu, term)
    end
  end
end

---@param pmu bs.Pmu
---@return bs.Event  with a config of 0
function pmus.event(pmu)
  return {
    type = pmu.type,
    config = "0x0",
    unit = "",
    scale = 1,
    pmu = pmu.name,
    cpus = pmu.cpus,
    uncore = pmu.uncore,
  }
end

---@param kind "uprobe"|"kprobe"
---@return integer type  of the perf events that are such probes
function pmus.probe_type(kind)
  return tonumber((sysfs.read(sysfs.path(("%s/%s/type"):format(DEVICES, kind))))) --[[@as integer?]]
    or errors.raise("unsupported", ("this kernel has no %ss (CONFIG_%s_EVENTS)"):format(kind, kind:upper()))
end

return pmus
