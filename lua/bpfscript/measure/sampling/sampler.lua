-- One event, sampled on some targets, with its samples summed by stack.

local cgroups = require "bpfscript.system.cgroups"
local cpus = require "bpfscript.system.cpus"
local errors = require "bpfscript.util.errors"
local frequency = require "bpfscript.measure.sampling.frequency"
local hotplug = require "bpfscript.system.hotplug"
local lists = require "bpfscript.util.lists"
local rate = require "bpfscript.measure.sampling.rate"
local recorder = require "bpfscript.measure.sampling.recorder"
local tasks = require "bpfscript.system.tasks"

local sampler = {}

local ANY = -1
local DEFAULT_MEMORY = 256 * 2 ^ 20

local CAUSES_OF_FALLBACK = lists.set { "permission", "unsupported" }
local STEADY = lists.set { "cpu-clock", "task-clock", "cycles", "ref-cycles", "instructions" }

---@class bs.Sampler
---@field handle core.Recorder
---@field event string
---@field is_clock boolean  totals are nanoseconds
---@field is_estimate boolean  totals are events, and scaled up from some of them
---@field samples_a_second number  that any code should get; 0 for events that code may not cause
---@field advice string  how to get fewer samples
---@field frequency_note? string
---@field fallback_note? string
---@field warning? string  of targets that are left out
---@field has_own_periods? boolean  each thread does, so its last part of one is never sampled
---@field new_cpus fun(): table<integer, boolean>  since the last call

---@param cgroup bs.Cgroup
---@param all bs.Cgroup[]
---@return boolean  another's samples include its own
local function is_covered(cgroup, all)
  local seen_itself = false
  for _, other in ipairs(all) do
    seen_itself = seen_itself or other == cgroup
    local is_below = cgroup.path:sub(1, #other.path + 1) == other.path .. "/"
    if is_below or (other.id == cgroup.id and not seen_itself) then
      return true
    end
  end
  return false
end

---@param targets bs.Targets
---@return table[] places
local function places_of_cgroups(targets)
  local places = lists.map(targets.cgroups, function(cgroup)
    local folder = cgroup.id ~= cgroups.ROOT_ID and cgroup.path or nil
    return not is_covered(cgroup, targets.cgroups) and { tid = ANY, cgroup = folder } or nil
  end)
  return places[1] and places or { { tid = ANY } }
end

---@param pids integer[]  whole processes
---@param tids integer[]
---@return table[] places
local function places_of_threads(pids, tids)
  local places, is_whole = {}, lists.set(pids)
  for _, pid in ipairs(pids) do
    for _, thread in ipairs(tasks.threads(pid)) do
      table.insert(places, { tid = thread.tid, pid = pid, inherit = true })
    end
  end
  for _, thread in ipairs(lists.map(tids, tasks.thread)) do
    if not is_whole[thread.pid] then
      table.insert(places, { tid = thread.tid, pid = thread.pid, inherit = false })
    end
  end
  return places
end

---@param places table[]  of threads
---@return table[] places
---@return string? warning
local function without_stuck(places)
  local stuck = tasks.stuck_in_exec(lists.unique(lists.map(places, function(place)
    return place.pid
  end)))
  local is_stuck = lists.set(stuck)
  local others = lists.filter(places, function(place)
    return not is_stuck[place.pid]
  end)
  local format = "%s stuck in an exec, and could not be sampled: %s"
  return others,
    stuck[1] and format:format(stuck[2] and "processes were" or "a process was", table.concat(stuck, ", "))
end

---A filter on a tracepoint would drop the events of other listeners too, and an exact count must miss none.
---@param handle core.Recorder
---@param event bs.Event
---@param targets bs.Targets
---@param options bs.RecorderOptions
---@return boolean  a BPF program now picks the targets' samples out of those of whole CPUs
local function choose_in_kernel(handle, event, targets, options)
  if rate.can_be_exact(event) then
    return false
  end
  local set = recorder.target_set(targets, options.inherit)
  local _, failure = errors.try(handle.choose, handle, set, recorder.held_pid(targets))
  if failure and not CAUSES_OF_FALLBACK[failure.kind] then
    error(failure)
  end
  return not failure
end

---@param handle core.Recorder
---@param events bs.Event[]
---@param targets bs.Targets
---@param options bs.RecorderOptions|{ program: any }
---@return { is_per_thread: boolean?, warning: string? }
local function attach(handle, events, targets, options)
  local only_threads, pids = options.inherit == false, options.program and {} or targets.pids
  if pids[1] and not only_threads and recorder.held_pid(targets) == 0 then
    pids = tasks.with_descendants(pids)
  end
  local places, is_per_thread, warning
  if options.program then
    places = { { tid = ANY } }
  elseif targets.kind ~= "tasks" then
    places = places_of_cgroups(targets)
  elseif choose_in_kernel(handle, events[1], targets, options) then
    places = { { tid = ANY } }
  else
    is_per_thread = true
    places, warning = without_stuck(places_of_threads(pids, targets.tids))
  end
  for _, event in ipairs(events) do
    for _, cpu in ipairs(cpus.within(hotplug.cpus(targets), event.cpus)) do
      for _, place in ipairs(places) do
        place.cpu, place.only_threads = cpu, only_threads
        handle:sample(event, place)
      end
    end
  end
  for _, pid in ipairs(lists.unique(lists.extend(recorder.followed(targets), pids))) do
    handle:follow(pid)
  end
  return { is_per_thread = is_per_thread, warning = warning }
end

---@param events bs.Event[]  one, or the same one on several PMUs
---@param targets bs.Targets
---@param chosen bs.SamplingRate
---@param options bs.RecorderOptions|{ program: any }  with a program, only samples in BPF programs are kept
---@param with_payers? boolean  those say who paid, and program_targets.lua tells which are the targets'
---@return bs.Sampler
function sampler.open(events, targets, chosen, options, with_payers)
  if events[1].exclude_kernel and options.program then
    errors.raise("bad_data", ("%s leaves out the kernel, where BPF programs run"):format(events[1].name))
  elseif events[1].uncore then
    errors.raise(
      "unsupported",
      ("%s counts for a whole package, and cannot be sampled"):format(events[1].name)
    )
  end
  local granted, frequency_note
  if not chosen.period then
    granted, frequency_note = frequency.grant(chosen.frequency)
  end
  local is_clock = rate.is_clock(events[1])
  local is_estimate = not is_clock and not (chosen.period == 1 and rate.can_be_exact(events[1]))
  local new_cpus = hotplug.watch(targets)
  local handle = recorder.open(options, {
    frequency = granted,
    period = chosen.period,
    is_estimate = is_estimate,
    memory = DEFAULT_MEMORY,
    threads = not options.program,
    payers = with_payers,
  })
  local attached = errors.closing_on_failure(handle, attach, handle, events, targets, options)
  local samples_a_second = 0
  if granted and STEADY[events[1].generic] then
    samples_a_second = granted
  elseif is_clock then
    samples_a_second = 1e9 / chosen.period
  end
  return {
    handle = handle,
    event = events[1].merged_name or events[1].name,
    is_clock = is_clock,
    is_estimate = is_estimate,
    samples_a_second = samples_a_second,
    advice = chosen.period and "lengthen the period" or "lower the frequency",
    frequency_note = frequency_note,
    warning = attached.warning,
    has_own_periods = attached.is_per_thread
      and (not rate.can_be_exact(events[1]) or (chosen.period or 1) > 1),
    new_cpus = new_cpus,
  }
end

return sampler
