-- Tables of numbers, nested to any depth, that are added up key by key.

local errors = require "bpfscript.util.errors"

local sums = {}

---@alias bs.Sums table<any, any>  each value is a number, a boolean or another such table

---A boolean becomes true if either is. `into` shares no table with `more` afterwards.
---@generic T: table
---@param into T
---@param more table
---@return T into
function sums.add(into, more)
  for key, value in pairs(more) do
    local sum = into[key]
    if sum and value and type(sum) ~= type(value) then
      errors.misuse(
        "the total of '%s' is a %s, so a %s cannot be added",
        tostring(key),
        type(sum),
        type(value)
      )
    elseif type(value) == "table" then
      into[key] = sums.add(sum or {}, value)
    elseif type(value) == "number" then
      into[key] = (sum or 0) + value
    else
      into[key] = sum or value
    end
  end
  return into
end

---@param tree table  of numbers
---@param factor number
---@return table
function sums.scaled(tree, factor)
  local scaled = {}
  for key, value in pairs(tree) do
    scaled[key] = type(value) == "table" and sums.scaled(value, factor) or value * factor
  end
  return scaled
end

---For counters that only grow: what they have gained. Other values are left out.
---@param now table<string, any>
---@param before table<string, any>
---@return table<string, number>
function sums.increase(now, before)
  local gained = {}
  for key, value in pairs(now) do
    if type(value) == "number" then
      gained[key] = value - (before[key] or 0)
    end
  end
  return gained
end

return sums
