---@meta bpfscript.core.object

---@class core.Object
---@field program_ids fun(self: core.Object): integer[]
---@field run fun(self: core.Object, program: string, runs: integer, packet: string?): retval: integer, ns: number
---@field close fun(self: core.Object)

---@class core.object
---@field load fun(path: string): core.Object
local object

return object
