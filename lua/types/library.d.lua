---@meta bpfscript.core.library

---@class core.library
---@field version string
---@field error_metatable table  of every error that the system causes
---@field embedded_file fun(name: string): string?
---@field embedded_names fun(): string[]
---@field take_libbpf_log fun(): string
local library

return library
