-- The source of ordinary counters: one for each event and thread, or each event, CPU and cgroup.

local core = require "bpfscript.core.plain"
local cpus = require "bpfscript.system.cpus"
local errors = require "bpfscript.util.errors"
local generic = require "bpfscript.events.generic"
local lists = require "bpfscript.util.lists"
local losses = require "bpfscript.util.losses"
local wait = require "bpfscript.system.wait"

local plain = {}

local ANY = -1
local ROOT_CGROUP = 1
local CPU_CHECK_SECONDS = 1
local OPENING_ATTEMPTS = 3
local NEW_THREADS_WARNING = "threads kept being born while the counters were opened, and some may be missing; "
  .. "shared counters (--bpf-counters) miss none"

---@class bs.PlainSource: bs.Source
---@field losses bs.Losses
---@field package set core.PlainSet
---@field package subjects bs.PlainSubject[]
---@field package cells bs.Cell[]  in the order of the set's counters
---@field package child? bs.Child  whose exec starts the counters, until the first start
---@field package plan bs.CounterPlan
---@field package running? boolean
---@field package generations? table<integer, integer>  of the CPUs that it counts on; nil on threads
---@field package cpus_due number  when to look at them again
local Source = {}
Source.__index = Source

---What one counter on each CPU, or one for all CPUs, is about. With neither field it is the machine.
---@class bs.PlainSubject
---@field thread? bs.Thread
---@field cgroup? bs.Cgroup
---@field spans table<integer, bs.CounterSpan>  by an event's item
---@field clocks table<integer, bs.Cell>  by CPU

