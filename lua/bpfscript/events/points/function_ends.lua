-- Finds the sites at which a user function's calls end. docs/points.md explains the choices.

local call_sites = require "bpfscript.events.points.call_sites"
local function_names = require "bpfscript.events.points.function_names"
local lists = require "bpfscript.util.lists"
local machine_code = require "bpfscript.events.points.machine_code"
local pt_regs = require "bpfscript.events.points.pt_regs"
local return_probes = require "bpfscript.events.points.return_probes"
local text = require "bpfscript.util.text"

local function_ends = {}

local MAX_TAIL_CALLS = 16
-- A function that is called from more places is likely to be hot, and its other callers would pay for probes.
local MAX_CALLERS = 16

---A function with its cold parts.
---@class bs.Body
---@field parts bs.Code[]
---@field returns core.Decoded[]
---@field tail_calls core.Decoded[]
---@field obstacle? string  why there may be more ways out

---@param extent core.Extent
---@return boolean
local function is_cold(extent)
  return (extent.symbol or ""):find "%.cold[.%d]*$" ~= nil
end

---Without symbols, a part shows by the frame that is already there when it is entered.
---@param file bs.ProbedFile
---@param target integer
---@return core.Extent?  if a jump there stays within a function
local function part_at(file, target)
  local extent = not machine_code.stubs_around(file, target) and file.handle:extent(target)
  if
    extent
    and (
      extent.address ~= target
      or not file.is_go and (is_cold(extent) or machine_code.has_frame(file, target))
    )
  then
    return extent
  end
end

