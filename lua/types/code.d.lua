---@meta bpfscript.core.code

---The code from `offset` to the next line's, or to the end of its function.
---@class core.CodeLine
---@field offset integer
---@field file string
---@field line integer
---@field source string

---@class core.CodeFunction
---@field name string
---@field size integer
---@field address? string  absent where the kernel hides it
---@field bytes? string
---@field lines core.CodeLine[]  by offset

---@class core.Instruction
---@field offset integer
---@field text string
---@field callee? string  the address that it calls

---A program's functions come entry first, and there are none if it is interpreted. Without `details` they
---have no bytes, no lines and only the kernel's short name.
---@class core.code
---@field read fun(id: integer, details: boolean): core.CodeFunction[]
---@field disassemble fun(bytes: string, address: string): core.Instruction[]
---@field symbolize_kernel fun(addresses: string[]): table<string, string>
local code

return code
