-- What a session measures: the keys pid, tid, child, cgroup and cpus, checked and made uniform.

local check = require "bpfscript.util.check"
local core = require "bpfscript.core.targets"
local cpus = require "bpfscript.system.cpus"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local namespaces = require "bpfscript.system.namespaces"
local poll = require("bpfscript.core.wait").poll
local tasks = require "bpfscript.system.tasks"
local wait = require "bpfscript.system.wait"

local targets = {}

-- Kernels before 6.9 have no descriptor that tells of one thread's end.
local THREAD_CHECK_SECONDS = 0.1

---@class bs.Targets
---@field kind "tasks"|"cgroups"|"cpus"
---@field title string  such as "process 42"
---@field pids integer[]  whole processes; a child that is the target is among them
---@field tids integer[]  single threads, of other processes than those
---@field child? bs.Child  only where it is the target
---@field package command? bs.Child  also where it only sets how long to measure
---@field cgroups bs.Cgroup[]
---@field cpus integer[]  where to measure: every online CPU unless `some_cpus`
---@field some_cpus boolean
---@field package watches table<integer, core.Descriptor>  the processes that still run, by pidfd
---@field package watched_pids table<integer, integer>  by pidfd
---@field package living table<integer, integer>  the pids, by tid, of the threads that still run
local Targets = {}
Targets.__index = Targets

function Targets:__tostring()
  return self.title
end

