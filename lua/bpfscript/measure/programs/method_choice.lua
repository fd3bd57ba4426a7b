-- Which method measures a program: the one that was asked for, or the cheapest that works.

local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local probe_target = require "bpfscript.measure.programs.probe_target"

local method_choice = {}

-- Statistics slow every program on the machine a little, and a probe slows its one target by more. Beyond
-- this many targets, statistics are taken to be cheaper.
local MOST_PROBED_BY_CHOICE = 16

local NEED_PROBES = { "hist", "by", "func", "duty" }

---@class bs.MethodChoice
---@field probe? bs.ProbeMethod  tried first for each program
---@field refusal? bs.Error  why there are no probes, where they were wanted
---@field probes_only? boolean  a program that cannot be probed is not measured
---@field strict? boolean  and is an error, if it is there from the start

---@param program bs.Program
---@param failure bs.Error
---@return bs.Error
function method_choice.cannot_probe(program, failure)
  failure.message = ("cannot probe %s (id %d): %s"):format(program:label(), program.id, failure.message)
  return failure
end

---@param events bs.Event[]
---@param method bs.ProgramMethod
local function check_counts_something(events, method)
  local reasons = lists.map(events, function(event)
    return method:cannot_count(event)
  end)
  if #reasons == #events then
    method:close()
    errors.raise("unsupported", reasons[1], "bpfscript doctor.lua shows what works here")
  end
end

---@param options bs.ProgramCounterOptions
---@param events bs.Event[]
---@param programs bs.Program[]
---@param everything boolean  the selector is `all`
---@param payers? bs.Payers
---@return bs.MethodChoice
function method_choice.make(options, events, programs, everything, payers)
  local method = options.method or "auto"
  local need = lists.filter(NEED_PROBES, function(key)
    return options[key] and not (key == "by" and payers and payers.split)
  end)[1]
  if need and method ~= "auto" and method ~= "probe" then
    errors.raise("unsupported", ("'%s' needs method probe, not %s"):format(need, method))
  elseif method == "stats" and payers then
    errors.raise("unsupported", "method stats cannot tell who pays for a run", "use method probe or sample")
  elseif method == "stats" then
    check_counts_something(events, require("bpfscript.measure.programs.stats").open(events))
  end

  local probes_only = need ~= nil or method == "probe"
  local needs_counters = options.events
    and lists.filter(events, function(event)
      return not event.run_time
    end)[1]
  local few = not everything and #programs <= MOST_PROBED_BY_CHOICE
  if not probes_only and (method ~= "auto" or not (few or needs_counters or payers)) then
    return {}
  end

  local probe, refusal = errors.try(require("bpfscript.measure.programs.probe").open, events, options, payers)
  if refusal and (probes_only or refusal.kind ~= "unsupported") then
    if refusal.kind == "unsupported" then
      if need then
        refusal.message = ("'%s' needs probes: %s"):format(need, refusal.message)
      end
      refusal.hint = payers and not need and "method sample estimates who pays"
        or "method stats gives run-time, and profile.lua --prog shows where it goes"
    end
    error(refusal)
  elseif probes_only then
    check_counts_something(events, probe)
  end
  local strict = probes_only and not everything
  if strict then
    for _, program in ipairs(programs) do
      local _, failure = errors.try(probe_target.find, program, options.func)
      if failure then
        probe:close()
        error(method_choice.cannot_probe(program, failure))
      end
    end
  end
  return { probe = probe, refusal = refusal, probes_only = probes_only, strict = strict }
end

---Samples stand in for probes only for payers, and for events that were asked for by name.
---@param options bs.ProgramCounterOptions
---@param events bs.Event[]
---@param stats bs.StatsMethod
---@param follower bs.Follower
---@param payers? bs.Payers
---@return bs.SampleMethod?
function method_choice.open_sample(options, events, stats, follower, payers)
  local method = options.method or "auto"
  if payers then
    local named = options.events and events or {}
    return require("bpfscript.measure.programs.sample").open(named, follower, stats, payers)
  elseif method == "sample" or (method == "auto" and options.events and #stats.clocks < #events) then
    local sample = require("bpfscript.measure.programs.sample").open(events, follower, stats)
    if method == "sample" then
      local others = lists.filter(events, function(event)
        return not event.run_time
      end)
      check_counts_something(others[1] and others or events, sample)
    end
    return sample
  end
end

return method_choice
