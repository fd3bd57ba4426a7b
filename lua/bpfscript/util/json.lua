-- Encodes and decodes JSON lines, with exact integers, valid UTF-8 and keys in a fixed order.

local core = require "bpfscript.core.text"
local lists = require "bpfscript.util.lists"
local stand_ins = require "bpfscript.util.stand_ins"

local json = {}

local Literal = {
  __tojson = function(literal)
    return literal.text
  end,
}

---A value that is written exactly as given, for formats that fix their decimals.
---@param text string  valid JSON
---@return table
function json.literal(text)
  return setmetatable({ text = text }, Literal)
end

---@param value number?
---@param decimals integer
---@return table?  a literal with that many decimals; nil for nil
function json.fixed(value, decimals)
  return value and json.literal(("%." .. decimals .. "f"):format(value))
end

---@param value any
---@return string?  if it is a whole number
local function digits_of(value)
  if type(value) == "number" or type(value) == "cdata" then
    local integers = require "bpfscript.util.integers"
    local is_whole = integers.is_boxed(value) or type(value) == "number" and value % 1 == 0
    return is_whole and integers.text(value) or nil
  end
end

---@param value table
---@return boolean  whether dkjson can take its numeric keys as they are, and writes a list if they are dense
local function is_list(value)
  for key in pairs(value) do
    if type(key) == "cdata" or type(key) == "number" and math.abs(key) >= 1e14 then
      return false
    end
  end
  return value[1] ~= nil or next(value) == nil
end

---@param value any
---@param order? string[]
---@return any
local function prepare(value, order)
  value = stand_ins.resolve(value)
  local digits = digits_of(value)
  if digits then
    return json.literal(digits)
  elseif type(value) == "string" then
    return core.to_utf8(value)
  elseif type(value) ~= "table" or getmetatable(value) == Literal then
    return value
  end
  local copy, names, keeps_numbers = {}, {}, is_list(value)
  for key, item in pairs(value) do
    names[key] = type(key) == "string" and core.to_utf8(key) or not keeps_numbers and digits_of(key) or key
    copy[names[key]] = prepare(item, order)
  end
  if keeps_numbers then
    return copy
  end
  local keys = { unpack(order or {}) }
  for _, key in ipairs(lists.sorted_keys(value)) do
    keys[#keys + 1] = names[key]
  end
  return setmetatable(copy, { __jsonorder = lists.unique(keys) })
end

---@param value any  an empty table is an empty list
---@param order? string[]  the keys that come first; the others follow by name
---@return string  one line, without a newline
function json.encode(value, order)
  return require("bpfscript.bundled.dkjson").encode(prepare(value, order))
end

---@param line string
---@param start? integer  where the value begins; more text may then follow it
---@return any value
---@return any  a complaint where there is no value; otherwise, with `start`, the position after the value
function json.decode(line, start)
  if start ~= nil and require("bpfscript.util.check").type(start, "integer", "bs.json.decode: start") < 1 then
    require("bpfscript.util.errors").misuse "bs.json.decode: start must be 1 or more"
  end
  local decode = require("bpfscript.bundled.dkjson").decode
  local ok, value, position, complaint = pcall(decode, line, start or 1, nil, nil)
  if not ok or complaint then
    return nil, complaint or "nested too deeply"
  elseif start then
    return value, position
  elseif line:find("%S", position) then
    return nil, "more text follows the value"
  end
  return value
end

return json
