-- Keeps spans apart when profiles are put together, since each recording numbers its own from 1.

local errors = require "bpfscript.util.errors"
local extras = require "bpfscript.profile.extras"
local lists = require "bpfscript.util.lists"
local tables = require "bpfscript.profile.tables"

local span_numbers = {}

local LIMIT = 2 ^ 32

---The numbers that are taken.
---@class bs.SpanNumbers
---@field package taken table<integer, boolean>
---@field package greatest integer
local Numbers = {}
Numbers.__index = Numbers

---@param profile bs.Profile
---@return integer[]
local function numbers_in(profile)
  local numbers = {}
  for _, records in pairs(profile.extras or {}) do
    for _, record in ipairs(records) do
      numbers[#numbers + 1] = record.span
    end
  end
  return numbers
end

---@param profile bs.Profile
---@param offset integer
---@return bs.Profile
local function shifted(profile, offset)
  local function shift(copy)
    copy.span = copy.span and copy.span + offset
    if copy.span and copy.span >= LIMIT then
      errors.raise("limit", ("cannot merge spans whose numbers add up to %.0f or more"):format(LIMIT))
    end
  end
  local result = tables.relabelled(profile, shift)
  result.extras = extras.changed(profile.extras, shift)
  return result
end

---@param profile bs.Profile
---@return bs.Profile  a copy with new numbers if one of its own was taken; or else itself
function Numbers:claim(profile)
  local clashes = lists.filter(numbers_in(profile), function(number)
    return self.taken[number]
  end)
  profile = clashes[1] and shifted(profile, self.greatest) or profile
  for _, number in ipairs(numbers_in(profile)) do
    self.taken[number], self.greatest = true, math.max(self.greatest, number)
  end
  return profile
end

---@return bs.SpanNumbers
function span_numbers.new()
  return setmetatable({ taken = {}, greatest = 0 }, Numbers)
end

return span_numbers
