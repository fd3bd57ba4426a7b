---@meta bpfscript.core.output

---@class core.Output
---@field write fun(self: core.Output, bytes: string)
---@field publish fun(self: core.Output)
---@field sync fun(self: core.Output)
---@field start_sync fun(self: core.Output)
---@field is_terminal fun(self: core.Output): boolean
---@field is_stream fun(self: core.Output): boolean
---@field room fun(self: core.Output): number
---@field overwrites fun(self: core.Output, path: string): "file"|"old"|nil
---@field shares_stdout fun(self: core.Output): boolean
---@field close fun(self: core.Output)

---@class core.output
---@field open fun(path: string, options: bs.OutputOptions): core.Output
---@field adopt fun(fd: integer): core.Output
local output

return output
