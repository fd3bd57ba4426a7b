-- Converts Lua values to and from the bytes of keys, values and variables, by their BTF types.

local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"

local btf_values = {}

---@alias bs.TypeOf fun(id: integer): core.DataType

local INTEGER_SIZES = lists.set { 1, 2, 4, 8 }
local DEEPEST = 32

---@param size integer
---@return core.DataType  for what has no BTF
function btf_values.untyped(size)
  return { kind = INTEGER_SIZES[size] and "integer" or "bytes", size = size }
end

---The members of anonymous structs and unions count as their parent's, as in C.
---@param type_of bs.TypeOf
---@param shape core.DataType
---@param depth? integer
---@return core.DataMember[]
function btf_values.members(type_of, shape, depth)
  if (depth or 0) >= DEEPEST then
    return {}
  end
  local members = {}
  for _, member in ipairs(shape.members or {}) do
    if member.name ~= "" then
      members[#members + 1] = member
    elseif member.bits == 0 then
      for _, inner in ipairs(btf_values.members(type_of, type_of(member.type), (depth or 0) + 1)) do
        members[#members + 1] = lists.copy(inner)
        members[#members].bit_offset = member.bit_offset + inner.bit_offset
      end
    end
  end
  return members
end

---@param value any
---@param bits integer
---@param name string
---@return integer  either sign is taken, as C does
local function whole_number(value, bits, name)
  if type(value) == "boolean" then
    value = value and 1 or 0
  end
  if type(value) ~= "number" or value % 1 ~= 0 then
    errors.misuse(
      "%s: expected a whole number, got %s",
      name,
      type(value) == "number" and value or type(value)
    )
  elseif math.abs(value) > 2 ^ 53 then
    errors.misuse("%s: a number above 2^53 is not exact; give its bytes as a string", name)
  elseif value >= 2 ^ bits or value < -(2 ^ (bits - 1)) then
    errors.misuse("%s: %d does not fit in %d bits", name, value, bits)
  end
  return value
end

---@param type_of bs.TypeOf
---@param shape core.DataType
---@param given string
---@param name string
---@return string bytes
local function bytes_of(type_of, shape, given, name)
  local octets = lists.map({ given:match "^(%d+)%.(%d+)%.(%d+)%.(%d+)$" }, tonumber) --[[@as integer[] ]]
  if shape.size == 4 and octets[1] and math.max(unpack(octets)) < 256 then
    return string.char(unpack(octets))
  elseif #given < shape.size and shape.kind == "array" and type_of(shape.element).size == 1 then
    return given .. ("\0"):rep(shape.size - #given)
  elseif #given ~= shape.size then
    errors.misuse("%s: expected %d bytes, got %d", name, shape.size, #given)
  end
  return given
end

---@param bytes integer[]
---@param member core.DataMember
---@param offset integer
---@param value integer
local function write_bits(bytes, member, offset, value)
  for position = member.bit_offset, member.bit_offset + member.bits - 1 do
    local index = offset + math.floor(position / 8) + 1
    bytes[index] = bit.bor(bytes[index] or 0, bit.lshift(value % 2, position % 8))
    value = math.floor(value / 2)
  end
end

---@param type_of bs.TypeOf
---@param shape core.DataType
---@param value any
---@param bytes integer[]
---@param offset integer
---@param name string
local function write(type_of, shape, value, bytes, offset, name)
  if type(value) == "string" then
    value = bytes_of(type_of, shape, value, name)
    for index = 1, #value do
      bytes[offset + index] = value:byte(index)
    end
  elseif shape.kind == "integer" then
    value = whole_number(value, shape.size * 8, name)
    for index = 1, shape.size do
      bytes[offset + (shape.is_big_endian and shape.size + 1 - index or index)] = value % 256
      value = math.floor(value / 256)
    end
  elseif type(value) ~= "table" or shape.kind == "bytes" then
    local wanted = shape.kind == "bytes" and "" or "a table or "
    errors.misuse("%s: expected %sa string of %d bytes, got %s", name, wanted, shape.size, type(value))
  elseif shape.kind == "array" then
    local element = type_of(shape.element)
    for index, item in pairs(value) do
      if type(index) ~= "number" or index % 1 ~= 0 or index < 1 or index > shape.count then
        errors.misuse("%s: its elements are 1 to %d, not %s", name, shape.count, tostring(index))
      end
      write(type_of, element, item, bytes, offset + (index - 1) * element.size, name)
    end
  else
    local members, known = btf_values.members(type_of, shape), {}
    for _, member in ipairs(members) do
      local item, path = value[member.name], name .. "." .. member.name
      known[member.name] = true
      if item ~= nil and member.bits > 0 then
        write_bits(bytes, member, offset, whole_number(item, member.bits, path))
      elseif item ~= nil then
        write(type_of, type_of(member.type), item, bytes, offset + member.bit_offset / 8, path)
      end
    end
    for key in pairs(value) do
      if not known[key] then
        local names = table.concat(lists.sorted_keys(known), ", ")
        errors.misuse("%s has no member '%s' (it has %s)", name, tostring(key), names)
      end
    end
  end
end

---@param type_of bs.TypeOf
---@param shape core.DataType
---@param value any
---@param name string  for messages
---@return string bytes  zero where `value` says nothing
function btf_values.encode(type_of, shape, value, name)
  local bytes, characters = {}, {}
  write(type_of, shape, value, bytes, 0, name)
  for index = 1, shape.size do
    characters[index] = string.char(bytes[index] or 0)
  end
  return table.concat(characters)
end

---@param shape core.DataType
---@param bytes string
---@return number
local function read_integer(shape, bytes)
  bytes = shape.is_big_endian and bytes or bytes:reverse()
  local is_negative = shape.is_signed and (bytes:byte(1) or 0) >= 128
  local value = is_negative and -1 or 0
  for index = 1, #bytes do
    value = value * 256 + bytes:byte(index)
  end
  return value
end

---@param member core.DataMember
---@param is_signed boolean?
---@param bytes string
---@return number
local function read_bits(member, is_signed, bytes)
  local value = 0
  for position = member.bit_offset + member.bits - 1, member.bit_offset, -1 do
    value = value * 2 + bit.rshift(bytes:byte(math.floor(position / 8) + 1) or 0, position % 8) % 2
  end
  local is_negative = is_signed and value >= 2 ^ (member.bits - 1)
  return is_negative and value - 2 ^ member.bits or value
end

---@param type_of bs.TypeOf
---@param shape core.DataType
---@param bytes string
---@param offset? integer
---@return any
function btf_values.decode(type_of, shape, bytes, offset)
  bytes = bytes:sub((offset or 0) + 1, (offset or 0) + shape.size)
  if shape.kind == "integer" then
    return read_integer(shape, bytes)
  elseif shape.kind == "bytes" or shape.kind == "array" and type_of(shape.element).size <= 1 then
    return bytes
  end
  local value = {}
  if shape.kind == "array" then
    local element = type_of(shape.element)
    for index = 1, shape.count do
      value[index] = btf_values.decode(type_of, element, bytes, (index - 1) * element.size)
    end
  end
  for _, member in ipairs(btf_values.members(type_of, shape)) do
    local inner = type_of(member.type)
    if member.bits > 0 then
      value[member.name] = read_bits(member, inner.is_signed, bytes)
    else
      value[member.name] = btf_values.decode(type_of, inner, bytes, member.bit_offset / 8)
    end
  end
  return value
end

return btf_values
