-- Decides which processes get a session's uprobes, and gives them to the targets' new children.
--
-- A uprobe slows down every process that has it, and the kernel can put it in one process or in all. In all, a child
-- has it from its first instruction, which suits a program's own file. But a library such as libc is in every
-- process of the machine, so its probes go into each target alone. The exception is a command that starts
-- processes, most of which would be gone before their probes came. Another is a process whose first thread
-- has ended, since the kernel knows a process by that thread.

local errors = require "bpfscript.util.errors"
local files = require "bpfscript.core.files"
local lists = require "bpfscript.util.lists"
local recorder = require "bpfscript.measure.sampling.recorder"
local tasks = require "bpfscript.system.tasks"

local processes = {}

local EVERY_PROCESS = 0

local FORKING =
  lists.set { "fork", "vfork", "clone", "daemon", "posix_spawn", "posix_spawnp", "popen", "system" }

---@class bs.ProbedProcesses
---@field slows_others? boolean  a library's probes are in every process, though only some are targets
---@field sites bs.PlannedSite[]  those that go into each process
---@field follows_forks boolean
---@field late integer  how many processes got their probes after they had begun
---@field failure? bs.Error
---@field package is_everywhere? boolean
---@field package targets bs.Targets
---@field package pids table<integer, boolean>  which have them; each is also the group of its links
local Processes = {}
Processes.__index = Processes

---@param pid integer
---@return boolean
local function outlives_first_thread(pid)
  for _, thread in ipairs(tasks.process_of_living(pid) and {} or tasks.threads(pid)) do
    if files.read_link(("/proc/%d/exe"):format(thread.tid)) then
      return true
    end
  end
  return false
end

---@param self bs.ProbedProcesses
---@param probes core.PointProbes
local function attach_everywhere(self, probes)
  probes:detach { groups = lists.sorted_keys(self.pids) }
  self.pids, self.is_everywhere, self.slows_others = {}, true, true
  probes:attach(self.sites, EVERY_PROCESS, EVERY_PROCESS)
end

---@param self bs.ProbedProcesses
---@param probes core.PointProbes
---@param pid integer
local function attach(self, probes, pid)
  if self.pids[pid] or self.is_everywhere then
    return
  elseif outlives_first_thread(pid) then
    return attach_everywhere(self, probes)
  end
  self.pids[pid] = true
  local _, failure = errors.try(probes.attach, probes, self.sites, pid, pid)
  if failure and tasks.thread(pid) and failure.kind ~= "not_found" then
    error(failure)
  end
end

---@param probes core.PointProbes  which already tells of forks, if that is needed
function Processes:start(probes)
  self.pids, self.is_everywhere = {}, false
  if not self.sites[1] then
    return
  end
  repeat
  until not probes:next_fork()
  local pids = recorder.followed(self.targets)
  if self.follows_forks then
    lists.extend(pids, tasks.with_descendants(self.targets.pids))
  end
  for _, pid in ipairs(pids) do
    attach(self, probes, pid)
  end
end

---@param probes core.PointProbes
function Processes:follow(probes)
  for pid in probes.next_fork, probes do
    self.late = self.late + (self.is_everywhere and 0 or 1)
    if self.pids[pid] then
      -- The id has been reused, or has passed to a thread that ran exec.
      probes:detach { groups = { pid } }
      self.pids[pid] = nil
    end
    local _, failure = errors.try(attach, self, probes, pid)
    self.failure = self.failure or failure
  end
end

---Catches up with the processes, and the first threads, that have ended.
---@param probes core.PointProbes
function Processes:review(probes)
  if lists.filter(lists.sorted_keys(self.pids), outlives_first_thread)[1] then
    local _, failure = errors.try(attach_everywhere, self, probes)
    self.late, self.failure = self.late + 1, self.failure or failure
  end
  local ended = lists.filter(lists.sorted_keys(self.pids), function(pid)
    return not tasks.comm(pid)
  end)
  for _, pid in ipairs(ended) do
    self.pids[pid] = nil
  end
  probes:detach { groups = ended }
end

---@param command string
---@return boolean  by what its program takes from libraries; true if that cannot be told
local function may_fork(command)
  local path = require("bpfscript.events.points.file_lookup").executable(command)
  local file = path and errors.try(require("bpfscript.core.probed_file").open, path, path)
  if not file then
    return true
  end
  local imports = errors.try(file.imports, file) or {}
  file:close()
  for _, symbol in pairs(imports) do
    if FORKING[symbol] then
      return true
    end
  end
  return not next(imports)
end

---@param sites bs.PlannedSite[]
---@param targets bs.Targets
---@param inherit boolean
---@return bs.ProbedProcesses
---@return bs.PlannedSite[] rest  which are attached once
function processes.divide(sites, targets, inherit)
  local has_children = inherit and targets.pids[1] ~= nil
  local has_library = lists.filter(sites, function(site)
    return site.is_library
  end)[1] ~= nil
  local forks = has_library and has_children and targets.child and may_fork(targets.child.argv[1])
  local own, rest = {}, {}
  for _, site in ipairs(sites) do
    local suits_all = has_children and (forks or not site.is_library)
    table.insert(site.is_uprobe and targets.kind == "tasks" and not suits_all and own or rest, site)
  end
  local self = { sites = own, targets = targets, pids = {}, late = 0 }
  self.follows_forks = has_children and own[1] ~= nil
  self.slows_others = forks or (has_library and targets.kind == "cgroups")
  return setmetatable(self, Processes), rest
end

return processes
