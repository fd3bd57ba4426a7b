-- A method's own cost for a run: what it reads for a program that does nothing.

local core = require "bpfscript.core.statistics"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local wait = require "bpfscript.system.wait"

local calibration = {}

-- Short rounds, most of which no interrupt hits; their median leaves out those that one did.
local ROUNDS = 15
calibration.RUNS_PER_ROUND = 200
-- Counters that take turns on the PMU are waited for this long, until each has had so many rounds.
local MOST_SECONDS, FEWEST_ROUNDS = 0.25, 5

---@generic K
---@param round fun(): table<K, number>  runs the empty program, and gives each meter's mean reading
---@param meters K[]  a round may leave some out
---@return table<K, number> overheads
function calibration.repeated(round, meters)
  local deadline = wait.now() + MOST_SECONDS
  local readings, rounds = {}, 0
  local function is_short(meter)
    return #(readings[meter] or {}) < FEWEST_ROUNDS
  end
  while rounds < ROUNDS or (lists.filter(meters, is_short)[1] and wait.now() < deadline) do
    rounds = rounds + 1
    for meter, mean in pairs(round()) do
      readings[meter] = readings[meter] or {}
      table.insert(readings[meter], mean)
    end
  end
  local overheads = {}
  for meter, values in pairs(readings) do
    overheads[meter] = lists.median(values)
  end
  return overheads
end

---@param action fun(empty: core.EmptyProgram, id: integer): ...
---@param kind? core.EmptyKind
---@return any
function calibration.with_empty_program(action, kind)
  local empty, id = core.load_empty(kind)
  return errors.finally(function()
    return action(empty, id)
  end, function()
    empty:close()
  end)
end

return calibration
