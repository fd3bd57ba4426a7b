-- The text of one expression, and errors that mark a place in it.

local errors = require "bpfscript.util.errors"
local text = require "bpfscript.util.text"

local source = {}

-- How much of a long expression is shown on each side of the place.
local CONTEXT_BYTES = 48

---@class bs.ExpressionSource
---@field what string  the option that holds it
---@field text string
local Source = {}
Source.__index = Source

---@class bs.ExpressionPlace
---@field first integer  its first byte
---@field last integer

---@param piece string
---@return string
local function shown(piece)
  return text.printable((piece:gsub("%s", " ")))
end

---@param place bs.ExpressionPlace
---@return string  the expression, and under it a line with a caret
function Source:excerpt(place)
  local last = math.min(place.last, place.first + CONTEXT_BYTES)
  local before, after = self.text:sub(1, place.first - 1), self.text:sub(last + 1)
  if #before > CONTEXT_BYTES then
    before = "..." .. before:sub(-CONTEXT_BYTES):gsub("^[\128-\191]+", "")
  end
  if #after > CONTEXT_BYTES then
    after = after:sub(1, CONTEXT_BYTES):gsub("[\192-\255][\128-\191]*$", "") .. "..."
  end
  local marked = shown(self.text:sub(place.first, last))
  local caret = (" "):rep(text.width(shown(before))) .. "^" .. ("~"):rep(text.width(marked) - 1)
  return ("  %s%s%s\n  %s"):format(shown(before), marked, shown(after), caret)
end

---@param place bs.ExpressionPlace
---@param complaint string
---@param hint? string
---@param kind? bs.ErrorKind  "bad_data" unless given
---@return any never
function Source:refuse(place, complaint, hint, kind)
  local failure = errors.new(kind or "bad_data", ("%s: %s"):format(self.what, complaint), hint)
  failure.excerpt = self.text:find "%S" and self:excerpt(place) or nil
  error(failure)
end

---@param place bs.ExpressionPlace
---@return string  what is written there, cut to fit in a message
function Source:at(place)
  return text.cut(shown(self.text:sub(place.first, place.last)), CONTEXT_BYTES)
end

---@param what string
---@param expression string
---@return bs.ExpressionSource
function source.new(what, expression)
  return setmetatable({ what = what, text = expression }, Source)
end

return source
