-- Turns what a step gave into a Lua value, by the step's type.

local cgroups = require "bpfscript.system.cgroups"
local integers = require "bpfscript.util.integers"

local point_values = {}

---@class bs.PointValues
---@field package steps bs.Step[]
---@field package planned core.PointStep[]
---@field package cgroup_names? core.CgroupNames
local Values = {}
Values.__index = Values

---@param index integer  of the step
---@param bytes string  its eight
---@param texts string[]  the call's
---@return string|bs.Integer
function Values:of(index, bytes, texts)
  local step = self.steps[index]
  if step.op == "literal" then
    return step.constant
  elseif step.type == "text" then
    return texts[self.planned[index].text]
  end
  local number = integers.from_bytes(bytes, step.type == "signed")
  return step.type == "cgroup" and self.cgroup_names:find(number --[[@as integer]]) or number
end

---@param index integer  of the step
---@param value string|bs.Integer|false  false if it is unknown
---@return string
function Values:text(index, value)
  if not value then
    return "[unknown]"
  elseif type(value) == "string" then
    return value
  elseif self.steps[index].type == "address" then
    local high, low = integers.to_halves(value)
    return high > 0 and ("0x%x%08x"):format(high, low) or ("0x%x"):format(low)
  end
  return integers.text(value)
end

---@param index integer  of the step
---@return boolean  its value is a text that the programs do not send
function Values:is_literal(index)
  return self.steps[index].op == "literal"
end

function Values:poll()
  if self.cgroup_names then
    self.cgroup_names:drain()
  end
end

function Values:close()
  if self.cgroup_names then
    self.cgroup_names:close()
  end
end

---@param steps bs.Step[]
---@param planned core.PointStep[]
---@param outputs integer[]  the steps that it will be asked about
---@return bs.PointValues
function point_values.open(steps, planned, outputs)
  local self = setmetatable({ steps = steps, planned = planned }, Values)
  for _, index in ipairs(outputs) do
    if steps[index].type == "cgroup" and not self.cgroup_names then
      self.cgroup_names = require("bpfscript.core.targets").cgroup_names(cgroups.hierarchy().path)
    end
  end
  return self
end

return point_values
