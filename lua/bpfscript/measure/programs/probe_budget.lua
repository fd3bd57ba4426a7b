-- Keeps probes attached for as long as they cost no more than a share of one CPU, and in bursts beyond that.

local wait = require "bpfscript.system.wait"

local ration = {}

-- The budget of this many seconds is what a burst may spend, and this many can be saved up or owed.
local BURST_SECONDS, SAVED_SECONDS, OWED_SECONDS = 1, 3, 10
local FIRST_LOOK, SOONEST_LOOK, LATEST_LOOK = 0.01, 0.001, 0.2

---@class bs.Rationed
---@field attach fun(self: any)
---@field detach fun(self: any)
---@field spent fun(self: any): number  the seconds that its probes have cost since the last call
---@field take fun(self: any)  books what the probes have measured
---@field estimate fun(self: any)  books what they would have, by the last burst

---@class bs.Ration
---@field attached boolean
---@field package probes bs.Rationed
---@field package share number
---@field package unlimited boolean
---@field package credit number  in seconds of CPU
---@field package time number  up to which that is reckoned
---@field package burn? number  the share of a CPU that the probes took when they were last attached
---@field package due number
---@field package attach_price number  the CPU time that attaching last took
local Ration = {}
Ration.__index = Ration

---@param self bs.Ration
---@param spent number
local function reckon(self, spent)
  local now = wait.now()
  local credit = self.credit + (now - self.time) * self.share - spent
  self.credit, self.time =
    math.min(math.max(credit, -OWED_SECONDS * self.share), SAVED_SECONDS * self.share), now
end

---@param self bs.Ration
local function plan(self)
  local lasts = self.burn and self.credit / math.max(self.burn - self.share, 1e-9) or FIRST_LOOK
  self.due = self.unlimited and math.huge
    or math.min(wait.now() + math.max(lasts, SOONEST_LOOK), wait.next_tick(LATEST_LOOK))
end

---Attaching has a price too, which can exceed what may otherwise be owed.
---@param self bs.Ration
---@param action fun(self: any)
---@return number seconds
local function price_of(self, action)
  local before = os.clock()
  action(self.probes)
  return os.clock() - before
end

function Ration:collect()
  if self.attached then
    self.probes:take()
  else
    self.probes:estimate()
  end
end

---Begins a burst now, unless the probes are attached.
function Ration:resume()
  if not self.attached then
    self.probes:estimate()
    self.attach_price = price_of(self, self.probes.attach)
    self.attached, self.credit, self.time = true, BURST_SECONDS * self.share, wait.now()
    self.probes:spent()
    plan(self)
  end
end

---@return number due
function Ration:poll()
  if wait.now() < self.due then
    return self.due
  elseif not self.attached then
    self:resume()
    return self.due
  end
  local spent, since = self.probes:spent(), self.time
  reckon(self, spent)
  self.burn = spent / math.max(self.time - since, 1e-9)
  if self.credit > self.burn * SOONEST_LOOK then
    plan(self)
  else
    self.probes:take()
    local price = self.attach_price + price_of(self, self.probes.detach)
    self.attached, self.due = false, wait.now() + BURST_SECONDS + (price - self.credit) / self.share
  end
  return self.due
end

---It is detached until `resume`.
---@param probes bs.Rationed
---@param share? number  of one CPU; without one, the probes stay attached
---@return bs.Ration
function ration.new(probes, share)
  local self = {
    probes = probes,
    share = share or 0,
    unlimited = not share,
    attached = false,
    credit = 0,
    time = 0,
    due = math.huge,
  }
  return setmetatable(self, Ration)
end

return ration
