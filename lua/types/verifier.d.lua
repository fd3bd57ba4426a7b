---@meta bpfscript.core.verifier

---@alias core.VisitedInstruction { visits: integer, source: string? }  `source` is as the log has it
---@alias core.ObjectLine { file: string, line: integer, source: string }

local verifier = {}

---Loads the object with a log for one program. The object can then only be closed.
---@param object core.Object
---@param program integer
---@return core.VisitedInstruction[]  in the program's order
---@return boolean is_cut  the log had no room for all visits
function verifier.visits(object, program) end

---@param object core.Object  a loaded one
---@param program integer
---@return core.ObjectLine[]  in the program's order
function verifier.source_lines(object, program) end

return verifier
