---@meta bpfscript.core.kernel_functions

---@class core.KernelFunctions
---@field matching fun(self: core.KernelFunctions, glob: string): table<string, integer>  their ids in BTF
---@field signature fun(self: core.KernelFunctions, id: integer): core.Signature?
---@field close fun(self: core.KernelFunctions)

---@class core.kernel_functions
---@field open fun(module?: string): core.KernelFunctions
---@field syscall_numbers fun(): table<string, integer>
local kernel_functions

return kernel_functions
