---@meta bpfscript.core.readers

---Each method gives up after a fraction of a second, and sooner after others that did.
---@class core.Readers
---@field is_file fun(self: core.Readers, path: string): boolean  false if its file system does not answer
---@field blocks fun(self: core.Readers, path: string): boolean  whether reading from it does
---@field close fun(self: core.Readers)

---@class core.readers
---@field open fun(): core.Readers
local readers

return readers
