-- Turns a Lua value into the bytes of a type, and says what is wrong with one that does not fit.

local errors = require "bpfscript.util.errors"
local ffi = require "ffi"
local integers = require "bpfscript.util.integers"
local lists = require "bpfscript.util.lists"

local btf_encoder = {}

local FLOATS = { [4] = ffi.typeof "float[1]", [8] = ffi.typeof "double[1]" }
local CHUNK = 4096

---@param value any
---@param bits integer
---@param name string
---@return bs.Integer  either sign is taken, as C does
local function whole_number(value, bits, name)
  if type(value) == "boolean" then
    value = value and 1 or 0
  elseif integers.is_boxed(value) then
    value = integers.exact(value)
  elseif type(value) ~= "number" or value % 1 ~= 0 then
    local found = type(value) == "number" and value or type(value)
    errors.misuse("%s: expected a whole number, got %s", name, found)
  elseif math.abs(value) > 2 ^ 53 then
    errors.misuse("%s: a number above 2^53 is not exact; give its digits to bs.integer", name)
  end
  -- Rounded down to what a Lua number holds, which leaves it on the same side of either bound.
  local high, low = integers.to_halves(value)
  local rounded = (value < 0 and high - 2 ^ 32 or high) * 2 ^ 32 + (bits > 32 and 0 or low)
  if rounded >= 2 ^ bits or rounded < -(2 ^ (bits - 1)) then
    errors.misuse("%s: %s does not fit in %d bits", name, integers.text(value), bits)
  end
  return value
end

---@param layout bs.Layout
---@param given string
---@param name string
---@return string bytes
local function bytes_of(layout, given, name)
  local enumerators = layout.enumerators
  if enumerators and enumerators[given] then
    return enumerators[given]
  end
  local octets = lists.map({ given:match "^(%d+)%.(%d+)%.(%d+)%.(%d+)$" }, tonumber) --[[@as integer[] ]]
  if layout.size == 4 and octets[1] and math.max(unpack(octets)) < 256 then
    return string.char(unpack(octets))
  elseif #given < layout.size and layout.element and layout.element.size == 1 then
    return given .. ("\0"):rep(layout.size - #given)
  elseif enumerators and (#given ~= layout.size or given:find "^[%a_][%w_]*$") then
    local names = lists.some_of(lists.sorted_keys(enumerators), 10)
    errors.misuse("%s: its enum has no %s (it has %s)", name, given, names)
  elseif #given ~= layout.size then
    errors.misuse("%s: expected %d bytes, got %d", name, layout.size, #given)
  end
  return given
end

---@param bytes integer[]
---@param start integer  in bits
---@param bits integer
---@param value bs.Integer
local function write_bits(bytes, start, bits, value)
  local high, low = integers.to_halves(value)
  for place = 0, bits - 1 do
    local index, digit =
      math.floor((start + place) / 8) + 1, bit.rshift(place < 32 and low or high, place) % 2
    bytes[index] = bit.bor(bytes[index], bit.lshift(digit, (start + place) % 8))
  end
end

---@param layout bs.Layout
---@param value bs.Integer
---@param bytes integer[]
---@param offset integer
local function write_integer(layout, value, bytes, offset)
  local high, low = integers.to_halves(value)
  for index = 1, layout.size do
    local place = layout.is_big_endian and layout.size + 1 - index or index
    bytes[offset + place] = bit.rshift(index <= 4 and low or high, (index - 1) % 4 * 8) % 256
  end
end

local write

---@param layout bs.Layout
---@param value table
---@param bytes integer[]
---@param offset integer
---@param name string
local function write_members(layout, value, bytes, offset, name)
  local known = {}
  for _, member in ipairs(layout.members) do
    local item, path = value[member.name], name .. "." .. member.name
    known[member.name] = true
    if item ~= nil and member.bits > 0 then
      local named = (member.layout.enumerators or {})[item]
      item = named and integers.from_bytes(named, member.layout.is_signed) or item
      write_bits(bytes, offset * 8 + member.bit_offset, member.bits, whole_number(item, member.bits, path))
    elseif item ~= nil then
      write(member.layout, item, bytes, offset + member.bit_offset / 8, path)
    end
  end
  for key in pairs(value) do
    if not known[key] then
      local names = table.concat(lists.sorted_keys(known), ", ")
      errors.misuse("%s has no member '%s' (it has %s)", name, tostring(key), names)
    end
  end
end

---@param layout bs.Layout
---@param value any
---@param bytes integer[]
---@param offset integer
---@param name string
function write(layout, value, bytes, offset, name)
  if layout.kind == "float" and type(value) == "number" then
    write(layout, ffi.string(FLOATS[layout.size](value), layout.size), bytes, offset, name)
  elseif type(value) == "string" then
    value = bytes_of(layout, value, name)
    for index = 1, #value do
      bytes[offset + index] = value:byte(index)
    end
  elseif layout.kind == "integer" then
    write_integer(layout, whole_number(value, layout.size * 8, name), bytes, offset)
  elseif type(value) ~= "table" or not (layout.element or layout.members) then
    local wanted = layout.kind == "float" and "a number or " or ""
    wanted = (layout.element or layout.members) and "a table or " or wanted
    errors.misuse("%s: expected %sa string of %d bytes, got %s", name, wanted, layout.size, type(value))
  elseif layout.members then
    write_members(layout, value, bytes, offset, name)
  else
    for index, item in pairs(value) do
      if type(index) ~= "number" or index % 1 ~= 0 or index < 1 or index > layout.count then
        errors.misuse("%s: its elements are 1 to %d, not %s", name, layout.count, tostring(index))
      end
      write(layout.element, item, bytes, offset + (index - 1) * layout.element.size, name)
    end
  end
end

---@param layout bs.Layout
---@param value any
---@param name string  for messages
---@return string bytes  zero where `value` says nothing
function btf_encoder.encode(layout, value, name)
  local bytes, chunks = {}, {}
  for index = 1, layout.size do
    bytes[index] = 0
  end
  write(layout, value, bytes, 0, name)
  for first = 1, layout.size, CHUNK do
    chunks[#chunks + 1] = string.char(unpack(bytes, first, math.min(first + CHUNK - 1, layout.size)))
  end
  return table.concat(chunks)
end

return btf_encoder
