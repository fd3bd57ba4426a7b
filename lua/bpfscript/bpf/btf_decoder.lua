-- Makes a function that turns bytes into a Lua value. It reads through the string library alone, and is straight
-- code that LuaJIT compiles.

local errors = require "bpfscript.util.errors"
local integers = require "bpfscript.util.integers"

local btf_decoder = {}

local byte, find, sub, floor = string.byte, string.find, string.sub, math.floor
local from_halves, read_16, read_32 = integers.from_halves, integers.read_16, integers.read_32

---The value starts after `at` bytes, and its record ends after `finish`.
---@alias bs.ValueReader fun(bytes: string, at: integer, finish?: integer): any

---@type table<integer, bs.ValueReader>
local UNSIGNED = {
  function(bytes, at)
    return (byte(bytes, at + 1))
  end,
  read_16,
  [4] = read_32,
}

---@param read bs.ValueReader
---@param bits integer
---@return bs.ValueReader
local function with_sign(read, bits)
  local half, whole = 2 ^ (bits - 1), 2 ^ bits
  return function(bytes, at)
    return (read(bytes, at) + half) % whole - half
  end
end

---@param layout bs.Layout
---@return bs.ValueReader
local function integer_reader(layout)
  local size, is_signed = layout.size, layout.is_signed
  local read = UNSIGNED[size]
  if size == 8 then
    function read(bytes, at)
      return from_halves(read_32(bytes, at + 4), read_32(bytes, at), is_signed)
    end
  elseif is_signed then
    read = with_sign(read, size * 8)
  end
  if not layout.is_big_endian then
    return read
  end
  return function(bytes, at)
    return read(sub(bytes, at + 1, at + size):reverse(), 0)
  end
end

---@param start integer  in bits
---@param bits integer
---@param is_signed? boolean
---@return bs.ValueReader
local function bits_reader(start, bits, is_signed)
  if bits > 32 then
    local low, high = bits_reader(start, 32), bits_reader(start + 32, bits - 32, is_signed)
    return function(bytes, at)
      return from_halves(high(bytes, at) % 2 ^ 32, low(bytes, at), is_signed)
    end
  end
  local first, last = floor(start / 8) + 1, math.ceil((start + bits) / 8)
  local unit, whole = 2 ^ (start % 8), 2 ^ bits
  local function read(bytes, at)
    local a, b, c, d, e = byte(bytes, at + first, at + last)
    local value = a + (b or 0) * 2 ^ 8 + (c or 0) * 2 ^ 16 + (d or 0) * 2 ^ 24 + (e or 0) * 2 ^ 32
    return floor(value / unit) % whole
  end
  return is_signed and with_sign(read, bits) or read
end

---By arithmetic, since LuaJIT would take some NaNs that came through the FFI for pointers.
---@param size integer
---@return bs.ValueReader
local function float_reader(size)
  local fraction_bits, exponent_bits = size == 4 and 23 or 52, size == 4 and 8 or 11
  local read_fraction, read_exponent =
    bits_reader(0, fraction_bits), bits_reader(fraction_bits, exponent_bits)
  local largest, bias = 2 ^ exponent_bits - 1, 2 ^ (exponent_bits - 1) - 1 + fraction_bits
  return function(bytes, at)
    local fraction, exponent = read_fraction(bytes, at), read_exponent(bytes, at)
    local value
    if exponent == largest then
      value = fraction == 0 and math.huge or 0 / 0
    elseif exponent == 0 then
      value = math.ldexp(fraction, 1 - bias)
    else
      value = math.ldexp(fraction + 2 ^ fraction_bits, exponent - bias)
    end
    return byte(bytes, at + size) >= 128 and -value or value
  end
end

---@alias bs.TextCutter fun(bytes: string, at: integer, last: integer): string

---@type bs.TextCutter
local function up_to_nul(bytes, at, last)
  -- Only a NUL at its end keeps the search from running on through the rest of the bytes.
  if last == at or byte(bytes, last) ~= 0 then
    bytes, at = sub(bytes, at + 1, last), 0
  end
  return sub(bytes, at + 1, (find(bytes, "\0", at + 1, true) or 0) - 1)
end

---@type bs.TextCutter
local function without_padding(bytes, at, last)
  while last > at and byte(bytes, last) == 0 do
    last = last - 1
  end
  return sub(bytes, at + 1, last)
end

---@alias bs.ReaderOf fun(layout: bs.Layout): bs.ValueReader

---A constructor with constant keys is what LuaJIT makes a table from fastest. Names enter it only as quoted strings.
---@param layout bs.Layout
---@param reader_of bs.ReaderOf
---@return bs.ValueReader
local function struct_reader(layout, reader_of)
  local readers, fields, members = {}, {}, layout.members or {}
  for index, member in ipairs(members) do
    local offset = member.bit_offset / 8
    if member.bits > 0 then
      readers[index], offset = bits_reader(member.bit_offset, member.bits, member.layout.is_signed), 0
    else
      readers[index] = reader_of(member.layout)
    end
    local rest = index == #members and ", finish" or ""
    fields[index] = ("[%q] = readers[%d](bytes, at + %d%s)"):format(member.name, index, offset, rest)
  end
  local source = "local readers = ... return function(bytes, at, finish) return { %s } end"
  return assert(load(source:format(table.concat(fields, ", ")), "@bpfscript/decoder", "t", {}))(readers)
end

---An array without a size, at the end of a struct, takes the rest of the record.
---@param layout bs.Layout
---@param reader_of bs.ReaderOf
---@param cut_text bs.TextCutter
---@return bs.ValueReader
local function array_reader(layout, reader_of, cut_text)
  local size, is_text = layout.size, layout.kind == "text"
  local read, stride = layout.kind == "array" and reader_of(layout.element), (layout.element or layout).size
  local is_flexible = layout.count == 0
  return function(bytes, at, finish)
    local last = is_flexible and finish and math.max(at, finish) or at + size
    if is_text then
      return cut_text(bytes, at, last)
    elseif not read then
      return sub(bytes, at + 1, last)
    end
    local list = {}
    for index = 1, floor((last - at) / stride) do
      list[index] = read(bytes, at + (index - 1) * stride)
    end
    return list
  end
end

---`offset` counts from 0. `length` is the record's, if that is not the type's size.
---What the record lacks reads as zeros.
---@alias bs.Decoder fun(bytes: string, offset?: integer, length?: integer): any

---@param whole bs.Layout
---@param is_lossless? boolean  a text keeps what follows its first NUL, and loses only the NULs at its end
---@return bs.Decoder
function btf_decoder.new(whole, is_lossless)
  local known = {}
  local function reader_of(layout)
    if known[layout] then
      return known[layout]
    elseif layout.kind == "integer" then
      known[layout] = integer_reader(layout)
    elseif layout.kind == "float" then
      known[layout] = float_reader(layout.size)
    elseif layout.kind == "struct" then
      known[layout] = struct_reader(layout, reader_of)
    else
      known[layout] = array_reader(layout, reader_of, is_lossless and without_padding or up_to_nul)
    end
    return known[layout]
  end

  local read, size = reader_of(whole), whole.size
  return function(bytes, offset, length)
    offset, length = offset or 0, length or size
    if offset >= 0 and length >= size and offset + length <= #bytes then
      return read(bytes, offset, offset + length)
    elseif not (offset >= 0 and length >= 0) then
      errors.misuse "a record's offset and length must be 0 or more"
    end
    local record = offset < #bytes and sub(bytes, offset + 1, math.min(offset + length, #bytes)) or ""
    return read(record .. ("\0"):rep(size - #record), 0, #record)
  end
end

return btf_decoder
