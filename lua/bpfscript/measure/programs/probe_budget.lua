-- Keeps probes attached for as long as they cost no more than a share of one CPU, and in bursts beyond that.

local wait = require "bpfscript.system.wait"

local probe_budget = {}

-- The budget of this many seconds is what a burst may spend, and this many can be saved up or owed.
local BURST_SECONDS, SAVED_SECONDS, OWED_SECONDS = 1, 3, 10
local FIRST_LOOK, SOONEST_LOOK, LATEST_LOOK = 0.01, 0.001, 0.2

---@class bs.CostlyProbes
---@field spent fun(self: any): number  the seconds that its probes have cost since the last call

---@class bs.BudgetedProbes: bs.CostlyProbes
---@field attach fun(self: any)
---@field detach fun(self: any)
---@field take fun(self: any)  records what the probes have measured
---@field estimate fun(self: any)  records what they would have, by the last burst

---@class bs.ProbeBudget
---@field attached boolean
---@field package probes bs.BudgetedProbes
---@field package share number
---@field package unlimited boolean
---@field package credit number  in seconds of CPU
---@field package time number  when that was last updated
---@field package load? number  the share of a CPU that the probes took when they were last attached
---@field due number
---@field package attach_seconds number  the CPU time that attaching last took
local ProbeBudget = {}
ProbeBudget.__index = ProbeBudget

---@param self bs.ProbeBudget
---@param spent number
local function update_credit(self, spent)
  local now = wait.now()
  local credit = self.credit + (now - self.time) * self.share - spent
  self.credit = math.min(math.max(credit, -OWED_SECONDS * self.share), SAVED_SECONDS * self.share)
  self.time = now
end

---@param self bs.ProbeBudget
local function plan(self)
  if self.unlimited then
    self.due = math.huge
    return
  end
  local lasts = self.load and self.credit / math.max(self.load - self.share, 1e-9) or FIRST_LOOK
  self.due = math.min(wait.now() + math.max(lasts, SOONEST_LOOK), wait.next_tick(LATEST_LOOK))
end

---Attaching and detaching take CPU time too, which can exceed what may otherwise be owed.
---@param self bs.ProbeBudget
---@param action fun(self: any)
---@return number seconds
local function cpu_time_of(self, action)
  local before = os.clock()
  action(self.probes)
  return os.clock() - before
end

function ProbeBudget:collect()
  if self.attached then
    self.probes:take()
  else
    self.probes:estimate()
  end
end

---Grants what a burst may spend, from now on.
---@param saved? boolean  or rather all that can be saved up
function ProbeBudget:renew(saved)
  self.credit = (saved and SAVED_SECONDS or BURST_SECONDS) * self.share
  self.time = wait.now()
  self.probes:spent()
  plan(self)
end

---Looks at what the probes have cost, if that is due.
---@return boolean
function ProbeBudget:is_used_up()
  if wait.now() < self.due then
    return false
  end
  local spent = self.probes:spent()
  local since = self.time
  update_credit(self, spent)
  self.load = spent / math.max(self.time - since, 1e-9)
  if self.credit <= self.load * SOONEST_LOOK then
    return true
  end
  plan(self)
  return false
end

---Begins a burst now, unless the probes are attached.
function ProbeBudget:resume()
  if not self.attached then
    self.probes:estimate()
    self.attach_seconds = cpu_time_of(self, self.probes.attach)
    self.attached = true
    self:renew()
  end
end

---@return number due
function ProbeBudget:poll()
  if not self.attached and wait.now() >= self.due then
    self:resume()
  elseif self.attached and self:is_used_up() then
    self.probes:take()
    local seconds = self.attach_seconds + cpu_time_of(self, self.probes.detach)
    self.attached = false
    self.due = wait.now() + BURST_SECONDS + (seconds - self.credit) / self.share
  end
  return self.due
end

---It is detached until `resume`.
---@param probes bs.BudgetedProbes|bs.CostlyProbes  the latter serves for `renew` and `is_used_up`
---@param share? number  of one CPU; without one, the probes stay attached
---@return bs.ProbeBudget
function probe_budget.new(probes, share)
  local self = {
    probes = probes,
    share = share or 0,
    unlimited = not share,
    attached = false,
    credit = 0,
    time = 0,
    due = math.huge,
  }
  return setmetatable(self, ProbeBudget)
end

---What the probes of some programs have cost since the last call.
---@param probe bs.ProbeMethod?
---@param watches table<any, { probed: bs.Subject?, runs: number }>  `runs` is brought up to date
---@return number seconds
function probe_budget.spent_on(probe, watches)
  if not probe then
    return 0
  end
  local runs = 0
  for _, watch in pairs(watches) do
    local before = watch.runs
    watch.runs = watch.probed and probe:runs_of(watch.probed) or before
    runs = runs + watch.runs - before
  end
  return runs > 0 and runs * probe:seconds_a_run() or 0
end

return probe_budget
