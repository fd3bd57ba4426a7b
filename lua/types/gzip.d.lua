---@meta bpfscript.core.gzip

---Each returns nil and an error on failure, so `assert` raises it.
---@class core.gzip
---@field pack fun(bytes: string): string?, bs.Error?
---@field unpack fun(bytes: string, limit: integer): string?, bs.Error?  the message is to follow a file's name
local gzip

return gzip
