---@meta bpfscript.core.child

---@class core.Child
---@field release fun(self: core.Child): integer  a descriptor that is readable once the exec is over
---@field finish_exec fun(self: core.Child, name: string)  then; it raises if the exec failed
---@field collect fun(self: core.Child): status: integer?, user: number?, system: number?
---@field close fun(self: core.Child)

---@class core.child
---@field spawn fun(argv: string[], to_stderr?: boolean): core.Child, pid: integer, pidfd: integer, mark: number
---@field signal fun(pidfd: integer, signal: integer): permitted: boolean
local child

return child
