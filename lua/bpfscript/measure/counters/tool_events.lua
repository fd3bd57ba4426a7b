-- The source of perf's three events that no counter gives: elapsed, user and system time.

local errors = require "bpfscript.util.errors"
local wait = require "bpfscript.system.wait"

local tool_events = {}

---@class bs.ToolSource: bs.Source
---@field package cells bs.Cell[]
---@field package child? bs.Child
---@field package seconds number  before the latest start
---@field package started? number
local Source = {}
Source.__index = Source

function Source:start()
  self.started = wait.now()
end

function Source:stop()
  self.seconds, self.started = self.seconds + wait.now() - self.started, nil
end

function Source:read()
  local child = self.child and self.child:ended() and self.child or {}
  local elapsed = self.seconds + (self.started and wait.now() - self.started or 0)
  local seconds =
    { duration_time = elapsed, user_time = child.user_seconds, system_time = child.system_seconds }
  for _, cell in ipairs(self.cells) do
    cell.value = math.floor((seconds[cell.event.tool] or 0) * 1e9)
    cell.enabled = seconds[cell.event.tool] and math.floor(elapsed * 1e9) or 0
    cell.running = cell.enabled
  end
  return self.cells
end

function Source:close()
  self.child = nil
end

---@param plan bs.CounterPlan
---@return bs.Source
function tool_events.open(plan)
  local targets = plan.targets
  local self =
    setmetatable({ method = "plain", cells = {}, failures = {}, child = targets.child, seconds = 0 }, Source)
  for _, event in ipairs(plan.events) do
    if event.tool ~= "duration_time" and not targets.child then
      self.failures[event] = errors.new("unsupported", "it is known only of a command that is the target")
    else
      for position = 1, math.max(1, #targets.cgroups) do
        local thread = plan.per_thread and targets:threads()[1] or nil
        self.cells[#self.cells + 1] = {
          event = event,
          cgroup = targets.cgroups[position],
          cpu = targets.cpus[1],
          thread = thread,
          value = 0,
          enabled = 0,
          running = 0,
        }
      end
    end
  end
  return self
end

return tool_events
