-- Chooses how the programs on system calls are attached.
--
-- Raw tracepoints are the quickest to run and to detach. But from Linux 7.0 a program on them can be preempted, and
-- the kernel then skips it for all other threads of that CPU until it goes on. Under a perf event on the same
-- tracepoints it cannot be preempted.

local errors = require "bpfscript.util.errors"
local sysfs = require "bpfscript.system.sysfs"

local syscall_route = {}

---@return boolean
local function preempts_programs()
  if sysfs.kernel_version() < 7000 or not (sysfs.read "/proc/sys/kernel/version" or ""):find "PREEMPT" then
    return false
  end
  local mode = (" " .. (sysfs.read "/proc/cmdline" or "")):match ".* preempt=(%l+)"
  -- A kernel that lacks the mode ignores the request. Skipped hits are then counted, as always.
  return mode ~= "none" and mode ~= "voluntary"
end

---@return table<string, integer>  by hook, the ids of the perf events to attach to; none for raw tracepoints
function syscall_route.perf_ids()
  local ids = {}
  if preempts_programs() then
    local find = require("bpfscript.events.tracepoints").find
    for _, event in ipairs(errors.try(find, "raw_syscalls", "sys_e*") or {}) do
      ids["syscall_" .. event.name:match "%l+$"] = tonumber(event.config)
    end
  end
  return ids
end

return syscall_route
