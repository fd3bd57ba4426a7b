---@meta bpfscript.core.files

---@class core.FileStatus
---@field type "file"|"folder"|"other"
---@field size integer
---@field device integer
---@field inode integer
---@field owner integer

---Each returns nil and an error on failure, so `assert` raises it. A lack of memory or of descriptors is
---raised at once.
---@class core.files
---@field read fun(path: string, limit: integer): string?, bs.Error?
---@field list fun(path: string): string[]?, bs.Error?  in no order
---@field status fun(path: string): core.FileStatus?, bs.Error?
---@field read_link fun(path: string): string?, bs.Error?
local files

return files
