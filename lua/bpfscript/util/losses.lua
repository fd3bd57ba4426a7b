-- The record of what a measurement lost, and of what else its reader should know. Every collector fills one in,
-- and every result takes its `lost`, `notes`, `warnings` and `complete` from one.

local lists = require "bpfscript.util.lists"

local losses = {}

---Its methods pass over a sentence that is nil, and keep each sentence once.
---@class bs.Losses
---@field lost table<string, number>  by cause
---@field notes string[]
---@field warnings string[]  the notes that say that something is missing
---@field gap? boolean  the totals lack an amount that is not known
---@field package seen table<string, "note"|"warning">
local Losses = {}
Losses.__index = Losses

---@param sentence string?  about something that is no loss, such as an estimate
function Losses:note(sentence)
  if sentence and not self.seen[sentence] then
    self.seen[sentence] = "note"
    table.insert(self.notes, sentence)
  end
end

---@param sentence string?  about something that is missing
function Losses:warn(sentence)
  if sentence and self.seen[sentence] ~= "warning" then
    self:note(sentence)
    self.seen[sentence] = "warning"
    table.insert(self.warnings, sentence)
  end
end

---@param sentence string?  about something that the totals lack, in an amount that is not known
function Losses:warn_of_gap(sentence)
  if sentence then
    self:warn(sentence)
    self.gap = true
  end
end

---@param cause string
---@param count number
function Losses:count(cause, count)
  if count > 0 then
    self.lost[cause] = (self.lost[cause] or 0) + count
  end
end

---@param other bs.Losses|bs.Counts|bs.Profile  counts have one number for `lost`, which is left to the caller
function Losses:add(other)
  for _, note in ipairs(other.notes) do
    self:note(note)
  end
  for _, warning in ipairs(other.warnings) do
    self:warn(warning)
  end
  local lost = other.lost
  if type(lost) == "table" then
    for cause, count in pairs(lost) do
      self:count(cause, count)
    end
  end
  self.gap = self.gap or other.gap
end

---Gives a result its own copy of the record. A `lost` that the result has already is kept.
---@param result table
---@return table result
function Losses:write_to(result)
  result.lost = result.lost or lists.copy(self.lost)
  result.notes = lists.copy(self.notes)
  result.warnings = lists.copy(self.warnings)
  result.gap = self.gap
  return result
end

---@return bs.Losses
function losses.new()
  return setmetatable({ lost = {}, notes = {}, warnings = {}, seen = {} }, Losses)
end

---@param result bs.Counts|bs.Profile
---@return boolean
function losses.is_complete(result)
  local lost = result.lost
  if result.warnings[1] then
    return false
  elseif type(lost) == "number" then
    return lost == 0
  end
  for _, count in pairs(lost) do
    if count > 0 then
      return false
    end
  end
  return true
end

return losses
