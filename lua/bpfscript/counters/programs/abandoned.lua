-- Tells which idle programs may be held by nothing but their measurement.

local core = require "bpfscript.core.programs"
local holders = require "bpfscript.programs.holders"
local lists = require "bpfscript.lists"
local programs = require "bpfscript.programs"

local abandoned = {}

---@param meters bs.Meter[]
---@param held table<integer, any>  by program
---@return bs.Meter[]
local function without(meters, held)
  return lists.filter(meters, function(meter)
    return not held[meter.program.id]
  end)
end

---@param meters bs.Meter[]
---@return table<integer, boolean>
local function attached(meters)
  local ids = lists.map(meters, function(meter)
    return meter.program.id
  end)
  return lists.set(lists.map(programs.locate(core.describe(ids)), function(program)
    return program.attachments[1] and program.id
  end))
end

-- The last process that was seen to hold each meter's program; asking it first spares a look at all others.
local last_holder = setmetatable({}, { __mode = "k" })

---@param meters bs.Meter[]
---@return table<integer, boolean>
local function with_last_holder(meters)
  local held = {}
  for _, meter in ipairs(meters) do
    held[meter.program.id] = last_holder[meter] and holders.of_process(last_holder[meter])[meter.program.id]
  end
  return held
end

---@param meters bs.Meter[]
---@return table<integer, any>
local function with_any_holder(meters)
  local held = holders.of_all_processes()
  for _, meter in ipairs(meters) do
    last_holder[meter] = held[meter.program.id] and held[meter.program.id][1].pid
  end
  return held
end

---Letting go of a probe leaves a gap, so it is worth looking for an owner first, the cheap places first.
---Letting go of statistics costs nothing.
---@param idle bs.Meter[]
---@return bs.Meter[]
function abandoned.among(idle)
  local probed, others = {}, {}
  for _, meter in ipairs(idle) do
    table.insert(meter.method.name == "probe" and probed or others, meter)
  end
  for _, look in ipairs { with_last_holder, attached, holders.pins, with_any_holder } do
    probed = probed[1] and without(probed, look(probed)) or probed
  end
  return lists.extend(others, probed)
end

return abandoned
