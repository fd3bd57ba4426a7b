---@meta bpfscript.core.statistics

---@class core.HeldProgram  keeps it loaded
---@field read fun(self: core.HeldProgram): runs: number, nanoseconds: number
---@field close fun(self: core.HeldProgram)

---@class core.EmptyProgram
---@field run fun(self: core.EmptyProgram, runs: integer, cpu: integer?)
---@field close fun(self: core.EmptyProgram)

---@alias core.EmptyKind "plain"|"xdp"|"caller"  the last calls a second function that does nothing

---@class core.RunCounts
---@field read fun(self: core.RunCounts): table<integer, number>  of every program, by id
---@field close fun(self: core.RunCounts)

---@class core.statistics
---@field run_counts fun(): core.RunCounts
---@field enable fun(): { close: fun(self: any) }  on until that is closed
---@field hold fun(id: integer): core.HeldProgram
---@field load_empty fun(kind: core.EmptyKind?): empty: core.EmptyProgram, id: integer
local statistics

return statistics
