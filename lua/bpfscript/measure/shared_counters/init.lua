-- The source of shared counters: one for each event and CPU on the whole machine, divided among targets by BPF.

local core = require "bpfscript.core.shared"
local cpus = require "bpfscript.system.cpus"
local errors = require "bpfscript.util.errors"
local leaders = require "bpfscript.measure.shared_counters.leaders"
local lists = require "bpfscript.util.lists"
local losses = require "bpfscript.util.losses"
local registry = require "bpfscript.measure.shared_counters.registry"
local subjects = require "bpfscript.measure.shared_counters.subjects"
local wait = require "bpfscript.system.wait"

local shared_counters = {}

local CHECK_SECONDS = 1
local START_TIMEOUT = 1
local SPARE_TARGETS = 1024
local MISPLACED_SLICES = "some time slices may have gone to the wrong target, as when a running task is moved"

---One event of a session.
---@class bs.SharedEvent
---@field event bs.Event
---@field leader bs.Leader
---@field follower? core.Follower
---@field index? integer  of the event in its follower
---@field reads { columns: integer[], cells: bs.Cell[] }[]  each with a cell for every target

---@class bs.SharedSource: bs.Source
---@field package registry? bs.Registry
---@field package subjects bs.SharedSubjects
---@field package members bs.SharedEvent[]
---@field package followers core.Follower[]
---@field package cells bs.Cell[]
---@field package spare_targets integer
---@field package finalizer? userdata
---@field package new_cgroups? bs.NewCgroups
---@field losses bs.Losses
---@field package next_check? number  while it counts
local Source = {}
Source.__index = Source

