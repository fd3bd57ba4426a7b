-- The source of ordinary counters: one for each event and thread, or each event, CPU and cgroup.

local core = require "bpfscript.core.plain"
local cpus = require "bpfscript.cpus"
local errors = require "bpfscript.errors"
local generic = require "bpfscript.events.generic"
local tasks = require "bpfscript.tasks"

local plain = {}

local ANY = -1
local ROOT_CGROUP = 1

---@class bs.PlainSource: bs.Source
---@field package set core.PlainSet
---@field package subjects bs.PlainSubject[]
---@field package cells bs.Cell[]  in the order of the set's counters
---@field package child? bs.Child  whose exec starts the counters, until the first start
local Source = {}
Source.__index = Source

function Source:start()
  local child = self.child
  self.child = nil
  if child and child.held then
    return
  elseif child then
    self.set:reset()
  end
  self.set:enable(true)
end

function Source:stop()
  self.set:enable(false)
end

function Source:read()
  self.set:read(self.cells)
  return self.cells
end

function Source:close()
  self.set:close()
end

---What one counter on each CPU, or one for all CPUs, is about. With neither field it is the machine.
---@class bs.PlainSubject
---@field thread? bs.Thread
---@field cgroup? bs.Cgroup
---@field spans table<integer, { whole: boolean }>  by an event's item

---@param plan bs.CounterPlan
---@return bs.PlainSubject[]
local function find_subjects(plan)
  local subjects, targets = {}, plan.targets
  local function add(key, list)
    for _, subject in ipairs(list) do
      subjects[#subjects + 1] = { [key] = subject, spans = {} }
    end
  end
  if targets.kind == "tasks" then
    add("thread", targets:threads())
  elseif targets.kind == "cgroups" then
    add("cgroup", targets.cgroups)
  elseif plan.per_thread then
    for _, pid in ipairs(tasks.pids()) do
      add("thread", tasks.threads(pid))
    end
  else
    subjects[1] = { spans = {} }
  end
  return subjects
end

---@param self bs.PlainSource
---@param plan bs.CounterPlan
---@param subject bs.PlainSubject
---@return core.PlainPlace
local function place_of(self, plan, subject)
  local thread, cgroup = subject.thread, subject.cgroup
  return {
    tid = thread and thread.tid or ANY,
    cpu = ANY,
    -- The root holds every task, and the kernel's clock for it stands still until some other cgroup runs.
    cgroup = cgroup and cgroup.id ~= ROOT_CGROUP and cgroup.path or nil,
    inherit = thread and plan.inherit,
    on_exec = self.child ~= nil,
  }
end

---@param plan bs.CounterPlan
---@param event bs.Event
---@param subject bs.PlainSubject
---@return { whole: boolean }?
local function span_of(plan, event, subject)
  if subject.thread and (event.cpus or plan.per_cpu or plan.targets.some_cpus) then
    local whole = not plan.targets.some_cpus and (event.merged_name ~= nil or not event.cpus)
    subject.spans[event.item] = subject.spans[event.item] or { whole = whole }
  end
  return subject.spans[event.item]
end

---@param self bs.PlainSource
---@param plan bs.CounterPlan
---@param event bs.Event
---@param leaders table<string, integer>  the first counter of the event's group, by subject and CPU
---@return bs.Error? failure  after which none of the event's counters is open
local function add_event(self, plan, event, leaders)
  local before = #self.cells
  local on_threads = plan.targets.kind == "tasks" or plan.per_thread
  local any_cpu = on_threads and not plan.per_cpu and not plan.targets.some_cpus
  local where = any_cpu and { ANY } or cpus.within(plan.targets.cpus, event.cpus)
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
        }
      elseif not errors.is(failure, "not_found") then
        self.set:truncate(before)
        for last = #self.cells, before + 1, -1 do
          self.cells[last] = nil
        end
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
    return name .. ((name:find "/%a*$" or event.modifiers ~= "" and name:find ":%a+$") and "u" or ":u")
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
      return add_event(self, plan, event, leaders)
    end
    local failure = attempt()
    if errors.is(failure, "permission") and plan.targets.kind == "tasks" and leave_out_kernel(event) then
      local again = attempt()
      failure = errors.is(again, "permission") and failure or again
      self.notes[1] = "only user code was counted (:u): missing CAP_PERFMON (run as root)"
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

---@param plan bs.CounterPlan
---@return bs.Source
function plain.open(plan)
  local child = plan.targets.child
  local self =
    setmetatable({ method = "plain", set = core.new(), cells = {}, failures = {}, notes = {} }, Source)
  self.subjects = find_subjects(plan)
  self.child = child and child.held and child or nil
  local _, failure = errors.try(add_events, self, plan)
  if failure then
    self:close()
    error(failure)
  end
  return self
end

return plain
