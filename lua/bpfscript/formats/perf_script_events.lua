-- Chooses which events in the text of `perf script` make up a profile, and in what unit.

local builder = require "bpfscript.profile.builder"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"

local perf_script_events = {}

local OFF_CPU, UNNAMED = "offcpu-time", "[unnamed]"
local MOST_NAMES = 12
-- The events that are read by preference. The rest follow by name.
local RANKS = { ["cpu-clock"] = 1, ["task-clock"] = 2, [OFF_CPU] = 3, cycles = 4 }

---@class bs.PerfEventSamples
---@field name string
---@field base string  without modifiers
---@field state? bs.State
---@field is_time boolean  its periods are nanoseconds
---@field is_tracepoint boolean
---@field sums bs.ProfileBuilder
---@field lacks_periods? boolean

---Drops what changes only how an event is sampled, and the kind of core that counted it.
---@param printed string  such as "cpu_core/cycles/uP", "cpu-clock:pppH" or "cycles/period=1000/"
---@return string name  such as "cycles:u"
---@return string base  such as "cycles"
local function plain_name(printed)
  local name =
    printed:gsub("^cpu_%l+/([^/=]+)/", "%1:"):gsub("^([%w-]+%-clock)/[^/]*/", "%1:"):gsub("::", ":")
  local base, modifiers = name:match "^(.*):([ukhpPGHISDWe]*)$"
  local scope = (modifiers or ""):gsub("[^ukh]", "")
  base = base or name
  return scope ~= "" and base .. ":" .. scope or base, base
end

---@return table<string, bs.PerfEventSamples>  by the name that perf prints, or ""; looking one up adds it
function perf_script_events.table()
  local by_name = {}
  return model.memo(function(printed)
    local name, base = plain_name(printed ~= "" and printed or UNNAMED)
    local is_on_cpu = base ~= OFF_CPU and base ~= UNNAMED
    by_name[name] = by_name[name]
      or {
        name = name,
        base = base,
        -- perf does not say why a thread was off its CPU.
        state = is_on_cpu and "running" or nil,
        is_time = base == OFF_CPU or base == "cpu-clock" or base == "task-clock",
        is_tracepoint = base:find(":", 1, true) ~= nil,
        sums = builder.new(),
      }
    return by_name[name]
  end)
end

---The order never depends on which sample came first, so that two runs choose alike.
---@param events table<string, bs.PerfEventSamples>
---@return bs.PerfEventSamples[]
local function in_order(events)
  local list = lists.unique(lists.map(lists.sorted_keys(events), function(printed)
    return events[printed]
  end))
  table.sort(list, function(a, b)
    local a_rank, b_rank = RANKS[a.base] or math.huge, RANKS[b.base] or math.huge
    return a_rank < b_rank or (a_rank == b_rank and a.name < b.name)
  end)
  return list
end

---@param events bs.PerfEventSamples[]
---@return string
local function names_of(events)
  return lists.some_of(
    lists.map(events, function(event)
      return event.name
    end),
    MOST_NAMES
  )
end

---@param all bs.PerfEventSamples[]
---@param wanted string?
---@return bs.PerfEventSamples[]  one event, or a clock and the time off the CPU
local function choose(all, wanted)
  if not wanted then
    return lists.filter(all, function(event)
      return event == all[1] or (event.base == OFF_CPU and all[1].is_time)
    end)
  end
  local name = plain_name(wanted)
  for _, field in ipairs { "name", "base" } do
    for _, event in ipairs(all) do
      if event[field] == name then
        return { event }
      end
    end
  end
  error(errors.new("not_found", ("has no event named '%s', only %s"):format(wanted, names_of(all))))
end

---@param events table<string, bs.PerfEventSamples>
---@param options bs.LoadOptions
---@param about bs.ProfileAbout  with its `notes`; is completed
---@return bs.Profile
function perf_script_events.profile(events, options, about)
  local all = in_order(events)
  local tables, notes = {}, assert(about.notes)
  if not all[1] then
    errors.raise("bad_data", "holds no samples")
  end
  local chosen = choose(all, options.values)
  local hint = "give perf script -F +period"
  for _, event in ipairs(chosen) do
    if event.lacks_periods and (event.base == OFF_CPU or chosen[2]) then
      errors.raise("bad_data", "has no periods, which are the lengths of the waits in offcpu-time", hint)
    end
    tables[#tables + 1] = event.sums.samples:finish()
  end

  local main = chosen[1]
  if not chosen[2] and main.name ~= UNNAMED then
    about.event = main.name
  end
  if main.lacks_periods then
    about.unit = "samples"
    -- A clock's samples are equal, and a tracepoint's nearly always stand for one event each.
    if not (main.is_time or main.is_tracepoint) then
      notes[#notes + 1] = "perf printed no periods, so its samples weigh the same here; " .. hint
    end
  elseif main.name == UNNAMED then
    about.unit = options.unit and model.NANOSECONDS or "weight"
  else
    about.unit = main.is_time and model.NANOSECONDS or "events"
  end
  if main.name == UNNAMED then
    notes[#notes + 1] =
      "perf printed no events, so if it sampled several they are added up; give perf script -F +event"
  elseif #chosen < #all and not options.values then
    local note = "perf sampled %s; this is %s, and --values names another"
    notes[#notes + 1] = note:format(names_of(all), names_of(chosen))
  end
  return require("bpfscript.profile").from_tables(about, tables, {})
end

return perf_script_events