---@param file bs.ProbedFile
---@param body bs.Body
---@param extent core.Extent
local function add_part(file, body, extent)
  local part = machine_code.of(file, extent)
  if not part then
    body.obstacle = "has code that cannot be decoded"
  elseif not lists.set(body.parts)[part] then
    body.parts[#body.parts + 1] = part
  end
end

---@param file bs.ProbedFile
---@param body bs.Body
---@param instruction core.Decoded  a jump that may leave its part
local function add_jump(file, body, instruction)
  local target = instruction.target
  local extent = target and part_at(file, target)
  if extent then
    add_part(file, body, extent)
  elseif target and target ~= body.parts[1].address then
    body.tail_calls[#body.tail_calls + 1] = instruction
  elseif not target and not file.is_go and not machine_code.has_frame(file, instruction.address) then
    body.tail_calls[#body.tail_calls + 1] = instruction
  end
end

---@param file bs.ProbedFile
---@param code bs.Code
---@param symbol? string
---@return bs.Body
function function_ends.body_of(file, code, symbol)
  local body, has_table = { parts = { code }, returns = {}, tail_calls = {} }, false
  for _, part in ipairs(body.parts) do
    for _, instruction in ipairs(part.instructions) do
      local flow = instruction.flow
      if flow == "return" and instruction.probing then
        body.returns[#body.returns + 1] = instruction
      elseif flow == "return" then
        body.obstacle = "returns by an instruction that the kernel cannot probe"
      elseif (flow == "jump" or flow == "branch") and not machine_code.contains(part, instruction.target) then
        add_jump(file, body, instruction)
      end
      -- Only a table may lead to the cold part.
      if
        symbol
        and not has_table
        and not file.is_go
        and (flow == "switch" or flow == "jump" and not instruction.target)
      then
        has_table = true
        for _, found in ipairs(file.handle:functions(symbol .. ".cold")) do
          add_part(file, body, { address = found.address, size = found.size })
        end
      end
    end
  end
  return body
end

---@param file bs.ProbedFile
---@param jump core.Decoded
---@return bs.Code?  the function of the same file that it goes to
---@return string  what to call that
local function callee_of(file, jump)
  local import, address = machine_code.import_of(file, jump), jump.target
  if import then
    local own = lists.filter(file.is_library and file.handle:functions(import) or {}, function(found)
      return found.is_exported and not found.is_indirect and not found.old_version
    end)[1]
    address = own and own.address
  end
  local code = address and not machine_code.stubs_around(file, address) and machine_code.around(file, address)
    or nil
  local symbol = import or code and code.symbol
  return code, symbol and require("bpfscript.core.probed_file").demangle(symbol) or "another function"
end

---@param file bs.ProbedFile
---@param body bs.Body
---@param spares_shared boolean  the calls can be ended in their callers instead
---@return core.Decoded[] returns  its own, and those of the functions that it ends in
---@return string? obstacle
local function follow_tail_calls(file, body, spares_shared)
  local bodies, returns, seen, obstacle = { body }, {}, { [body.parts[1].address] = true }, nil
  for _, next_body in ipairs(bodies) do
    lists.extend(returns, next_body.returns)
    obstacle = obstacle or next_body.obstacle
    for _, jump in ipairs(next_body.tail_calls) do
      local callee, name = callee_of(file, jump)
      if not callee or not seen[callee.address] then
        local is_shared = callee
          and spares_shared
          and #file.handle:references(callee.address, MAX_CALLERS + 1) > MAX_CALLERS
        if not callee or is_shared or #bodies > MAX_TAIL_CALLS then
          obstacle = obstacle or "can end in a jump to " .. name
        else
          bodies[#bodies + 1], seen[callee.address] = function_ends.body_of(file, callee, callee.symbol), true
        end
      end
    end
  end
  return lists.unique(returns), obstacle
end

---@class bs.EndsWanted
---@field address integer
---@field begin core.Decoded
---@field repeats? boolean
---@field body? bs.Body  absent if the function cannot be decoded
---@field symbol_address integer  which for an IFUNC is another
---@field importers fun(): bs.ProbedFile[]  the targets' files

---@param file bs.ProbedFile
---@param wanted bs.EndsWanted
---@return bs.Site[]
local function in_callers(file, wanted)
  local exports = function_names.exports_at(file, wanted.symbol_address)
  local is_exported = next(exports) ~= nil
  local ways = is_exported and machine_code.ways_to(file, exports) or {}
  local sites = call_sites.find(file, lists.extend({ wanted.address }, ways))
  for _, other in ipairs(is_exported and wanted.importers() or {}) do
    if other ~= file and not other.is_go and #sites < call_sites.MAX then
      lists.extend(sites, call_sites.find(other, machine_code.ways_to(other, exports)))
    end
  end
  return { unpack(sites, 1, math.min(#sites, call_sites.MAX)) }
end

---@param file bs.ProbedFile
---@param wanted bs.EndsWanted
---@return bs.Site[]
---@return string? why_unfinished
function function_ends.find(file, wanted)
  local body, returns = wanted.body, {}
  -- The kernel would chain one more uretprobe at each turn of a loop.
  if body and not wanted.repeats and return_probes.are_safe(file, body.parts[1], wanted.begin) then
    local site = machine_code.site(file, wanted.begin, 0 - pt_regs.RETURN_ADDRESS_BYTES)
    site.hook, site.instruction = "uretprobe", nil
    return { site }
  end
  ---@type string?
  local obstacle = "cannot be decoded with certainty"
  if wanted.begin.flow == "return" then
    -- Two probes on one instruction run in no promised order.
    body, obstacle = nil, "has nothing to probe but its return"
  elseif body then
    returns, obstacle = follow_tail_calls(file, body, not file.is_go)
  end
  local callers = obstacle and in_callers(file, wanted) or {}
  -- Callers that we cannot see would get no end at all.
  if body and obstacle and (not callers[1] or #callers == call_sites.MAX) then
    returns, obstacle = follow_tail_calls(file, body, false)
    callers = obstacle and callers or {}
  end
  local sites = lists.map(returns, function(instruction)
    return machine_code.site(file, instruction, 0)
  end)
  local seen = callers[1] and "is seen only after " .. text.plural(#callers, "direct call")
    or "cannot be seen"
  local why_unfinished = obstacle and ("the function %s, so its end %s"):format(obstacle, seen)
  return lists.extend(sites, callers), why_unfinished
end

return function_ends
