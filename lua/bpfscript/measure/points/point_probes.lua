-- The probes of one session on probe points, from loading to closing. Counters and traces both have one.

local cgroups = require "bpfscript.system.cgroups"
local core = require "bpfscript.core.point_probes"
local cpus = require "bpfscript.system.cpus"
local errors = require "bpfscript.util.errors"
local expressions = require "bpfscript.events.expressions"
local lists = require "bpfscript.util.lists"
local overhead = require "bpfscript.measure.points.overhead"
local plan = require "bpfscript.measure.points.plan"
local point_values = require "bpfscript.measure.points.point_values"
local points = require "bpfscript.events.points"
local probe_events = require "bpfscript.measure.programs.probe_events"
local processes = require "bpfscript.measure.points.processes"
local recorder = require "bpfscript.measure.sampling.recorder"
local session = require "bpfscript.session"
local sums = require "bpfscript.util.sums"
local text = require "bpfscript.util.text"
local sysfs = require "bpfscript.system.sysfs"
local wait = require "bpfscript.system.wait"

local point_probes = {}

local own_pid = require("bpfscript.core.wait").pid

-- The groups of links, beside those that are a process's id.
local SHARED, KERNEL_TRIAL = 0, -1
local FORK_SECONDS, UPKEEP_SECONDS = 0.02, 0.5

---@class bs.PointOptions
---@field at string|string[]
---@field where? string
---@field max_points? integer
---@field method? string  "auto", "probe", "fentry" or "kprobe"
---@field inherit? boolean
---@field child? bs.Child
---@field cumulative? boolean

---@param own table<string, string|string[]>  the options of one kind of session
---@return table<string, string|string[]>
function point_probes.schema(own)
  own.at, own.where, own.max_points = "string|table", "string", "integer"
  own.method = { "auto", "probe", "fentry", "kprobe" }
  own.inherit, own.cumulative = "boolean", "boolean"
  session.schema(own).program = nil
  return own
end

---@param options bs.PointOptions
---@param targets bs.Targets
---@param needs { entries_only: boolean?, untyped: boolean? }  what can be skipped
---@return bs.ResolvedPoint[]
function point_probes.resolve(options, targets, needs)
  local command = options.child and options.child.held and options.child.argv or nil
  local is_running = targets.kind == "tasks" and not (targets.child and command)
  return points.resolve(options.at, {
    pids = is_running and recorder.followed(targets) or nil,
    command = not is_running and command or nil,
    max_points = options.max_points,
    entries_only = needs.entries_only,
    untyped = needs.untyped,
  })
end

---@param options bs.PointOptions
---@param resolved bs.ResolvedPoint[]
---@param outputs { what: string, text: string, numeric?: boolean }[]
---@return bs.Steps
function point_probes.compile(options, resolved, outputs)
  return expressions.compile({ where = options.where, outputs = outputs }, {
    points = resolved,
    cgroup_id = function(name)
      return cgroups.find(name).id
    end,
  })
end

---@class bs.PointRequest
---@field options bs.PointOptions
---@field targets bs.Targets
---@field points bs.ResolvedPoint[]
---@field steps bs.Steps
---@field events bs.Event[]  by meter
---@field package has_kernel_functions? boolean
---@field is_untimed? boolean  nothing looks at what a call costs, so the probes need no trials
---@field settings table  more fields of the core.PointPlan

---@class bs.PointProbes
---@field handle core.PointProbes
---@field values bs.PointValues
---@field counters bs.ProbeEvents
---@field kernel_method string  "fentry" or "kprobe"
---@field package request bs.PointRequest
---@field package overhead bs.PointOverhead
---@field package processes bs.ProbedProcesses
---@field package shared (core.PointPlace|bs.PlannedSite)[]  what is attached once
---@field package losses table<string, number>  as of the last `take_losses`
---@field package dropped integer  calls that had not ended at a stop
---@field package upkeep_due number
local Probes = {}
Probes.__index = Probes

---The probes on one file can then share a link.
---@param places bs.PlannedSite[]
---@return bs.PlannedSite[]
local function by_file(places)
  table.sort(places, function(a, b)
    if a.hook ~= b.hook then
      return a.hook < b.hook
    end
    return a.name < b.name or (a.name == b.name and a.site < b.site)
  end)
  return places
end

