---@meta bpfscript.core.readers

---The first two give up after a fraction of a second, and sooner after others that did. The others wait 5 s more.
---@class core.Readers
---@field is_file fun(self: core.Readers, path: string): boolean  false if its file system does not answer
---@field blocks fun(self: core.Readers, path: string): boolean  whether reading from it does
---@field file_system_answers fun(self: core.Readers, path: string): boolean
---@field read_answers fun(self: core.Readers, path: string): boolean
---@field close fun(self: core.Readers)

---@class core.readers
---@field open fun(): core.Readers
local readers

return readers
