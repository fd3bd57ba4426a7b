-- Chooses the instruction at which a user function's calls begin.

local lists = require "bpfscript.util.lists"
local pt_regs = require "bpfscript.events.points.pt_regs"

local function_begin = {}

-- How far a prologue is followed.
local REACH = 8

---@class bs.Begin
---@field instruction core.Decoded
---@field has_arguments boolean  false if an instruction before it may have changed them

---@param file bs.ProbedFile
---@param code bs.Code
---@param address integer
---@return boolean  whether the code there calls the runtime to grow the stack
local function grows_stack(file, code, address)
  for position = code.positions[address] or math.huge, #code.instructions do
    local instruction = code.instructions[position]
    if instruction.flow ~= "next" then
      local callee = instruction.flow == "call"
        and instruction.target
        and file.handle:extent(instruction.target)
      return callee and (callee.symbol or ""):find "^runtime%.morestack" ~= nil or false
    end
  end
  return false
end

---Go starts a function again after it has grown the stack, or has been preempted.
---@param file bs.ProbedFile
---@param code bs.Code
---@return integer position  of the first instruction after the check of the stack
local function after_stack_check(file, code)
  local first = 1
  for position = 1, math.min(REACH + 2, #code.instructions - 1) do
    local instruction = code.instructions[position]
    if instruction.flow == "branch" and grows_stack(file, code, instruction.target) then
      first = position + 1
    elseif instruction.flow ~= "next" then
      break
    end
  end
  return first
end

---Stepping an instruction takes a second trap, so a later one that the kernel emulates is much cheaper.
---@param code bs.Code
---@param first integer
---@return core.Decoded?
local function emulated_from(code, first)
  for position = first, math.min(first + REACH, #code.instructions) do
    local instruction = code.instructions[position]
    if position > first and code.is_target[instruction.address] then
      return nil
    elseif instruction.probing == "emulated" or instruction.probing == "nop" then
      return instruction
    elseif not instruction.is_harmless then
      return nil
    end
  end
end

---@param code bs.Code
---@return boolean
local function has_indirect_jump(code)
  return lists.filter(code.instructions, function(instruction)
    return instruction.flow == "switch" or instruction.flow == "jump" and not instruction.target
  end)[1] ~= nil
end

---@param file bs.ProbedFile
---@param code bs.Code
---@param is_go boolean
---@return bs.Begin?  nil if the kernel can probe nothing at its start
function function_begin.find(file, code, is_go)
  local first, has_arguments = is_go and after_stack_check(file, code) or 1, true
  local cheap = pt_regs.IS_X86 and not is_go and emulated_from(code, first)
  -- A table of jumps may lead to any instruction before the first push.
  if cheap and (cheap.flow == "next" and cheap.probing == "emulated" or not has_indirect_jump(code)) then
    return { instruction = cheap, has_arguments = true }
  end
  for position = first, math.min(first + REACH, #code.instructions) do
    local instruction = code.instructions[position]
    if instruction.probing then
      return { instruction = instruction, has_arguments = has_arguments }
    elseif instruction.flow ~= "next" or instruction.new_sp then
      return nil
    end
    has_arguments = has_arguments and instruction.is_harmless
  end
end

return function_begin
