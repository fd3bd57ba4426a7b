-- A CPU's perf events end for good when it goes offline, and with them its samples and records of mappings.

local cpus = require "bpfscript.cpus"
local lists = require "bpfscript.lists"

local hotplug = {}

local NOTE = "%s %s came online after the session was opened, so samples and names from there may be missing"

---Call it before the events are opened.
---@param targets bs.Targets
---@return fun(): string?  gives a note once a CPU that is measured has come online
function hotplug.watch(targets)
  local before, arrived = cpus.generations(), {}
  return function()
    -- One that has gone again stays in the note.
    for _, cpu in ipairs(cpus.arrivals(before, targets.some_cpus and targets.cpus or nil)) do
      arrived[cpu] = true
    end
    local list = lists.sorted_keys(arrived)
    return list[1] and NOTE:format(list[2] and "CPUs" or "CPU", cpus.format(list))
  end
end

return hotplug
