-- A file's functions as instructions. A probe inside an instruction would corrupt the target, so a function
-- is used whole or not at all.

local lists = require "bpfscript.util.lists"
local pt_regs = require "bpfscript.events.points.pt_regs"

local machine_code = {}

local MAX_BYTES = 2 ^ 20
local STUB_SECTIONS = { ".plt", ".plt.sec", ".plt.got" }
local STUB_BYTES = 24

---A function, or a part of one that the compiler moved away.
---@class bs.Code: core.Extent
---@field instructions core.Decoded[]
---@field positions table<integer, integer>  in that list, by address
---@field is_target table<integer, boolean>  the addresses that its own jumps go to

---@param extent core.Extent
---@param address? integer
---@return boolean
function machine_code.contains(extent, address)
  return address ~= nil and address >= extent.address and address < extent.address + extent.size
end

---Data among the instructions shows as a jump into the middle of one, or as a read of the code itself.
---@param code bs.Code
---@return boolean
local function is_consistent(code)
  local last = code.instructions[#code.instructions]
  for _, instruction in ipairs(code.instructions) do
    local target = instruction.target
    if machine_code.contains(code, instruction.data) then
      return false
    elseif target and machine_code.contains(code, target) and not code.positions[target] then
      -- glibc jumps over a lock prefix when it has one thread.
      local locked = code.instructions[code.positions[target - 1]]
      if not locked or locked.probing then
        return false
      end
    end
  end
  return last ~= nil and last.address + last.size == code.address + code.size
end

---@param file bs.ProbedFile
---@param extent core.Extent
---@return bs.Code?
local function decode(file, extent)
  local code =
    { address = extent.address, size = extent.size, symbol = extent.symbol, positions = {}, is_target = {} }
  code.instructions = extent.size <= MAX_BYTES and file.handle:decode(extent.address, extent.size) or {}
  for position, instruction in ipairs(code.instructions) do
    code.positions[instruction.address] = position
    if instruction.target and instruction.flow ~= "call" then
      code.is_target[instruction.target] = true
    end
  end
  return is_consistent(code) and code or nil
end

---@param file bs.ProbedFile
---@param extent? core.Extent
---@return bs.Code?  nil if it cannot be decoded with certainty
function machine_code.of(file, extent)
  if not extent then
    return nil
  end
  local key = ("code %d %d"):format(extent.address, extent.size)
  if file.cache[key] == nil then
    file.cache[key] = decode(file, extent) or false
  end
  return file.cache[key] or nil
end

---@param file bs.ProbedFile
---@param address integer
---@return bs.Code?
function machine_code.around(file, address)
  return machine_code.of(file, file.handle:extent(address))
end

---@param file bs.ProbedFile
---@param address integer
---@return core.Extent?  the section of stubs that it lies in
function machine_code.stubs_around(file, address)
  file.cache.stubs = file.cache.stubs
    or lists.map(STUB_SECTIONS, function(name)
      return file.handle:section(name)
    end)
  return lists.filter(file.cache.stubs, function(section)
    return machine_code.contains(section, address)
  end)[1]
end

---@param file bs.ProbedFile
---@return table<integer, string>
local function imports_of(file)
  file.cache.imports = file.cache.imports or file.handle:imports()
  return file.cache.imports
end

---@param file bs.ProbedFile
---@param instruction core.Decoded  a call or a jump
---@return string?  the symbol that it reaches through the PLT or the GOT
function machine_code.import_of(file, instruction)
  local target = instruction.target
  local section = target and machine_code.stubs_around(file, target)
  if target and section then
    local size = math.min(STUB_BYTES, section.address + section.size - target)
    instruction = lists.filter(file.handle:decode(target, size), function(next_one)
      return next_one.flow ~= "next"
    end)[1] or instruction
  end
  return instruction.data and imports_of(file)[instruction.data]
end

---@param file bs.ProbedFile
---@param symbols table<string, boolean>
---@return integer[]  the slots and the stubs through which the file calls those
function machine_code.ways_to(file, symbols)
  local imports = imports_of(file)
  local ways = lists.filter(lists.sorted_keys(imports), function(slot)
    return symbols[imports[slot]]
  end)
  for _, name in ipairs(ways[1] and STUB_SECTIONS or {}) do
    local section, start = file.handle:section(name), nil
    local stubs = section and file.handle:decode(section.address, math.min(section.size, MAX_BYTES)) or {}
    for _, instruction in ipairs(stubs) do
      -- What lies between two stubs is padding, or on x86 the way into the loader, which ends in a jump.
      local is_padding = instruction.is_harmless and instruction.address % 8 ~= 0
        or instruction.probing == "nop"
      start = start or not is_padding and instruction.address or nil
      if instruction.flow == "jump" then
        ways[#ways + 1] = symbols[imports[instruction.data]] and start or nil
        start = nil
      end
    end
  end
  return ways
end

---@param file bs.ProbedFile
---@param address integer
---@return boolean  whether the function surely has a frame there, so that a jump is no tail call
function machine_code.has_frame(file, address)
  local base, offset = file.handle:frame(address)
  return base ~= nil and not (base == "sp" and offset == pt_regs.RETURN_ADDRESS_BYTES)
end

---@param file bs.ProbedFile
---@param instruction core.Decoded
---@param stack_offset integer
---@return bs.Site  without arguments
function machine_code.site(file, instruction, stack_offset)
  return {
    hook = "uprobe",
    path = file.path,
    offset = file.handle:offset(instruction.address),
    is_library = file.is_library,
    instruction = instruction.probing,
    stack_offset = stack_offset,
    arguments = {},
  }
end

return machine_code
