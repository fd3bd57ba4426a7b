---@meta bpfscript.core.text

---@class core.text
---@field to_utf8 fun(bytes: string): string  with U+FFFD for what is not UTF-8
---@field width fun(text: string): integer  in terminal columns
---@field matches_glob fun(name: string, glob: string): boolean
local text

return text
