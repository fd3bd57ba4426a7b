---@meta bpfscript.core.input

---The bytes of a profile's file, unpacked if it is gzipped. Errors are worded to follow the file's name.
---@class core.Input
---@field read fun(self: core.Input, least: integer): string  fewer bytes than `least` only at the end
---@field rewind fun(self: core.Input, is_last_time?: boolean)
---@field check_limits fun(self: core.Input, samples: core.SampleTable)  raises if the file may not hold so much
---@field close fun(self: core.Input)

---@class core.input
---@field open fun(path: string): core.Input
---@field of_bytes fun(bytes: string): core.Input
---@field add_folded fun(samples: core.SampleTable, stack: string, total: number)  a line without its weight
local input

return input
