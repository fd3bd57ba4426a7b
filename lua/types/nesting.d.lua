---@meta bpfscript.core.nesting

---@class core.Nesting
---@field take fun(self: core.Nesting): integer[][]  for each sample, its runs' programs, the outermost first
---@field close fun(self: core.Nesting)

---@class core.nesting
---@field open fun(samples_a_second: integer, cpu_count: integer): core.Nesting  the samples are of all CPUs
local nesting

return nesting