---A command that is held still has our name, so it gets the one that its exec will give it.
---@param self bs.Targets
---@param pids integer[]
---@return bs.Thread[]
local function threads_of(self, pids)
  local threads, command = {}, self.command
  for _, pid in ipairs(pids) do
    if command and command.held and command.pid == pid then
      threads[#threads + 1] = { pid = pid, tid = pid, comm = command.argv[1]:match "[^/]*$":sub(1, 15) }
    else
      lists.extend(threads, tasks.threads(pid))
    end
  end
  return threads
end

---@return bs.Thread[]  those of `pids` and `tids` that exist now
function Targets:threads()
  return lists.extend(lists.map(self.tids, tasks.thread), threads_of(self, self.pids))
end

---@return bs.Thread[]  as `threads`; but where the target is CPUs, every thread
function Targets:threads_to_count()
  if self.kind ~= "cpus" then
    return self:threads()
  end
  namespaces.check_proc()
  return threads_of(self, tasks.pids())
end

---For a collector's `finished`. CPUs and cgroups never end, and the session itself watches a child.
---@return boolean
function Targets:finished()
  if self.kind ~= "tasks" or self.child then
    return false
  end
  for pidfd in pairs(poll(lists.sorted_keys(self.watches), 0)) do
    self.watches[pidfd]:close()
    self.watches[pidfd] = nil
  end
  for tid, pid in pairs(self.living) do
    if tasks.process_of_living(tid) ~= pid then
      self.living[tid] = nil
    end
  end
  return not next(self.watches) and not next(self.living)
end

---@return integer[]  those of `pids` that have not ended, whose ids are therefore still theirs
function Targets:running_pids()
  if self.child then
    return self.child:ended() and {} or { self.child.pid }
  end
  self:finished()
  return lists.map(lists.sorted_keys(self.watches), function(pidfd)
    return self.watched_pids[pidfd]
  end)
end

---For a collector's `poll`: what may change the answer of `finished`.
---@return integer[] descriptors
---@return number due
function Targets:poll()
  -- One is enough, since all must end; and one that has ended is left out, or no wait would block.
  local descriptors, due = {}, math.huge
  if not self:finished() then
    descriptors[1] = next(self.watches)
  end
  if next(self.living) then
    due = wait.now() + THREAD_CHECK_SECONDS
  end
  return descriptors, due
end

function Targets:close()
  for pidfd, watch in pairs(self.watches) do
    watch:close()
    self.watches[pidfd] = nil
  end
end

---@param value integer|integer[]|nil
---@param key string
---@param noun string
---@return bs.Thread[]
local function find_tasks(value, key, noun)
  if value and lists.of(value)[1] == nil then
    errors.misuse("%s: the list is empty", key)
  end
  return lists.map(lists.of(value or {}), function(id)
    local thread = tasks.thread(check.task_id(id, key))
    if not thread then
      errors.raise("not_found", ("no %s with id %d"):format(noun, id))
    end
    return thread
  end)
end

---@param noun string
---@param plural string
---@param names (string|integer)[]
---@return string
local function describe(noun, plural, names)
  if #names > 4 then
    return ("%d %s"):format(#names, plural)
  end
  return ("%s %s"):format(names[2] and plural or noun, table.concat(names, ","))
end

---@param self bs.Targets
---@param options table
local function add_tasks(self, options)
  namespaces.check_proc()
  -- As in perf, any thread's id stands for its process.
  self.pids = lists.unique(lists.map(find_tasks(options.pid, "pid", "process"), function(thread)
    return thread.pid
  end))
  local whole = lists.set(self.pids)
  for _, thread in ipairs(find_tasks(options.tid, "tid", "thread")) do
    if not whole[thread.pid] then
      table.insert(self.tids, thread.tid)
    end
  end
  self.tids = lists.unique(self.tids)
  for _, pid in ipairs(self.pids) do
    local watch, pidfd = core.watch(pid)
    self.watches[pidfd], self.watched_pids[pidfd] = watch, pid
  end
  for _, tid in ipairs(self.tids) do
    self.living[tid] = tasks.process_of_living(tid)
  end
  local parts = {}
  if self.pids[1] then
    table.insert(parts, describe("process", "processes", self.pids))
  end
  if self.tids[1] then
    table.insert(parts, describe("thread", "threads", self.tids))
  end
  self.kind, self.title = "tasks", table.concat(parts, " and ")
end

---@param self bs.Targets
---@param value string|string[]
local function add_cgroups(self, value)
  local cgroups = require "bpfscript.system.cgroups"
  local hierarchy, names = cgroups.hierarchy(), lists.unique(lists.of(value))
  if not names[1] then
    errors.misuse "cgroup: the list is empty"
  end
  self.cgroups = lists.map(names, function(name)
    return cgroups.find(check.type(name, "string", "cgroup"), hierarchy)
  end)
  self.kind, self.title = "cgroups", describe("cgroup", "cgroups", names)
end

---No target is the whole machine. `cpus` narrows tasks and cgroups. A child is the target only where no
---other key, `program` included, gives one. The caller closes the result.
---@param options table  whose types `session.schema` has checked
---@return bs.Targets
function targets.open(options)
  local self = setmetatable({ pids = {}, tids = {}, cgroups = {}, watches = {}, living = {} }, Targets)
  self.command, self.watched_pids = options.child, {}
  self.cpus = cpus.select(options.cpus or "all")
  self.some_cpus = options.cpus ~= nil and #self.cpus < #cpus.online()
  local where = "all CPUs"
  if self.some_cpus then
    where = (self.cpus[2] and "CPUs " or "CPU ") .. cpus.format(self.cpus)
  end

  if options.cgroup and (options.pid or options.tid) then
    errors.misuse "cgroup cannot be combined with pid or tid"
  elseif options.pid or options.tid then
    add_tasks(self, options)
  elseif options.cgroup then
    add_cgroups(self, options.cgroup)
  elseif options.child and not options.cpus and not options.program then
    if not require("bpfscript.system.child").is(options.child) then
      errors.misuse "child: expected what bs.spawn returns"
    end
    if not options.child.held then
      namespaces.check_proc()
    end
    self.kind, self.child, self.pids = "tasks", options.child, { options.child.pid }
    self.title = ("'%s'"):format(table.concat(options.child.argv, " "))
  else
    self.kind, self.title = "cpus", where
  end
  if self.some_cpus and self.kind ~= "cpus" then
    self.title = self.title .. " on " .. where
  end
  self.title = require("bpfscript.util.text").printable(self.title)
  return self
end

return targets
