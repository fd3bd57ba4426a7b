-- The sites of a user function for programs that were not written here. Those expect the stack as the caller left
-- it, and take every hit at an end for a return of this function, since they do not pair hits by stack pointer.

local errors = require "bpfscript.util.errors"
local machine_code = require "bpfscript.events.points.machine_code"
local return_probes = require "bpfscript.events.points.return_probes"
local lists = require "bpfscript.util.lists"

local unpaired_sites = {}

---A probe in the middle of an instruction would corrupt it.
---@param body? bs.Body
---@param offset integer
---@return core.Decoded
local function instruction_at(body, offset)
  local code = body and body.parts[1]
  if not code then
    errors.raise("unsupported", "the function cannot be decoded with certainty, so it takes no offset")
  end
  for _, instruction in ipairs(assert(code).instructions) do
    if instruction.address == assert(code).address + offset and instruction.probing then
      return instruction
    end
  end
  return errors.raise("bad_data", ("no instruction that can be probed begins at +0x%x"):format(offset))
end

---@param file bs.ProbedFile
---@param body? bs.Body  absent if the function cannot be decoded
---@param begin core.Decoded  where `bs.counters` would begin its calls
---@param options bs.ResolveOptions
---@return bs.ResolvedPoint  with all of its ends, or with none
function unpaired_sites.find(file, body, begin, options)
  local code = body and body.parts[1]
  if (options.offset or 0) > 0 then
    begin = instruction_at(body, options.offset)
  elseif code and not file.is_go and code.instructions[1].probing then
    -- Go runs the first instruction again after it has grown the stack.
    begin = code.instructions[1]
  end
  local point = { begins = { machine_code.site(file, begin, 0) }, ends = {} }
  if options.entries_only then
    return point
  end
  if options.return_probes and not file.is_go or code and return_probes.are_safe(file, code, begin) then
    point.ends[1] = machine_code.site(file, begin, 0)
    point.ends[1].hook = "uretprobe"
  elseif not body then
    point.why_unfinished = "cannot be decoded with certainty"
  elseif body.obstacle or body.tail_calls[1] then
    point.why_unfinished = body.obstacle or "can end in a jump to another function"
  else
    point.ends = lists.map(body.returns, function(instruction)
      return machine_code.site(file, instruction, 0)
    end)
  end
  return point
end

return unpaired_sites
