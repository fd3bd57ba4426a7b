-- The notes of a partial file. One that is written cannot be taken back, and its figures would be wrong as soon
-- as the next part is added. So notes lose their amounts, which the file has under [lost] and in `lost`.

local bs = require "bpfscript"

local part_notes = {}

-- Patterns and their replacements, in order. Other numbers, such as a program's id, stay.
local AMOUNTS = {
  { ", which is %d[%d.]*%% of the total", "" },
  { "%d[%d.]*%% of", "some of" },
  { "%d[%d.,]* [num]?s%f[%A]", "some time" },
  { "%d[%d,]* times?%f[%A]", "at times" },
  { "%d[%d,]* events?%f[%A]", "some events" },
  { "%d[%d,]* of %d[%d,]* ", "some " },
  { "^%d[%d,]* ", "some " },
}

---@param note string
---@return string
local function without_amounts(note)
  for _, amount in ipairs(AMOUNTS) do
    note = note:gsub(amount[1], amount[2])
  end
  return note
end

---@param part bs.Profile
---@return bs.Profile  a copy, whose notes stay true when other parts are added to it
function part_notes.without_amounts(part)
  local copy = part:merge()
  copy.notes = bs.lists.map(part.notes, without_amounts)
  copy.warnings = bs.lists.map(part.warnings, without_amounts)
  return copy
end

return part_notes
