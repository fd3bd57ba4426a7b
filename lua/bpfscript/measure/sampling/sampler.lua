-- One event, sampled on some targets, with its samples summed by stack.

local cgroups = require "bpfscript.system.cgroups"
local core = require "bpfscript.core.sampler"
local cpus = require "bpfscript.system.cpus"
local errors = require "bpfscript.util.errors"
local frequency = require "bpfscript.measure.sampling.frequency"
local hotplug = require "bpfscript.system.hotplug"
local lists = require "bpfscript.util.lists"
local rate = require "bpfscript.measure.sampling.rate"
local sums = require "bpfscript.util.sums"
local tasks = require "bpfscript.system.tasks"
local text = require "bpfscript.util.text"
local wait = require "bpfscript.system.wait"

local sampler = {}

local ANY = -1
local DRAIN_SECONDS = 0.2
local DEFAULT_MEMORY = 256 * 2 ^ 20
-- Shorter pauses of idle CPUs move a total by less than chance does.
local NOTABLE_PAUSE = 0.05

local STEADY = lists.set { "cpu-clock", "task-clock", "cycles", "ref-cycles", "instructions" }

---@class bs.SamplerOptions: bs.SamplingRate
---@field threads boolean  false samples BPF programs
---@field inherit? boolean  false leaves out child processes
---@field memory? integer
---@field symfs? string

---@class bs.Sampler
---@field handle core.Sampler
---@field event string
---@field is_clock boolean  totals are nanoseconds
---@field is_estimate boolean  totals are events, and scaled up from some of them
---@field samples_a_second number  that any code should get; 0 for events that code may not cause
---@field package period? integer
---@field package frequency_note? string
---@field package descriptors integer[]
---@field package due number
---@field package new_cpus fun(): table<integer, boolean>
---@field package health core.SamplerHealth  as of the latest `take_health`
local Sampler = {}
Sampler.__index = Sampler

function Sampler:drain()
  self.handle:drain()
  self.due = wait.now() + DRAIN_SECONDS
end

---@return integer[] descriptors
---@return number due
function Sampler:poll()
  -- Asking whether a perf ring is readable clears the answer, so a wake-up cannot be told from here.
  self:drain()
  return self.descriptors, self.due
end

---@class bs.SamplerHealth: core.SamplerHealth
---@field new_cpus table<integer, boolean>

---@return bs.SamplerHealth  since the last call
function Sampler:take_health()
  local now = self.handle:health()
  local news = sums.increase(now, self.health) --[[@as bs.SamplerHealth]]
  news.full, news.hidden, news.new_cpus = now.full, now.hidden, self.new_cpus()
  self.health = now
  return news
end

---@param health bs.SamplerHealth
---@param record bs.Losses
function Sampler:report(health, record)
  record:note(self.frequency_note)
  if health.lost > 0 then
    local format = "%s of %s were lost because they were not read in time; %s loses fewer"
    local all = text.plural(health.lost + health.samples, "sample")
    record:warn(
      format:format(text.number(health.lost), all, self.period and "a longer period" or "a lower frequency")
    )
  end
  if health.throttles > 0 then
    local format = "the kernel paused sampling %s for interrupting too often, so totals are too low; %s"
    local advice = self.period and "lengthen the period" or "lower the frequency"
    record:warn_of_gap(format:format(text.plural(health.throttles, "time"), advice))
  end
  if health.paused > NOTABLE_PAUSE * health.timed then
    local format = "the kernel left idle CPUs unsampled for %s of the time, "
      .. "so work that followed a long rest may be missing; lower the frequency"
    record:warn_of_gap(format:format(text.percent(health.paused / math.max(health.timed, 1))))
  end
  if health.mappings > 0 then
    record:warn "some records of mappings were lost, so some user frames may lack their names"
  end
  if health.full then
    record:warn "the memory for stacks ran out, and new stacks from then on are counted as [lost]"
  end
  record:warn_of_gap(hotplug.warning(health.new_cpus))
end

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

---@param handle core.Sampler
---@param events bs.Event[]
---@param targets bs.Targets
---@param only_threads boolean
local function attach(handle, events, targets, only_threads)
  local places, pids = places_of(targets, only_threads)
  for _, event in ipairs(events) do
    for _, cpu in ipairs(cpus.within(hotplug.cpus(targets), event.cpus)) do
      for _, place in ipairs(places) do
        place.cpu, place.only_threads = cpu, only_threads
        handle:add(event, place)
      end
    end
  end
  for _, pid in ipairs(pids) do
    handle:follow(pid)
  end
end

---@param events bs.Event[]  one, or the same one on several PMUs
---@param targets bs.Targets
---@param options bs.SamplerOptions
---@return bs.Sampler
function sampler.open(events, targets, options)
  if events[1].exclude_kernel and not options.threads then
    errors.raise("bad_data", ("%s leaves out the kernel, where BPF programs run"):format(events[1].name))
  elseif events[1].uncore then
    errors.raise(
      "unsupported",
      ("%s counts for a whole package, and cannot be sampled"):format(events[1].name)
    )
  end
  local granted, frequency_note
  if not options.period then
    granted, frequency_note = frequency.grant(options.frequency)
  end
  if options.threads then
    require("bpfscript.system.namespaces").check_proc()
  end
  local hierarchy = options.threads and errors.try(cgroups.hierarchy)
  local new_cpus = hotplug.watch(targets)
  local handle = core.open {
    frequency = granted,
    period = options.period,
    cgroup_mount = hierarchy and hierarchy.path or nil,
    memory = options.memory or DEFAULT_MEMORY,
    threads = options.threads,
    symfs = options.symfs,
  }
  errors.closing_on_failure(handle, attach, handle, events, targets, options.inherit == false)
  local is_clock = rate.is_clock(events[1])
  local samples_a_second = 0
  if granted and STEADY[events[1].generic] then
    samples_a_second = granted
  elseif is_clock then
    samples_a_second = 1e9 / options.period
  end
  return setmetatable({
    handle = handle,
    event = events[1].merged_name or events[1].name,
    is_clock = is_clock,
    is_estimate = not is_clock and not (options.period == 1 and rate.can_be_exact(events[1])),
    period = options.period,
    samples_a_second = samples_a_second,
    frequency_note = frequency_note,
    descriptors = { handle:descriptors() },
    due = 0,
    new_cpus = new_cpus,
    health = {},
  }, Sampler)
end

return sampler