---@param self bs.SharedSource
---@return { member: bs.SharedEvent, cpu: integer }[]
local function find_gaps(self)
  local gaps, online = {}, cpus.online()
  for _, member in ipairs(self.members) do
    for _, cpu in ipairs(cpus.within(online, member.event.cpus)) do
      if cpu < member.leader.slots and not member.follower:is_counting(member.index, cpu) then
        gaps[#gaps + 1] = { member = member, cpu = cpu }
      end
    end
  end
  return gaps
end

---A perf that leads opens only its own CPUs and may stop the counters as it ends, and a CPU that goes offline
---loses its counter. Whoever notices opens a new one for all. Until then the time counts as not running.
---@param self bs.SharedSource
---@param timeout number
local function reopen_missing(self, timeout)
  self.next_check = wait.now() + CHECK_SECONDS
  if find_gaps(self)[1] then
    self.registry:locked(timeout, function()
      for _, gap in ipairs(find_gaps(self)) do
        local leader = gap.member.leader
        errors.try(leader.hold.install, leader.hold, leader.counted, gap.cpu)
      end
    end)
  end
end

function Source:start()
  reopen_missing(self, START_TIMEOUT)
  for _, follower in ipairs(self.followers) do
    follower:count(true)
  end
end

function Source:stop()
  self.next_check = nil
  for _, follower in ipairs(self.followers) do
    follower:count(false)
  end
end

function Source:poll()
  if self.next_check and wait.now() >= self.next_check then
    reopen_missing(self, 0)
  end
  return nil, self.next_check
end

---@param self bs.SharedSource
local function note_losses(self)
  local tasks, slices = 0, 0
  for _, follower in ipairs(self.followers) do
    local more_tasks, more_slices = follower:losses()
    tasks, slices = tasks + more_tasks, slices + more_slices
  end
  self.lost = tasks + slices
  if tasks > 0 then
    self.losses:warn "the shared counters could not follow some tasks"
  end
  if slices > 0 then
    self.lost_warning = MISPLACED_SLICES
  end
end

---@param self bs.SharedSource
local function list_cells(self)
  self.cells = {}
  for _, member in ipairs(self.members) do
    for _, read in ipairs(member.reads) do
      for _, cell in ipairs(read.cells) do
        local is_spare = self.subjects.scope == "cgroups" and not cell.cgroup
        if not is_spare then
          table.insert(self.cells, cell)
        end
      end
    end
  end
end

function Source:choose_cgroups(wanted)
  if not (self.new_cgroups and self.new_cgroups:choose(wanted)) then
    return nil
  end
  list_cells(self)
  return lists.map(self.subjects.list, function(subject)
    return subject.cgroup
  end)
end

function Source:read()
  if self.next_check then
    for _, follower in ipairs(self.followers) do
      follower:flush()
    end
  end
  if self.new_cgroups then
    self.new_cgroups:collect()
    self.new_cgroups:note_read()
  end
  for _, member in ipairs(self.members) do
    for _, read in ipairs(member.reads) do
      member.follower:read(member.index, read.columns, read.cells)
      subjects.sum_up(self.subjects, read.cells)
    end
  end
  note_losses(self)
  return self.cells
end

---@param self bs.SharedSource
local function release_counters(self)
  for _, follower in ipairs(self.followers) do
    follower:close()
  end
  for _, member in ipairs(self.members) do
    member.leader.hold:close()
  end
end

function Source:close()
  release_counters(self)
  if self.registry then
    self.registry:close()
    self.registry = nil
  end
end

---Handles close themselves when a session is dropped, but the registry would stay pinned. The newest finalizer
---runs first, so this one finds them all open.
---@param self bs.SharedSource
local function leave_when_dropped(self)
  self.finalizer = newproxy(true)
  getmetatable(self.finalizer).__gc = function()
    if self.registry then
      release_counters(self)
      self.registry:close_dropped()
    end
  end
end

---@param self bs.SharedSource
---@param entries core.RegistryEntry[]
---@param event bs.Event
local function add_member(self, entries, event)
  if event.uncore and self.subjects.scope ~= "cpus" then
    errors.raise("unsupported", ("cannot count %s: its PMU counts only whole CPUs"):format(event.name))
  end
  local leader = leaders.join(self.registry, entries, event)
  self.members[#self.members + 1] = { event = event, leader = leader, reads = {} }
  if leader.unlisted then
    self.losses:note(("the registry is full, so no other session can share %s"):format(event.name))
  end
end

---@param self bs.SharedSource
---@param plan bs.CounterPlan
local function join(self, plan)
  registry.enter(plan.attr_map, function(opened)
    self.registry = opened
    local entries = opened:purge()
    for _, event in ipairs(plan.events) do
      local _, failure = errors.catch("unsupported", add_member, self, entries, event)
      self.failures[event] = failure
    end
    if opened.unlocked then
      self.losses:note("another process kept the registry locked, so a counter may be open twice")
    end
  end)
end

---@param self bs.SharedSource
---@param member bs.SharedEvent
---@param columns integer[]
---@param cpu integer?
local function add_cells(self, member, columns, cpu)
  local cells = lists.map(self.subjects.list, function(subject)
    return { event = member.event, cpu = cpu, thread = subject.thread, cgroup = subject.cgroup }
  end)
  table.insert(member.reads, { columns = columns, cells = cells })
end

---@param self bs.SharedSource
---@param plan bs.CounterPlan
---@param members bs.SharedEvent[]  as many as one follower takes
local function follow(self, plan, members)
  local targets, scope = plan.targets, self.subjects.scope
  local events, holds, partial = {}, {}, targets.some_cpus
  for index, member in ipairs(members) do
    events[index], holds[index] = member.event, member.leader.hold
    partial = partial or member.event.cpus ~= nil
  end
  -- A thread is on one CPU at a time, and a machine may have very many.
  local one_column = plan.per_thread and not partial
  local where = targets.some_cpus and targets.cpus or cpus.possible()
  local follower = core.follow(scope, {
    targets = #self.subjects.list,
    spare_targets = self.spare_targets,
    columns = one_column and 1 or leaders.slots(),
    can_read_times = leaders.can_read_times(),
    unified_cgroups = scope == "cgroups" and targets.cgroups[1].version == 2,
    inherit = plan.inherit,
    awaits_exec = targets.child and targets.child.held,
  }, events, holds, self.subjects.keys, where)
  self.followers[#self.followers + 1] = follower

  for index, member in ipairs(members) do
    member.follower, member.index = follower, index
    if plan.per_cpu or scope == "cpus" then
      for _, cpu in ipairs(cpus.within(targets.cpus, member.event.cpus)) do
        add_cells(self, member, { cpu }, cpu)
      end
    else
      add_cells(self, member, one_column and { 0 } or cpus.within(where, member.event.cpus))
    end
  end
end

---@param self bs.SharedSource
---@param plan bs.CounterPlan
local function set_up(self, plan)
  core.raise_descriptor_limit()
  -- The first thing to need privilege, so it explains the lack before perf is asked anything.
  leaders.can_read_times()
  join(self, plan)
  -- Several followers would give one cgroup different targets, and a cgroup with two names needs two.
  if
    plan.takes_new_cgroups
    and #self.members <= core.MAX_EVENTS
    and #self.subjects.keys == #self.subjects.list
  then
    self.spare_targets = SPARE_TARGETS
    for _ = 1, SPARE_TARGETS do
      table.insert(self.subjects.list, {})
    end
  end
  for first = 1, #self.members, core.MAX_EVENTS do
    follow(self, plan, { unpack(self.members, first, math.min(first + core.MAX_EVENTS - 1, #self.members)) })
  end
  list_cells(self)
  if self.spare_targets > 0 and self.followers[1] then
    self.new_cgroups = require("bpfscript.measure.shared_counters.new_cgroups").follow(
      self.followers[1],
      self.subjects,
      self.members
    )
  end
end

---@param plan bs.CounterPlan
---@return bs.Source
function shared_counters.open(plan)
  local self = setmetatable({
    method = "shared",
    subjects = subjects.of(plan),
    members = {},
    followers = {},
    cells = {},
    spare_targets = 0,
    failures = {},
    losses = losses.new(),
  }, Source)
  if self.subjects.list[1] then
    errors.closing_on_failure(self, set_up, self, plan)
    leave_when_dropped(self)
  end
  return self
end

return shared_counters
