-- A method's own cost for a run: what it reads for a program that does nothing.

local core = require "bpfscript.core.statistics"
local errors = require "bpfscript.errors"
local lists = require "bpfscript.lists"

local calibration = {}

-- Short rounds, most of which no interrupt hits; their median leaves out those that one did.
local ROUNDS = 15
calibration.RUNS_PER_ROUND = 200

---@generic K
---@param round fun(): table<K, number>  runs the empty program, and gives each meter's mean reading
---@return table<K, number> overheads
function calibration.repeated(round)
  local readings, overheads = {}, {}
  for _ = 1, ROUNDS do
    for meter, mean in pairs(round()) do
      readings[meter] = readings[meter] or {}
      table.insert(readings[meter], mean)
    end
  end
  for meter, values in pairs(readings) do
    overheads[meter] = lists.median(values)
  end
  return overheads
end

---@param action fun(empty: core.EmptyProgram, id: integer): ...
---@return any
function calibration.with_empty_program(action)
  local empty, id = core.load_empty()
  return errors.finally(function()
    return action(empty, id)
  end, function()
    empty:close()
  end)
end

return calibration
