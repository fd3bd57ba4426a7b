-- The option `duty`: attaches probes for a share of the time, and detaches them in between.

local wait = require "bpfscript.system.wait"

local probe_bursts = {}

local PERIOD, SHORTEST_BURST = 0.25, 0.001
local GOLDEN_RATIO = 0.6180339887

---@class bs.ProbeBursts
---@field began? number  when the present burst did; nil between bursts
---@field package probes bs.ProbeMethod
---@field package share number
---@field package count integer
---@field package due number
local Bursts = {}
Bursts.__index = Bursts

---Pauses vary in length, so that bursts do not fall in step with a periodic load.
---@param self bs.ProbeBursts
---@param attached_for number
---@param lowest number  the least that the pause may be, as a share of the usual one
local function pause(self, attached_for, lowest)
  self.count = self.count + 1
  self.began = nil
  self.due = wait.now() + attached_for * (1 / self.share - 1) * (lowest + self.count * GOLDEN_RATIO % 1)
end

function Bursts:start()
  pause(self, PERIOD * self.share, 0)
end

---@return number due
function Bursts:poll()
  if wait.now() < self.due then
    return self.due
  elseif self.began then
    self.probes:collect()
    self.probes:detach_all()
    pause(self, wait.now() - self.began, 0.5)
  else
    self.began = wait.now()
    self.probes:attach_all()
    self.due = wait.now() + math.max(SHORTEST_BURST, PERIOD * self.share)
  end
  return self.due
end

---@param probes bs.ProbeMethod
---@param share number  of the time, below 1
---@return bs.ProbeBursts
function probe_bursts.new(probes, share)
  return setmetatable({ probes = probes, share = share, count = 0, due = 0 }, Bursts)
end

return probe_bursts