---@param hook string
---@return core.PointPlace
local function scheduler_place(hook)
  return { hook = plan.HOOKS[hook], title = "the scheduler", name = "" }
end

---@param self bs.PointProbes
local function attach(self)
  local handle = self.handle
  self.counters:start()
  handle:attach(self.shared, SHARED, 0)
  self.overhead:try_kernel(handle, KERNEL_TRIAL, self.shared)
  handle:attach(by_file(self.overhead:uprobes()), SHARED, own_pid())
  self.overhead:try_uprobes(handle)
  self.processes:start(handle)
end

function Probes:start()
  local ok, failure = pcall(attach, self)
  if not ok then
    self.handle:detach()
    self.counters:stop()
    error(failure, 0)
  end
  self.upkeep_due = wait.now() + UPKEEP_SECONDS
  self.handle:activate(true)
end

---Ends the measuring at once. `detach` then takes a while.
function Probes:deactivate()
  self.handle:activate(false)
  for _ in self.handle.next_fork, self.handle do
    self.processes.late = self.processes.late + 1
  end
end

function Probes:detach()
  self.handle:detach()
  self.counters:stop()
  self.handle:flush()
  self.dropped = self.dropped + self.handle:drop_calls()
end

---@return number due
function Probes:poll()
  self.processes:follow(self.handle)
  if wait.now() >= self.upkeep_due then
    self.overhead:try_uprobes(self.handle)
    self.processes:review(self.handle)
    self.values:poll()
    self.upkeep_due = wait.now() + UPKEEP_SECONDS
  end
  return self.processes.follows_forks and wait.now() + FORK_SECONDS or self.upkeep_due
end

---@alias bs.PointLosses core.PointLosses|{ late: number, dropped: number }

---@return bs.PointLosses  since the last call
function Probes:take_losses()
  local now = self.handle:losses() --[[@as table<string, number>]]
  now.late, now.dropped = self.processes.late, self.dropped
  local gained = sums.increase(now, self.losses)
  self.losses = now
  return gained
end

-- By the key of bs.PointLosses: what is counted, and the sentence.
local LOSSES = {
  { "skipped", "hit", "%s interrupted another, or found the kernel out of memory, and went uncounted" },
  { "undecided", "hit", "for %s, `where` needed memory that could not be read, or an end that never came" },
  {
    "missed",
    "hit",
    "the kernel skipped %s, of any thread, that came while another BPF program was running",
  },
  { "untracked", "thread", "the kernel had no memory to follow %s" },
  { "late", "time", "a process got its probes late (%s), so some of its calls may be missing" },
}

---@param lost bs.PointLosses
---@param record bs.Losses
---@return boolean has_gap  hits may have been missed, in a number that is not known
function Probes:report(lost, record)
  for _, loss in ipairs(LOSSES) do
    if lost[loss[1]] > 0 then
      record:warn(loss[3]:format(text.plural(lost[loss[1]], loss[2])))
    end
  end
  local failure = self.processes.failure
  record:warn(failure and "a new process has no probes: " .. failure.message)
  if self.processes.slows_others then
    record:note "to reach every target in time, the probes were in every process that uses the file"
  end
  for _, note in ipairs(self.request.steps.notes) do
    record:note(note)
  end
  for _, point in ipairs(self.request.points) do
    for _, note in ipairs(point.notes or {}) do
      record:note(note)
    end
  end
  if self.upkeep_due and not self.overhead:is_known() then
    record:warn "the cost of the probes could not be measured, and is not taken off"
  end
  return lost.missed + lost.untracked + lost.late > 0
end

function Probes:close()
  for _, part in ipairs { "counters", "handle", "values" } do
    if self[part] then
      self[part]:close()
    end
  end
end

