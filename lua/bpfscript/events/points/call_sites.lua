-- Finds the instructions that a function returns to, for calls that leave it by a way we cannot probe.

local lists = require "bpfscript.util.lists"
local machine_code = require "bpfscript.events.points.machine_code"
local pt_regs = require "bpfscript.events.points.pt_regs"

local call_sites = {}

-- Each site is a uprobe, and takes the kernel some milliseconds to remove.
call_sites.MAX = 256
local MAX_TAIL_CALLERS = 16

---@param file bs.ProbedFile
---@param target integer  a function, a stub or a slot
---@return { code: bs.Code, position: integer }[]  the calls and jumps to it
local function references_to(file, target)
  local found, seen = {}, {}
  for _, address in ipairs(file.handle:references(target, 2 * call_sites.MAX)) do
    local code = not machine_code.stubs_around(file, address) and machine_code.around(file, address)
    if code and not seen[code] then
      seen[code] = true
      for position, instruction in ipairs(code.instructions) do
        if instruction.flow ~= "next" and (instruction.target or instruction.data) == target then
          found[#found + 1] = { code = code, position = position }
        end
      end
    end
  end
  return found
end

---@param code bs.Code
---@param call integer  its position
---@return core.Decoded?  the first after it that can be probed while the result is still there
local function after(code, call)
  for position = call + 1, #code.instructions do
    local instruction = code.instructions[position]
    if instruction.probing then
      return instruction
    elseif not instruction.is_harmless then
      return nil
    end
  end
end

---@param file bs.ProbedFile
---@param targets integer[]  the function, and the stubs and slots that lead to it
---@return bs.Site[]  at most `call_sites.MAX`
function call_sites.find(file, targets)
  local sites, queue, is_queued = {}, lists.copy(targets), lists.set(targets)
  for _, target in ipairs(queue) do
    for _, reference in ipairs(references_to(file, target)) do
      local code = reference.code
      if code.instructions[reference.position].flow == "call" then
        local instruction = #sites < call_sites.MAX and after(code, reference.position)
        sites[#sites + 1] = instruction
            and machine_code.site(file, instruction, 0 - pt_regs.RETURN_ADDRESS_BYTES)
          or nil
      elseif not is_queued[code.address] and #queue < #targets + MAX_TAIL_CALLERS then
        -- After a tail call, the function returns to its caller's caller.
        queue[#queue + 1], is_queued[code.address] = code.address, true
      end
    end
  end
  return sites
end

return call_sites
