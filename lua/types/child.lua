---@meta bpfscript.core.child

---@class core.Child
---@field release fun(self: core.Child, name: string)
---@field collect fun(self: core.Child): status: integer?, user: number?, system: number?
---@field signal fun(self: core.Child, signal: integer)
---@field close fun(self: core.Child)

---@class core.child
---@field spawn fun(argv: string[], to_stderr?: boolean): child: core.Child, pid: integer, pidfd: integer
local child

return child