---@param self bs.PointProbes
---@param sites bs.SitePlan
---@return integer[] hooks  those that are needed beside the sites'
local function plan_sites(self, sites)
  local request = self.request
  self.overhead = overhead.new(sites, #request.points)
  local own, has_calls = {}, false
  for number, point in ipairs(request.points) do
    has_calls = has_calls or point.ends[1] ~= nil
    lists.extend(
      own,
      sites:add(point, number, function(site)
        -- For a function of the kernel, the trial also shows whether the method works.
        local needs_trial = point.ends[1] and not request.is_untimed or site.func
        return needs_trial and self.overhead:class_of(point, site) or 0
      end)
    )
  end
  self.processes, self.shared =
    processes.divide(by_file(own), request.targets, request.options.inherit ~= false)

  local hooks = {}
  local needs = {
    exit = has_calls,
    exit_twin = has_calls and sysfs.kernel_version() >= 7000,
    switch = request.events[1],
    resume = request.events[1],
    fork = self.processes.follows_forks,
    exec = self.processes.sites[1],
  }
  for _, hook in ipairs(lists.sorted_keys(needs)) do
    if needs[hook] then
      table.insert(hooks, plan.HOOKS[hook])
      table.insert(self.shared, scheduler_place(hook))
    end
  end
  -- One link serves all system calls.
  local has_link = {}
  self.shared = lists.filter(self.shared, function(place)
    local is_repeat = place.number and has_link[place.hook]
    has_link[place.hook] = true
    return not is_repeat
  end)
  return hooks
end

---@param self bs.PointProbes
local function load(self)
  local request, targets = self.request, self.request.targets
  local sites = plan.sites(self.kernel_method, request.steps.arguments)
  local settings = recorder.target_set(targets, request.options.inherit) --[[@as core.PointPlan]]
  settings.hooks, settings.sites = plan_sites(self, sites), sites.list
  settings.steps, settings.text_count = plan.steps(request.steps.steps)
  settings.where, settings.keys = request.steps.where, {}
  settings.point_count, settings.event_count = #request.points, #request.events
  local possible = cpus.possible()
  settings.cpu_count, settings.cpus = possible[#possible] + 1, targets.some_cpus and targets.cpus or {}
  settings.held = recorder.held_pid(targets)
  settings.unified = (errors.try(cgroups.hierarchy) or { version = 2 }).version == 2
  settings.measures_host = targets.kind == "tasks" and lists.set(recorder.followed(targets))[own_pid()]
  for key, value in pairs(request.settings) do
    settings[key] = value
  end
  self.handle = core.open(settings)
  self.counters = probe_events.new(self.handle:event_table(), request.events)
  self.values = point_values.open(request.steps.steps, settings.steps, request.steps.outputs)
  if request.has_kernel_functions then
    self.counters:start()
    self.overhead:try_kernel(self.handle, KERNEL_TRIAL, {})
    self.counters:stop()
  end
end

---@param request bs.PointRequest
---@param kernel_method string
---@return bs.PointProbes
local function open_with(request, kernel_method)
  local self =
    setmetatable({ request = request, kernel_method = kernel_method, losses = {}, dropped = 0 }, Probes)
  errors.closing_on_failure(self, load, self)
  return self
end

---@param resolved bs.ResolvedPoint[]
---@return bs.Site[]
local function kernel_functions(resolved)
  local found = {}
  for _, point in ipairs(resolved) do
    for _, site in ipairs(lists.extend(lists.extend({}, point.begins), point.ends)) do
      found[#found + 1] = site.func and site or nil
    end
  end
  return found
end

---@param request bs.PointRequest
---@return bs.PointProbes
function point_probes.open(request)
  local method, functions = request.options.method, kernel_functions(request.points)
  request.has_kernel_functions = functions[1] ~= nil
  if method == "fentry" or method == "kprobe" then
    for _, site in ipairs(method == "fentry" and functions or {}) do
      if not site.btf_id then
        errors.raise("unsupported", ("fentry cannot take %s"):format(site.func), "kprobes may")
      end
    end
    if not functions[1] then
      errors.raise("usage", ("the method %s is only for kernel: points"):format(method))
    end
    return open_with(request, method)
  elseif not functions[1] then
    return open_with(request, "fentry")
  end
  local probes, no_fentry = errors.catch("unsupported", open_with, request, "fentry")
  if not no_fentry then
    return probes
  end
  local no_kprobes
  probes, no_kprobes = errors.catch("unsupported", open_with, request, "kprobe")
  if no_kprobes and no_kprobes.message:find "needs Linux" then
    error(no_kprobes)
  elseif no_kprobes then
    local message =
      "kernel: points need fentry or kprobes, and this kernel gives neither (fentry: %s; kprobes: %s)"
    errors.raise(
      "unsupported",
      message:format(no_fentry.message, no_kprobes.message),
      "syscall: and tracepoint: points work without them"
    )
  end
  return probes
end

return point_probes
