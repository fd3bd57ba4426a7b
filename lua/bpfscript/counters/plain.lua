-- The source of ordinary counters: one for each event and thread, or each event, CPU and cgroup.

local core = require "bpfscript.core.plain"
local cpus = require "bpfscript.cpus"
local errors = require "bpfscript.errors"
local tasks = require "bpfscript.tasks"

local plain = {}

local ANY = -1

---@class bs.PlainSource: bs.Source
---@field package set core.PlainSet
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

---@param plan bs.CounterPlan
---@return { thread: bs.Thread?, cgroup: bs.Cgroup? }[]
local function subjects(plan)
  local all, targets = {}, plan.targets
  local function add(key, list)
    for _, subject in ipairs(list) do
      all[#all + 1] = { [key] = subject }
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
    all[1] = {}
  end
  return all
end

---@param plan bs.CounterPlan
---@param event bs.Event
---@param thread bs.Thread?
---@return integer[]
local function cpus_for(plan, event, thread)
  if thread and not plan.per_cpu and not plan.targets.some_cpus then
    return { ANY }
  end
  return cpus.within(plan.targets.cpus, event.cpus)
end

---@param self bs.PlainSource
---@param plan bs.CounterPlan
---@param event bs.Event
---@param all { thread: bs.Thread?, cgroup: bs.Cgroup? }[]
---@param leaders table<string, integer>  the first counter of the event's group, by subject and CPU
---@return bs.Error? failure  that leaves the event uncounted
local function add_event(self, plan, event, all, leaders)
  local where = cpus_for(plan, event, all[1] and all[1].thread)
  for index, subject in ipairs(all) do
    local thread, cgroup = subject.thread, subject.cgroup
    local place = { tid = thread and thread.tid or ANY, cgroup = cgroup and cgroup.path, on_exec = self.child ~= nil }
    place.inherit = thread and plan.inherit
    for _, cpu in ipairs(where) do
      place.cpu = cpu
      local key = index .. " " .. cpu
      local position, failure = self.set:add(event, place, leaders[key] or 0)
      if position then
        leaders[key] = leaders[key] or position
        self.cells[position] = { event = event, cpu = cpu ~= ANY and cpu or nil, thread = thread, cgroup = cgroup }
      elseif not errors.is(failure, "not_found") then
        return failure
      end
    end
  end
end

---@param self bs.PlainSource
---@param plan bs.CounterPlan
local function add_events(self, plan)
  local all, groups = subjects(plan), {}
  for _, event in ipairs(plan.events) do
    local before, group = #self.cells, event.group or event
    local leaders = setmetatable({}, { __index = groups[group] })
    local failure = add_event(self, plan, event, all, leaders)
    if not failure then
      groups[group] = leaders
    elseif failure.kind == "unsupported" then
      self.failures[event] = failure
      self.set:truncate(before)
      for position = #self.cells, before + 1, -1 do
        self.cells[position] = nil
      end
    else
      error(failure)
    end
  end
end

---@param plan bs.CounterPlan
---@return bs.Source
function plain.open(plan)
  local child = plan.targets.child
  local self = setmetatable({ method = "plain", set = core.new(), cells = {}, failures = {} }, Source)
  self.child = child and child.held and child or nil
  local _, failure = errors.try(add_events, self, plan)
  if failure then
    self:close()
    error(failure)
  end
  return self
end

return plain
