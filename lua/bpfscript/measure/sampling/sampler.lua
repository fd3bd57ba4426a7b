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

local STEADY = lists.set { "cpu-clock", "task-clock", "cycles", "ref-cycles", "instructions" }

---@class bs.Sampler
---@field handle core.Recorder
---@field event string
---@field is_clock boolean  totals are nanoseconds
---@field is_estimate boolean  totals are events, and scaled up from some of them
---@field samples_a_second number  that any code should get; 0 for events that code may not cause
---@field advice string  how to get fewer samples
---@field frequency_note? string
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
---@param only_threads boolean
---@return table[] places
---@return integer[] pids
local function places_of_tasks(targets, only_threads)
  local can_have_children = targets.pids[1] and not (targets.child and targets.child.held)
  local whole = targets.pids
  if can_have_children and not only_threads then
    whole = tasks.with_descendants(whole)
  end
  local is_whole = lists.set(whole)
  local places, pids = {}, {}
  local function add(threads, inherit)
    for _, thread in ipairs(threads) do
      table.insert(places, { tid = thread.tid, pid = thread.pid, inherit = inherit })
      pids[thread.pid] = true
    end
  end
  for _, pid in ipairs(whole) do
    add(tasks.threads(pid), true)
  end
  add(
    lists.filter(lists.map(targets.tids, tasks.thread), function(thread)
      return not is_whole[thread.pid]
    end),
    false
  )
  return places, lists.sorted_keys(pids)
end

---@param targets bs.Targets
---@param only_threads boolean
---@return table[] places  each a core.SamplerPlace but for its CPU
---@return integer[] pids  whose mappings symbolize the stacks
local function places_of(targets, only_threads)
  if targets.kind == "tasks" then
    return places_of_tasks(targets, only_threads)
  end
  local places = lists.map(targets.cgroups, function(cgroup)
    local folder = cgroup.id ~= cgroups.ROOT_ID and cgroup.path or nil
    return not is_covered(cgroup, targets.cgroups) and { tid = ANY, cgroup = folder } or nil
  end)
  return places[1] and places or { { tid = ANY } }, { ANY }
end

---@param handle core.Recorder
---@param events bs.Event[]
---@param targets bs.Targets
---@param only_threads boolean
local function attach(handle, events, targets, only_threads)
  local places, pids = places_of(targets, only_threads)
  for _, event in ipairs(events) do
    for _, cpu in ipairs(cpus.within(hotplug.cpus(targets), event.cpus)) do
      for _, place in ipairs(places) do
        place.cpu, place.only_threads = cpu, only_threads
        handle:sample(event, place)
      end
    end
  end
  for _, pid in ipairs(pids) do
    handle:follow(pid)
  end
end

---@param events bs.Event[]  one, or the same one on several PMUs
---@param targets bs.Targets
---@param chosen bs.SamplingRate
---@param options bs.RecorderOptions|{ program: any }  with a program, only samples in BPF programs are kept
---@return bs.Sampler
function sampler.open(events, targets, chosen, options)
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
  })
  errors.closing_on_failure(handle, attach, handle, events, targets, options.inherit == false)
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
    new_cpus = new_cpus,
  }
end

---@param counts core.RecorderCounts
---@return number  the share of the samples that the recorder did not skip
function sampler.share_unwound(counts)
  return counts.skipped > 0 and counts.samples / (counts.samples + counts.skipped) or 1
end

return sampler