---@param plan bs.CounterPlan
---@return bs.PlainSubject[]
local function find_subjects(plan)
  local subjects, targets = {}, plan.targets
  local function add(key, list)
    for _, subject in ipairs(list) do
      subjects[#subjects + 1] = { [key] = subject, spans = {}, clocks = {} }
    end
  end
  if targets.kind == "tasks" or plan.per_thread then
    add("thread", targets:threads_to_count())
  elseif targets.kind == "cgroups" then
    add("cgroup", targets.cgroups)
  else
    subjects[1] = { spans = {}, clocks = {} }
  end
  return subjects
end

---@param self bs.PlainSource
---@param plan bs.CounterPlan
---@param subject bs.PlainSubject
---@return core.PlainPlace
local function place_of(self, plan, subject)
  local thread, cgroup = subject.thread, subject.cgroup
  local place = { tid = ANY, cpu = ANY, on_exec = self.child ~= nil }
  if thread then
    place.tid, place.inherit = thread.tid, plan.inherit
  end
  -- The root holds every task, and the kernel's clock for it stands still until some other cgroup runs.
  if cgroup and cgroup.id ~= ROOT_CGROUP then
    place.cgroup = cgroup.path
  end
  return place
end

---@param plan bs.CounterPlan
---@param event bs.Event
---@param subject bs.PlainSubject
---@return bs.CounterSpan?
local function span_of(plan, event, subject)
  local targets = plan.targets
  if subject.thread and (event.cpus or plan.per_cpu or targets.some_cpus) then
    local on_every_cpu = event.merged_name ~= nil or #cpus.within(targets.cpus, event.cpus) == #targets.cpus
    subject.spans[event.item] = subject.spans[event.item]
      or { whole = on_every_cpu and not targets.some_cpus }
  end
  return subject.spans[event.item]
end

---@param subject bs.PlainSubject
---@param failure bs.Error?
---@return boolean
local function has_vanished(subject, failure)
  return errors.is(failure, "not_found")
    and not (subject.cgroup and require("bpfscript.system.cgroups").exists(subject.cgroup))
end

---@param self bs.PlainSource
---@param count integer  of the counters to keep
local function truncate(self, count)
  self.set:truncate(count)
  for last = #self.cells, count + 1, -1 do
    self.cells[last] = nil
  end
end

---@param self bs.PlainSource
---@param plan bs.CounterPlan
---@param event bs.Event
---@param leaders table<string, integer>  the first counter of the event's group, by subject and CPU
---@param on_cpus integer[]
---@return bs.Error? failure  after which none of these counters is open
local function add_event(self, plan, event, leaders, on_cpus)
  local before = #self.cells
  local on_threads = plan.targets.kind == "tasks" or plan.per_thread
  local any_cpu = on_threads and not plan.per_cpu and not plan.targets.some_cpus
  local where = any_cpu and { ANY } or cpus.within(on_cpus, event.cpus)
  for index, subject in ipairs(self.subjects) do
    local place, span = place_of(self, plan, subject), span_of(plan, event, subject)
    for _, cpu in ipairs(where) do
      place.cpu = cpu
      local key = index .. " " .. cpu
      local position, failure = self.set:add(event, place, leaders[key] or 0)
      if position then
        leaders[key] = leaders[key] or position
        self.cells[position] = {
          event = event,
          cpu = cpu ~= ANY and cpu or nil,
          thread = subject.thread,
          cgroup = subject.cgroup,
          span = span,
          value = 0,
          enabled = 0,
          running = 0,
        }
      elseif not has_vanished(subject, failure) then
        truncate(self, before)
        return failure
      end
    end
  end
end

---Users without privilege may still count their own tasks' user code, which is what perf falls back to.
---@param event bs.Event
---@return boolean changed
local function leave_out_kernel(event)
  if (event.modifiers or ""):find "[ukh]" or event.type == generic.TRACEPOINT then
    return false
  end
  local function mark(name)
    local ends_in_modifiers = name:find "/%a*$" or (event.modifiers ~= "" and name:find ":%a+$")
    return name .. (ends_in_modifiers and "u" or ":u")
  end
  event.name, event.merged_name = mark(event.name), event.merged_name and mark(event.merged_name)
  event.exclude_kernel, event.exclude_hv, event.modifiers = true, true, event.modifiers .. "u"
  return true
end

---@param self bs.PlainSource
---@param plan bs.CounterPlan
local function add_events(self, plan)
  local groups = {}
  for _, event in ipairs(plan.events) do
    local group, leaders = event.group or event, nil
    local function attempt()
      leaders = setmetatable({}, { __index = groups[group] })
      return add_event(self, plan, event, leaders, plan.targets.cpus)
    end
    local failure = attempt()
    if errors.is(failure, "permission") and plan.targets.kind == "tasks" and leave_out_kernel(event) then
      local failure_cause, again = assert(failure).message:match "missing .*", attempt()
      failure = errors.is(again, "permission") and failure or again
      self.losses:note("only user code was counted (:u): " .. failure_cause)
    end
    if not failure then
      groups[group] = leaders
    elseif failure.kind == "unsupported" then
      self.failures[event] = failure
    else
      error(failure)
    end
  end
end

---@param self bs.PlainSource
---@param subject bs.PlainSubject
---@param cpu integer
---@return bs.Cell?  whose running time is the thread's time on that CPU; nil if the thread is gone
local function clock_of(self, subject, cpu)
  if not subject.clocks[cpu] then
    local event, place = require("bpfscript.events").parse("dummy:u")[1], place_of(self, self.plan, subject)
    place.cpu = cpu
    local position, failure = self.set:add(event, place, 0)
    if position then
      subject.clocks[cpu] = { event = event, is_clock = true, value = 0, enabled = 0, running = 0 }
      self.cells[position] = subject.clocks[cpu]
    elseif not has_vanished(subject, failure) then
      error(failure)
    end
  end
  return subject.clocks[cpu]
end

---Gives clocks to each span that leaves CPUs out and may be multiplexed.
---@param self bs.PlainSource
---@param plan bs.CounterPlan
local function add_clocks(self, plan)
  for _, event in ipairs(plan.events) do
    local may_be_multiplexed = generic.is_multiplexed(event) and not self.failures[event]
    for _, subject in ipairs(self.subjects) do
      local span = subject.spans[event.item]
      if may_be_multiplexed and span and not span.whole then
        span.clocks = span.clocks or {}
        for _, cpu in ipairs(cpus.within(plan.targets.cpus, event.cpus)) do
          span.clocks[cpu] = clock_of(self, subject, cpu)
        end
      end
    end
  end
end

---@param self bs.PlainSource
---@param cpu integer
---@return boolean opened  false while the CPU is still coming up
local function add_cpu(self, cpu)
  local before, groups = #self.cells, {}
  for _, event in ipairs(self.plan.events) do
    local group = event.group or event
    groups[group] = groups[group] or {}
    if
      not (event.uncore or self.failures[event]) and add_event(self, self.plan, event, groups[group], { cpu })
    then
      truncate(self, before)
      return false
    end
  end
  return true
end

---A CPU's counters end for good when it goes offline. Uncore counters move to another CPU instead.
---@param self bs.PlainSource
---@param go_on? boolean  start the new counters
local function follow_cpus(self, go_on)
  local known, targets = self.generations, self.plan.targets
  if not known then
    return
  end
  local current, added = cpus.generations(), false
  for _, cpu in ipairs(lists.sorted_keys(known)) do
    if current[cpu] ~= known[cpu] then
      self.set:read(self.cells)
      for position, cell in ipairs(self.cells) do
        if cell.cpu == cpu and not cell.event.uncore then
          self.set:retire(position)
        end
      end
      known[cpu] = nil
    end
  end
  for _, cpu in ipairs(cpus.within(lists.sorted_keys(current), targets.some_cpus and targets.cpus or nil)) do
    if not known[cpu] then
      added = true
      if add_cpu(self, cpu) then
        known[cpu] = current[cpu]
      end
      if self.running then
        self.gaps[("CPU %d came online; up to a second of its time was not counted"):format(cpu)] = true
      end
    end
  end
  if added and go_on then
    self.set:enable(true)
  end
  self.cpus_due = wait.now() + CPU_CHECK_SECONDS
end

---Has the kernel schedule each CPU's counters anew, by starting one more for a moment.
---@param self bs.PlainSource
local function reschedule(self)
  local spares, seen = core.new(), {}
  errors.finally(function()
    for _, cell in ipairs(self.cells) do
      if not seen[cell.cpu] then
        seen[cell.cpu] = true
        spares:add(cell.event, { tid = ANY, cpu = cell.cpu }, 0)
      end
    end
    spares:enable(true)
  end, function()
    spares:close()
  end)
end

---Where a cgroup is running as its first counter starts, the kernel's next scheduling adds to that counter's
---times all the time since the cgroup was last counted, or since boot. That would hide any multiplexing, so it
---is brought on at once and left out.
---@param self bs.PlainSource
local function enable(self)
  local on_cgroups = self.plan.targets.kind == "cgroups"
  if on_cgroups then
    self.set:read(self.cells)
  end
  self.set:enable(true)
  if on_cgroups then
    reschedule(self)
    self.set:reset(true)
  end
end

function Source:start()
  local child = self.child
  follow_cpus(self)
  self.child, self.running = nil, true
  if child and child.held then
    return
  elseif child then
    self.set:reset()
  end
  enable(self)
end

function Source:stop()
  self.set:enable(false)
  follow_cpus(self)
  self.running = false
end

function Source:poll()
  if wait.now() >= self.cpus_due then
    follow_cpus(self, true)
  end
  return nil, self.cpus_due
end

function Source:read()
  if self.running then
    follow_cpus(self, true)
  end
  self.set:read(self.cells)
  return self.cells
end

function Source:close()
  self.set:close()
end

---@param plan bs.CounterPlan
---@param record bs.Losses
---@return bs.PlainSource
local function open_once(plan, record)
  local child = plan.targets.child
  local self = setmetatable({
    method = "plain",
    set = core.new(),
    plan = plan,
    cells = {},
    failures = {},
    losses = record,
    gaps = {},
    cpus_due = math.huge,
  }, Source)
  if plan.targets.kind ~= "tasks" and not plan.per_thread then
    local generations = cpus.generations()
    self.generations = {}
    for _, cpu in ipairs(plan.targets.cpus) do
      self.generations[cpu] = generations[cpu]
    end
  end
  self.subjects = find_subjects(plan)
  if child and child.held then
    self.child = child
  end
  errors.closing_on_failure(self, add_events, self, plan)
  errors.closing_on_failure(self, add_clocks, self, plan)
  return self
end

---@param self bs.PlainSource
---@return boolean
local function lacks_threads(self)
  local known = lists.set(lists.map(self.subjects, function(subject)
    return subject.thread.tid
  end))
  return lists.filter(self.plan.targets:threads(), function(thread)
    return not known[thread.tid]
  end)[1] ~= nil
end

---A thread that is born meanwhile has the counters that its parent had by then, and nothing tells which those
---were. So all are opened anew.
---@param plan bs.CounterPlan
---@return bs.Source
function plain.open(plan)
  local self, attempts = open_once(plan, losses.new()), 1
  while
    plan.targets.kind == "tasks"
    and plan.inherit
    and errors.closing_on_failure(self, lacks_threads, self)
  do
    if attempts == OPENING_ATTEMPTS then
      self.losses:warn(NEW_THREADS_WARNING)
      break
    end
    self:close()
    self, attempts = open_once(plan, self.losses), attempts + 1
  end
  return self
end

return plain
