-- Decides whether a function may have a uretprobe. That replaces the return address on the stack, which
-- crashes whatever unwinds through it, copies it or switches stacks under it. So we must see all that can run.

local lists = require "bpfscript.util.lists"
local machine_code = require "bpfscript.events.points.machine_code"
local pt_regs = require "bpfscript.events.points.pt_regs"
local sysfs = require "bpfscript.system.sysfs"

local return_probes = {}

local MAX_INSTRUCTIONS = 20000
local MAX_DEPTH = 16
local END_THE_PROCESS =
  lists.set { "__stack_chk_fail", "__chk_fail", "__fortify_fail", "__assert_fail", "abort", "_exit" }
-- Of the C library. They call nothing back, never block, and are no points at which a thread is cancelled.
local PLAIN_IMPORTS = lists.set {
  "clock_gettime",
  "gettimeofday",
  "time",
  "__errno_location",
  "memchr",
  "memcmp",
  "memcpy",
  "memmove",
  "memset",
  "strchr",
  "strcmp",
  "strcpy",
  "strlen",
  "strncmp",
}

---In these kernels a uretprobe makes a system call of its own, for which seccomp kills the process.
---@return boolean
function return_probes.kernel_breaks_seccomp()
  local version = sysfs.kernel_version()
  return pt_regs.IS_X86 and version >= 6011 and version <= 6013
end

---@param file bs.ProbedFile
---@param instruction core.Decoded
---@return boolean  whether it leaves the return address, and the choice of stack, alone
local function keeps_to_its_frame(file, instruction)
  if not instruction.base and not instruction.new_sp and instruction.flow ~= "return" then
    return true
  end
  local base, offset = file.handle:frame(instruction.address)
  if instruction.flow == "return" then
    return base == "sp" and offset == pt_regs.RETURN_ADDRESS_BYTES
  elseif not offset or base == "other" or instruction.new_sp == "other" then
    return false
  elseif instruction.new_sp == "fp" and base ~= "fp" then
    return false
  end
  return instruction.base ~= base or instruction.displacement ~= offset - pt_regs.RETURN_ADDRESS_BYTES
end

---@class bs.GraphWalk
---@field file bs.ProbedFile
---@field budget integer
---@field states table<bs.Code, "open"|"closed">

local is_closed

---@param walk bs.GraphWalk
---@param code bs.Code
---@param instruction core.Decoded  a call or a jump of that code
---@param depth integer
---@return boolean
local function leads_to_closed(walk, code, instruction, depth)
  local file, target = walk.file, instruction.target
  if machine_code.contains(code, target) then
    return instruction.flow ~= "call"
  elseif not target or machine_code.stubs_around(file, target) then
    local import = machine_code.import_of(file, instruction)
    return END_THE_PROCESS[import] or PLAIN_IMPORTS[import] or false
  end
  local extent = file.handle:extent(target)
  if extent and END_THE_PROCESS[extent.symbol] then
    return true
  end
  local callee = machine_code.of(file, extent)
  if not callee or not callee.positions[target] then
    return false
  elseif walk.states[callee] == "open" then
    -- A cold part jumps back into its function. Anything else is recursion.
    return instruction.flow ~= "call" and target ~= callee.address
  end
  return walk.states[callee] == "closed" or is_closed(walk, callee, depth + 1)
end

---@param walk bs.GraphWalk
---@param code bs.Code
---@param depth integer
---@return boolean
function is_closed(walk, code, depth)
  walk.budget, walk.states[code] = walk.budget - #code.instructions, "open"
  if walk.budget < 0 or depth > MAX_DEPTH or code.instructions[#code.instructions].flow == "next" then
    return false
  end
  for _, instruction in ipairs(code.instructions) do
    local flow = instruction.flow
    local transfers = flow == "call" or flow == "jump" or flow == "branch"
    if
      flow == "system"
      or flow == "switch"
      or transfers and not leads_to_closed(walk, code, instruction, depth)
    then
      return false
    end
  end
  for _, instruction in ipairs(code.instructions) do
    if not keeps_to_its_frame(walk.file, instruction) then
      return false
    end
  end
  walk.states[code] = "closed"
  return true
end

---@param file bs.ProbedFile
---@param code bs.Code
---@param begin core.Decoded
---@return boolean
function return_probes.are_safe(file, code, begin)
  if file.is_go or return_probes.kernel_breaks_seccomp() then
    return false
  elseif not pt_regs.IS_X86 then
    -- arm64 emulates `ret`, so a probe there is as cheap, unless the calls begin on that same instruction.
    return begin.flow == "return"
  end
  local base, offset = file.handle:frame(begin.address)
  return base == "sp"
    and offset == pt_regs.RETURN_ADDRESS_BYTES
    and is_closed({ file = file, budget = MAX_INSTRUCTIONS, states = {} }, code, 1)
end

return return_probes
