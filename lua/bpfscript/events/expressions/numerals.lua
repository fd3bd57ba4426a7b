-- Reads the numbers of expressions, exactly to 64 bits: 42, 0x2a, 0644, 1e6, 1.5ms and 4KB.

local numerals = {}

local uint64 = require("ffi").typeof "uint64_t"

local LARGEST = uint64(0) - 1
local TOO_LARGE = "does not fit in 64 bits"

-- Durations are in nanoseconds, and sizes in bytes.
local UNITS = { ns = 1, us = 1e3, ["µs"] = 1e3, ms = 1e6, s = 1e9, m = 60e9, min = 60e9, h = 3600e9, B = 1 }
for letter, size in pairs { k = 2 ^ 10, K = 2 ^ 10, M = 2 ^ 20, G = 2 ^ 30, T = 2 ^ 40 } do
  UNITS[letter], UNITS[letter .. "B"], UNITS[letter .. "iB"] = size, size, size
end
UNITS[""] = 1

---@param digits string
---@param base integer
---@return any? value  a uint64_t; nil if it is too large
local function value_of(digits, base)
  local value = uint64(0)
  for character in digits:gmatch "." do
    local digit = tonumber(character, base)
    if value > (LARGEST - digit) / base then
      return nil
    end
    value = value * base + digit
  end
  return value
end

---@param digits string
---@param power integer  of ten, by which they are multiplied
---@param unit number
---@return any? value  a uint64_t
---@return string? complaint
local function scaled(digits, power, unit)
  while unit % 10 == 0 do
    unit, power = unit / 10, power + 1
  end
  local value = value_of(digits .. ("0"):rep(power), 10)
  if not value or value > LARGEST / unit then
    return nil, TOO_LARGE
  end
  value = value * unit
  for _ = 1, -power do
    if value % 10 ~= 0 then
      return nil, "is not a whole number"
    end
    value = value / 10
  end
  return value
end

---@param word string  which starts with a digit
---@return any? value  a uint64_t
---@return string? complaint
---@return string? hint
function numerals.parse(word)
  word = word:gsub("_", "")
  if word:find "^0[xX]%x+$" then
    return value_of(word:sub(3), 16), TOO_LARGE
  elseif word:find "^0[0-7]+$" then
    return value_of(word, 8), TOO_LARGE
  elseif word:find "^0%d+$" then
    return nil, "is not an octal number", "leave out the leading 0 for a decimal one"
  end
  local whole, fraction, suffix = word:match "^(%d+)%.?(%d*)(.*)$"
  local exponent = tonumber(suffix:match "^[eE](%d%d?)$")
  local unit = exponent and 1 or UNITS[suffix]
  if not unit then
    return nil, "is not a number", "the units are ns, us, ms, s, min and h, and KB, MB, GB and TB"
  end
  return scaled(whole .. fraction, (exponent or 0) - #fraction, unit)
end

return numerals
