-- Decides which processes get a session's uprobes, and gives them to the targets' new children.
--
-- A uprobe slows down every process that has it, and the kernel can put it in one process or in all. In all, a child
-- has it from its first instruction. That suits a program's own file, and a command. But a library such as libc
-- is in every process of a machine at work, so for running targets its probes go into each of them alone.

local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local recorder = require "bpfscript.measure.sampling.recorder"
local tasks = require "bpfscript.system.tasks"

local processes = {}

---@class bs.ProbedProcesses
---@field sites bs.PlannedSite[]  those that go into each process
---@field follows_forks boolean
---@field late integer  how many processes got their probes after they had begun
---@field failure? bs.Error
---@field package targets bs.Targets
---@field package pids table<integer, boolean>  which have them; each is also the group of its links
local Processes = {}
Processes.__index = Processes

---@param self bs.ProbedProcesses
---@param probes core.PointProbes
---@param pid integer
local function attach(self, probes, pid)
  if self.pids[pid] then
    return
  end
  self.pids[pid] = true
  local _, failure = errors.try(probes.attach, probes, self.sites, pid, pid)
  if failure and tasks.thread(pid) and failure.kind ~= "not_found" then
    error(failure)
  end
end

---@param probes core.PointProbes  which already tells of forks, if that is needed
function Processes:start(probes)
  self.pids = {}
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
    self.late = self.late + 1
    if self.pids[pid] then
      -- The id has been reused.
      probes:detach { groups = { pid } }
      self.pids[pid] = nil
    end
    local _, failure = errors.try(attach, self, probes, pid)
    self.failure = self.failure or failure
  end
end

---@param probes core.PointProbes
function Processes:forget_ended(probes)
  local ended = lists.filter(lists.sorted_keys(self.pids), function(pid)
    return not tasks.comm(pid)
  end)
  for _, pid in ipairs(ended) do
    self.pids[pid] = nil
  end
  probes:detach { groups = ended }
end

---@param sites bs.PlannedSite[]
---@param targets bs.Targets
---@param inherit boolean
---@return bs.ProbedProcesses
---@return bs.PlannedSite[] rest  which are attached once
function processes.divide(sites, targets, inherit)
  local has_children = inherit and targets.pids[1] ~= nil
  local own, rest = {}, {}
  for _, site in ipairs(sites) do
    local suits_all = has_children and (targets.child or not site.is_library)
    table.insert(site.is_uprobe and targets.kind == "tasks" and not suits_all and own or rest, site)
  end
  local self = { sites = own, targets = targets, pids = {}, late = 0 }
  self.follows_forks = has_children and own[1] ~= nil
  return setmetatable(self, Processes), rest
end

return processes
