-- Waits for a process to do what takes it a moment, unless it is stuck. A plain time limit would also give up
-- on one that is only slow to get a CPU.

local poll = require("bpfscript.core.wait").poll
local sysfs = require "bpfscript.system.sysfs"

local patience = {}

local LOOK_SECONDS = 0.1
local MOST_LOOKS, LOOKS_UNTIL_STUCK = 100, 8

---@param pidfd integer
---@return number?  how often its threads have gone to sleep; nil if one runs or wants a CPU
local function sleeps_of(pidfd)
  local id = (sysfs.read("/proc/self/fdinfo/" .. pidfd) or ""):match "\nPid:%s*(%d+)"
  local sleeps = 0
  for _, tid in ipairs(id and sysfs.list(("/proc/%s/task"):format(id)) or {}) do
    local status = sysfs.read(("/proc/%s/task/%s/status"):format(id, tid)) or ""
    if status:find "\nState:%s*R" then
      return nil
    end
    sleeps = sleeps + tonumber(status:match "\nvoluntary_ctxt_switches:%s*(%d+)" or "0")
  end
  return sleeps
end

---It polls no session meanwhile, and an interrupt does not end it.
---@param descriptor integer  that the process is about to make readable
---@param pidfd integer  the process's
---@return boolean readable
function patience.await(descriptor, pidfd)
  local earlier, unchanged = nil, 0
  for _ = 1, MOST_LOOKS do
    if poll({ descriptor }, LOOK_SECONDS)[descriptor] then
      return true
    end
    local sleeps = sleeps_of(pidfd)
    unchanged = sleeps and sleeps == earlier and unchanged + 1 or 0
    if unchanged == LOOKS_UNTIL_STUCK then
      break
    end
    earlier = sleeps
  end
  return false
end

return patience
