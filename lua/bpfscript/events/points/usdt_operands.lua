-- Reads the arguments of a USDT site, which its note gives in assembly, as in "-4@%edi 8@16(%rbp)".

local integers = require "bpfscript.util.integers"
local lists = require "bpfscript.util.lists"
local pt_regs = require "bpfscript.events.points.pt_regs"

local usdt_operands = {}

local MAX_ARGUMENTS = 12
local MAX_LENGTH = 4096
local SIZES = lists.set { 1, 2, 4, 8 }

---@class bs.OperandScope
---@field address integer  of the site
---@field variable fun(symbol: string): integer?  its address

---@param text string
---@return table? place
local function constant(text)
  local is_number = text:find "^%-?%d+$" or text:find "^%-?0x%x+$"
  local is_in_range, value = pcall(integers.exact, is_number and text)
  return is_in_range and { from = "constant", value = value } or nil
end

---@param name? string
---@return integer?  its offset, if it is a whole register, as those of an address must be
local function whole_register(name)
  return pt_regs.widths[name] == 8 and pt_regs.offsets[name] or nil
end

---@param name string
---@return table? place
local function register(name)
  return pt_regs.offsets[name]
    and { from = "register", offset = pt_regs.offsets[name], size = pt_regs.widths[name] }
end

---@param text string  such as "16+table" or "-8"
---@param scope bs.OperandScope
---@return integer?
---@return boolean? has_symbol
local function sum_of(text, scope)
  local sum, has_symbol = 0, false
  for sign, term in text:gmatch "([+-]?)([^+-]*)" do
    ---@type number|false|nil
    local value = (term:find "^%d+$" or term:find "^0x%x+$") and tonumber(term) or term .. sign == "" and 0
    if not value and sign ~= "-" and not has_symbol and term:find "^[%a_.][%w_.$]*$" then
      value, has_symbol = scope.variable(term), true
    end
    if not value then
      return nil
    end
    sum = sum + (sign == "-" and -value or value)
  end
  return sum, has_symbol
end

---@param text string  DISPLACEMENT(BASE,INDEX,SCALE), of which any part may be missing
---@param scope bs.OperandScope
---@return table? place
local function x86_memory(text, scope)
  local sum, inside = text:match "^([^()]*)%((.*)%)$"
  local base, index, scale = (inside or ""):match "^%%?(%w*),?%%?(%w*),?([1248]?)$"
  local displacement, has_symbol = sum_of(sum or text, scope)
  if not base or not displacement or base == "rip" and not has_symbol then
    return nil
  elseif base == "rip" or base == "" then
    -- At a uprobe, the instruction pointer is the site's address.
    base, displacement = "rip", displacement - scope.address
  end
  local place = { from = "memory", offset = whole_register(base), displacement = displacement }
  if index ~= "" then
    place.index, place.scale = whole_register(index), tonumber(scale) or 1
  end
  return place.offset and (index == "" or place.index) and place or nil
end

---@param text string
---@param scope bs.OperandScope
---@return table? place
local function x86_place(text, scope)
  if text:find "^%$" then
    return constant(text:sub(2))
  end
  return text:find "^%%" and register(text:sub(2)) or x86_memory(text, scope)
end

---@param text string  without spaces
---@return table? place
local function arm64_place(text)
  text = text:gsub("#", "")
  local base, rest = text:match "^%[(%w+),?(.*)%]$"
  if not base then
    return (text == "xzr" or text == "wzr") and constant "0" or register(text) or constant(text)
  end
  local place = { from = "memory", offset = whole_register(base), displacement = 0 }
  local index, shift = rest:match "^(x%d+),lsl([0-3])$"
  if rest:find "^%-?%d+$" then
    place.displacement = tonumber(rest)
  elseif rest ~= "" then
    place.index, place.scale = whole_register(index or rest), 2 ^ (tonumber(shift) or 0)
  end
  return place.offset and (not place.scale or place.index) and place or nil
end

---@param text string
---@param scope bs.OperandScope
---@return bs.Argument?  nil for a float, and for a place that we cannot read
local function parse_operand(text, scope)
  local sign, digits, operand = text:match "^(%-?)(%d+)@(.+)$"
  local size = tonumber(digits) or 8
  local place = (pt_regs.IS_X86 and x86_place or arm64_place)(operand or text, scope)
  if not place or not SIZES[size] or math.abs(place.displacement or 0) >= 2 ^ 31 then
    return nil
  end
  place.size, place.signed = math.min(size, place.size or size), sign == "-"
  return place
end

---@param operands string
---@param scope bs.OperandScope
---@return table<string, bs.Argument>
---@return string[] unreadable  such as "arg1 (8f@%xmm0)"
function usdt_operands.parse(operands, scope)
  local arguments, unreadable, position = {}, {}, 0
  local joined = operands:sub(1, MAX_LENGTH):gsub(", +", ","):gsub("%b[]", function(inside)
    return (inside:gsub(" ", ""))
  end)
  for text in joined:gmatch "%S+" do
    local name = "arg" .. position
    arguments[name] = parse_operand(text, scope)
    unreadable[#unreadable + 1] = not arguments[name] and ("%s (%s)"):format(name, text) or nil
    position = position + 1
    if position == MAX_ARGUMENTS then
      break
    end
  end
  return arguments, unreadable
end

return usdt_operands
