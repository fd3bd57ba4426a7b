-- Who pays for the runs of programs: the targets whose runs count, and the rows by comm, pid or cgroup.

local cgroups = require "bpfscript.system.cgroups"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local namespaces = require "bpfscript.system.namespaces"
local program_targets = require "bpfscript.measure.sampling.program_targets"
local recorder = require "bpfscript.measure.sampling.recorder"
local targets = require "bpfscript.session.targets"
local tasks = require "bpfscript.system.tasks"

local payers = {}

-- A payer's group has its name after one of these, so that no thread can pass for an interrupt.
local THREAD, NO_THREAD = "t", "n"

payers.UNKNOWN = NO_THREAD .. "[unknown]"
local NO_ROOM = NO_THREAD .. "[other]"
---The one group of a session that has targets and no split.
payers.TARGETS = "targets"
---The samples that are no target's.
payers.OTHERS = "others"

---@class bs.Payers
---@field split? "comm"|"pid"|"cgroup"
---@field targets bs.Targets
---@field has_targets boolean
---@field inherit? boolean
---@field keys_groups boolean  false where the groups are by CPU or return value
---@field package is_target fun(sample: bs.Sample): boolean
---@field package hierarchy? bs.Hierarchy
---@field package cgroup_names? core.CgroupNames  for probes
local Payers = {}
Payers.__index = Payers

---@return core.RecorderOptions  the targets, as probes take them
function Payers:target_set()
  local set = recorder.target_set(self.targets, self.inherit)
  set.unified = self.hierarchy and self.hierarchy.version == 2
  return set
end

---Call it before any probe is attached, since a cgroup may be gone by the time that its runs are read.
function Payers:expect_cells()
  if self.split == "cgroup" and not self.cgroup_names then
    self.cgroup_names = require("bpfscript.core.targets").cgroup_names(self.hierarchy.path)
  end
end

---@param cell core.ProbeNews
---@return string group
---@return string? comm  of the process, in a split by pid
function Payers:group_of_cell(cell)
  local payer = cell.payer
  if not payer then
    return self.split and NO_ROOM or payers.TARGETS
  elseif payer.context then
    return NO_THREAD .. payer.context
  elseif self.split == "comm" then
    return THREAD .. payer.comm
  elseif self.split == "cgroup" then
    return THREAD .. self.cgroup_names:find(payer.id)
  elseif payer.id == 0 then
    return payers.UNKNOWN
  end
  return THREAD .. payer.id, payer.comm
end

---@param self bs.Payers
---@param sample bs.Sample
---@return string? group  nil unless it is of a target
---@return string? comm  of the process, in a split by pid
local function group_of_sample(self, sample)
  if not self.is_target(sample) then
    return nil
  elseif not self.split then
    return payers.TARGETS
  elseif sample.comm and not sample.pid then
    return NO_THREAD .. sample.comm
  elseif not sample[self.split] then
    return payers.UNKNOWN
  elseif self.split ~= "pid" then
    return THREAD .. sample[self.split]
  end
  local main = sample.tid ~= sample.pid and tasks.thread(sample.pid)
  return THREAD .. sample.pid, (main or sample).comm
end

---@param sample bs.Sample
---@param event? bs.Event  that it was taken for, if that has a row
---@param is_time boolean  it stands for time
---@return table<string, bs.PayerShare>
function Payers:share_of(sample, event, is_time)
  local group, comm = group_of_sample(self, sample)
  local sum = { raw = sample.total, samples = sample.count }
  return {
    [group or payers.OTHERS] = {
      time = is_time and sum or { raw = 0, samples = 0 },
      events = event and { [event] = sum } or {},
      names = comm and { [comm] = sample.count } or {},
    },
  }
end

---@param names table<string, number>  the runs under each name that a process has had
---@return string?
local function main_name(names)
  local main
  for _, name in ipairs(lists.sorted_keys(names)) do
    main = (not main or names[name] > names[main]) and name or main
  end
  return main
end

---@param row bs.ProgramRow
---@param group string|integer
---@param runs? bs.RunTotals
function Payers:label(row, group, runs)
  if runs and runs.unsampled and row.reason == "did not run" then
    row.reason = "no sample fell in a run for the targets"
  end
  if row.method == "sample" then
    row.runs_method = nil
  end
  if not (self.split and runs) then
    -- Every row of -x must have this field, or none.
    row.cgroup = self.split == "cgroup" and "" or nil
    return
  end
  local is_thread, name = tostring(group):sub(1, 1) == THREAD, tostring(group):sub(2)
  row.key = name
  if is_thread and self.split == "pid" then
    row.pid, row.comm = tonumber(name), main_name(runs.names or {})
  elseif is_thread or self.split == "cgroup" then
    row[self.split] = name
  end
end

---@return integer[] descriptors
---@return number due
function Payers:poll()
  if self.cgroup_names then
    self.cgroup_names:drain()
  end
  return self.targets:poll()
end

function Payers:close()
  if self.cgroup_names then
    self.cgroup_names:close()
  end
  self.targets:close()
end

---@param options bs.ProgramCounterOptions
---@param split? "comm"|"pid"|"cgroup"
---@return bs.Payers
function payers.open(options, split)
  if split and options.hist then
    errors.raise(
      "unsupported",
      ("there are no histograms by %s"):format(split),
      "give one process or cgroup as the target instead"
    )
  elseif split then
    namespaces.check_proc()
  end
  local hierarchy = (split == "cgroup" or options.cgroup) and cgroups.hierarchy() or nil
  local where = targets.open(options)
  return setmetatable({
    split = split,
    targets = where,
    has_targets = where.kind ~= "cpus",
    inherit = options.inherit,
    keys_groups = split ~= nil or not options.by,
    is_target = program_targets.test(where),
    hierarchy = hierarchy,
  }, Payers)
end

return payers
