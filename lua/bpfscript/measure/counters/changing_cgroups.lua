-- session:set_cgroups: changes the cgroups of a counter session while it runs.

local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"

local changing_cgroups = {}

---@class bs.CgroupSession: bs.Session
---@field package cgroup_collector bs.CounterCollector
local CgroupSession = {}

---@param cgroup bs.Cgroup
---@return bs.Cgroup  a copy, since the session keeps it
local function checked(cgroup)
  check.type(cgroup, "table", "set_cgroups: a cgroup")
  check.type(cgroup.id, "integer", "set_cgroups: id")
  check.type(cgroup.name, "string", "set_cgroups: name")
  check.type(cgroup.path, "string", "set_cgroups: path")
  return lists.copy(cgroup)
end

---@param counted bs.Cgroup[]
---@param wanted bs.Cgroup[]
---@return boolean
local function includes(counted, wanted)
  local newest_id = {}
  for _, cgroup in ipairs(counted) do
    newest_id[cgroup.name] = math.max(cgroup.id, newest_id[cgroup.name] or 0)
  end
  for _, cgroup in ipairs(wanted) do
    if newest_id[cgroup.name] ~= cgroup.id then
      return false
    end
  end
  return true
end

---A new cgroup counts from its mkdir, and the others miss nothing.
---@param cgroups bs.Cgroup[]
---@return boolean  false if it takes a new session to count them all
function CgroupSession:set_cgroups(cgroups)
  if type(self) ~= "table" or not self.cgroup_collector then
    errors.misuse "expected a session: call its methods with a colon"
  elseif self.state == "closed" then
    errors.misuse "the session is closed"
  end
  local wanted = lists.map(check.type(cgroups, "table", "set_cgroups"), checked)
  local collector = self.cgroup_collector
  local source = collector.sources[1]
  local counted
  if source.choose_cgroups and #collector.sources == 1 then
    counted = source:choose_cgroups(wanted)
  end
  if not counted then
    return includes(collector.cgroups, wanted)
  end
  collector.cgroups = counted
  collector.targets.cgroups = counted
  collector.layout = collector.lay_out()
  return true
end

---@param session bs.Session
---@param collector bs.CounterCollector
function changing_cgroups.enable(session, collector)
  ---@cast session bs.CgroupSession
  session.cgroup_collector = collector
  session.set_cgroups = CgroupSession.set_cgroups
end

return changing_cgroups
