-- Notices CPUs that come online during a session. The session's rings attach to them at their next drain.

local cpus = require "bpfscript.system.cpus"
local lists = require "bpfscript.util.lists"
local sysfs = require "bpfscript.system.sysfs"

local hotplug = {}

local NOTE = "%s %s came online after the session was opened, so samples and names of the first moments there "
  .. "may be missing"

---@param targets bs.Targets
---@return integer[]  the CPUs to sample, with those that may yet come online
function hotplug.cpus(targets)
  if targets.some_cpus then
    return targets.cpus
  end
  -- A task's events take descriptors and rings at once, and a machine may have room for hundreds of CPUs.
  local present = targets.kind == "tasks" and sysfs.read(sysfs.path "devices/system/cpu/present")
  return present and cpus.parse(present) or cpus.possible()
end

---Call it before the events are opened.
---@param targets? bs.Targets  every CPU unless given
---@return fun(): table<integer, boolean>  gives the measured CPUs that have come online since its last call
function hotplug.watch(targets)
  local before = cpus.generations()
  local allowed = targets and targets.some_cpus and targets.cpus or nil
  return function()
    local now, arrived = cpus.generations(), {}
    for _, cpu in ipairs(cpus.within(lists.sorted_keys(now), allowed)) do
      if now[cpu] ~= before[cpu] then
        arrived[cpu] = true
      end
    end
    before = now
    return arrived
  end
end

---@param arrived table<integer, boolean>
---@return string?
function hotplug.warning(arrived)
  local list = lists.sorted_keys(arrived)
  if list[1] then
    return NOTE:format(list[2] and "CPUs" or "CPU", cpus.format(list))
  end
end

return hotplug
