-- Where a user function's arguments and result are, and of which types.

local lists = require "bpfscript.util.lists"
local pt_regs = require "bpfscript.events.points.pt_regs"

local calling_convention = {}

local ARGUMENTS = 12
local FLOAT_REGISTERS = 8
local INTEGER_SIZES = lists.set { 1, 2, 4, 8 }
local INTEGER_CLASSES = lists.set { "signed", "unsigned", "address" }

---@param value? core.Parameter
---@return boolean
function calling_convention.is_integer(value)
  return value ~= nil and INTEGER_CLASSES[value.class] == true and INTEGER_SIZES[value.size] == true
end

---@param argument table  with its place
---@param value? core.Parameter
---@return bs.Argument argument  of that type, or else 64 bits with a sign
function calling_convention.typed(argument, value)
  argument.size, argument.signed = 8, true
  if value and calling_convention.is_integer(value) then
    argument.size, argument.signed = value.size, value.class == "signed"
    argument.is_address = value.class == "address" or nil
  else
    argument.untyped = true
  end
  return argument
end

---A parameter may itself be called "arg1" or "retval", which must keep their meanings.
---@param arguments table<string, bs.Argument>
---@param name? string
---@param argument bs.Argument
function calling_convention.add_name(arguments, name, argument)
  if name and name:find "^[%a_][%w_]*$" and not name:find "^arg%d+$" and name ~= "retval" then
    arguments[name] = arguments[name] or argument
  end
end

---How a struct is passed depends on its members and its constructors, so nothing is said from one on.
---@param signature core.Signature
---@param registers string[]
---@return table<integer, core.Parameter>  by position among the integer arguments, from 1
local function by_convention(signature, registers)
  local placed, position, floats = {}, 1, 0
  if pt_regs.IS_X86 and signature.result.class == "other" then
    if signature.result.size <= 64 then
      return placed
    end
    -- The first register says where the result goes.
    position = 2
  end
  for _, parameter in ipairs(signature.parameters) do
    if parameter.class == "float" and parameter.size <= 8 and floats < FLOAT_REGISTERS then
      floats = floats + 1
    elseif calling_convention.is_integer(parameter) then
      placed[position], position = parameter, position + 1
    else
      break
    end
  end
  for at, parameter in pairs(placed) do
    if parameter.register and pt_regs.by_dwarf_number[parameter.register] ~= registers[at] then
      return {}
    end
  end
  return placed
end

---@param signature core.Signature
---@param registers string[]
---@param is_clone boolean  whose parameters the compiler may have changed
---@return table<integer, core.Parameter>
local function place_parameters(signature, registers, is_clone)
  local placed = (signature.is_unusual or is_clone) and {} or by_convention(signature, registers)
  for position, register in ipairs(registers) do
    for _, parameter in ipairs(signature.parameters) do
      local is_here = pt_regs.by_dwarf_number[parameter.register or -1] == register
      placed[position] = placed[position]
        or is_here and calling_convention.is_integer(parameter) and parameter
        or nil
    end
  end
  return placed
end

---@class bs.Convention
---@field abi "c"|"go"|"go_stack"
---@field is_clone boolean
---@field signature? core.Signature

---@param convention bs.Convention
---@return table<string, bs.Argument>  at the function's first instruction
function calling_convention.arguments(convention)
  local registers = ({ c = pt_regs.C_ARGUMENTS, go = pt_regs.GO_ARGUMENTS, go_stack = {} })[convention.abi]
  local signature = convention.signature
  local placed = signature and place_parameters(signature, registers, convention.is_clone) or {}
  -- On arm64 too, Go leaves a word for the return address.
  local first_on_stack = convention.abi == "c" and pt_regs.RETURN_ADDRESS_BYTES or 8
  local arguments = {}
  for position = 1, convention.abi == "go" and #registers or ARGUMENTS do
    local place = { from = "register", offset = pt_regs.offsets[registers[position]] }
    if not place.offset then
      local displacement = first_on_stack + 8 * (position - #registers - 1)
      place = { from = "memory", offset = pt_regs.offsets[pt_regs.SP], displacement = displacement }
    end
    local argument = calling_convention.typed(place, placed[position])
    arguments["arg" .. position - 1] = argument
    calling_convention.add_name(arguments, placed[position] and placed[position].name, argument)
  end
  return arguments
end

---@param convention bs.Convention
---@return table<string, bs.Argument>  once it returns
function calling_convention.results(convention)
  local result = convention.signature and convention.signature.result
  if convention.abi == "go_stack" or result and (result.class == "float" or result.class == "void") then
    return {}
  end
  local place = { from = "register", offset = pt_regs.offsets[pt_regs.RESULT] }
  return { retval = calling_convention.typed(place, result) }
end

return calling_convention
