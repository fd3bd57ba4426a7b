-- Exact 64-bit values. One whose magnitude is at most 2^53 is a Lua number. A larger one is an int64_t, or from 2^63 on
-- a uint64_t. Tables compare such keys by identity, so each value has one cdata for as long as anything holds it.

local errors = require "bpfscript.util.errors"
local ffi = require "ffi"

local integers = {}

---@alias bs.Integer integer|ffi.cdata*

local int64, uint64 = ffi.typeof "int64_t", ffi.typeof "uint64_t"

local HALF, SIGN = 2 ^ 32, 2 ^ 31
local EXACT_HIGH = 2 ^ 53 / HALF

-- The boxes, by their top bits with the sign, and then by the 53 bits below those.
local boxes = {}
local WEAK = { __mode = "v" }

---@param bytes string
---@param at integer  how many bytes come before the lowest
---@return integer
function integers.read_16(bytes, at)
  local a, b = string.byte(bytes, at + 1, at + 2)
  return a + b * 2 ^ 8
end

---@param bytes string
---@param at integer  as for `read_16`
---@return integer
function integers.read_32(bytes, at)
  local a, b, c, d = string.byte(bytes, at + 1, at + 4)
  return a + b * 2 ^ 8 + c * 2 ^ 16 + d * 2 ^ 24
end

---@param high integer  from 0 to 2^32 - 1, as is `low`
---@param low integer
---@param signed? boolean
---@return bs.Integer
function integers.from_halves(high, low, signed)
  if signed and high >= SIGN then
    high = high - HALF
  end
  if high >= -EXACT_HIGH and high < EXACT_HIGH or high == EXACT_HIGH and low == 0 then
    return high * HALF + low
  end
  local top, key = math.floor(high / EXACT_HIGH), high % EXACT_HIGH * HALF + low
  local known = boxes[top] or setmetatable({}, WEAK)
  boxes[top] = known
  local value = known[key]
  if not value then
    value = (high < SIGN and int64 or uint64)(high) * HALF + low
    known[key] = value
  end
  return value
end

---@param bytes string  one to eight, the lowest first
---@param signed? boolean
---@return bs.Integer
function integers.from_bytes(bytes, signed)
  if #bytes < 8 then
    bytes = bytes .. (signed and bytes:byte(-1) >= 128 and "\255" or "\0"):rep(8 - #bytes)
  end
  return integers.from_halves(integers.read_32(bytes, 4), integers.read_32(bytes, 0), signed)
end

---@param value any
---@return boolean  whether it is an int64_t or a uint64_t
function integers.is_boxed(value)
  return type(value) == "cdata" and (ffi.istype(int64, value) or ffi.istype(uint64, value))
end

---@param value bs.Integer
---@return integer high  from 0 to 2^32 - 1, in two's complement
---@return integer low
function integers.to_halves(value)
  if type(value) == "number" then
    return math.floor(value / HALF) % HALF, value % HALF
  end
  local bits = uint64(value)
  return assert(tonumber(bits / HALF)), (assert(tonumber(bits % HALF)))
end

---@param text string  decimal, or hexadecimal after "0x"; either may follow a minus
---@return bs.Integer?  nil if it is not that, or does not fit
local function parse(text)
  local minus, hexadecimal = text:match "^(%-?)0[xX](%x+)$"
  local base, digits = 16, hexadecimal
  if not hexadecimal then
    base, minus, digits = 10, text:match "^(%-?)(%d+)$"
  end
  if not digits then
    return nil
  end
  local high, low = 0, 0
  for digit in digits:gmatch "." do
    low = low * base + tonumber(digit, base)
    high, low = high * base + math.floor(low / HALF), low % HALF
    if high >= HALF then
      return nil
    end
  end
  if minus == "" or high + low == 0 then
    return integers.from_halves(high, low)
  end
  high, low = integers.to_halves(-(uint64(high) * HALF + low))
  return high >= SIGN and integers.from_halves(high, low, true) or nil
end

---@param value any  a whole number, an int64_t or a uint64_t, or the digits of one
---@return bs.Integer  in the one form that equal values share
function integers.exact(value)
  local is_whole = type(value) == "number" and value % 1 == 0 and value >= -2 ^ 63 and value < 2 ^ 64
  if is_whole or integers.is_boxed(value) then
    local high, low = integers.to_halves(value)
    return integers.from_halves(high, low, value < 0)
  end
  local parsed = type(value) == "string" and parse(value)
  if not parsed then
    local is_shown = type(value) == "number" or type(value) == "string"
    local found = is_shown and tostring(value):sub(1, 40) or type(value)
    errors.misuse("bs.integer: expected a whole number of at most 64 bits, got %s", found)
  end
  return parsed --[[@as bs.Integer]]
end

---@param value bs.Integer
---@return string  in decimal, with every digit
function integers.text(value)
  if type(value) == "number" then
    return ("%.0f"):format(value + 0)
  end
  return (tostring(value):gsub("U?LL$", ""))
end

return integers
