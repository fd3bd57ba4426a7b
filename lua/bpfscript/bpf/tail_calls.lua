-- Which programs a program can reach by tail calls, from what the program arrays hold.

local core = require "bpfscript.core.programs"
local lists = require "bpfscript.util.lists"

local tail_calls = {}

---@alias bs.Callees fun(program: bs.Program): integer[]  the programs in the program arrays that it uses

---@param slots? core.Attachment[]  of all program arrays, if the caller has read them already
---@return bs.Callees
function tail_calls.read(slots)
  local in_array = {}
  for _, slot in ipairs(slots or core.attachments "arrays") do
    in_array[slot.other] = lists.extend(in_array[slot.other] or {}, { slot.program })
  end
  return function(program)
    local callees = {}
    for _, map in ipairs(program.maps) do
      lists.extend(callees, in_array[map] or {})
    end
    return lists.unique(callees)
  end
end

---@param first integer
---@param callees bs.Callees
---@param known? table<integer, bs.Program>  descriptions that need not be read; it gains those that are
---@return bs.Program[]  `first`, and then all that it can reach, the nearest first
function tail_calls.chain(first, callees, known)
  known = known or {}
  local chain, ids, seen = {}, { first }, { [first] = true }
  for _, id in ipairs(ids) do
    known[id] = known[id] or core.describe({ id })[1]
    if known[id] then
      table.insert(chain, known[id])
      for _, callee in ipairs(callees(known[id])) do
        if not seen[callee] then
          seen[callee] = true
          table.insert(ids, callee)
        end
      end
    end
  end
  return chain
end

return tail_calls
