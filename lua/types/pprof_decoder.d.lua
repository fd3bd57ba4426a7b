---@meta bpfscript.core.pprof_decoder

---@class core.PprofHeader
---@field types { name: string, unit: string }[]
---@field default_type string
---@field comments string[]
---@field start number  in nanoseconds since 1970, or 0
---@field length? number
---@field tear? bs.Error  what is wrong with the last gzip member, which is left out

---Errors are worded to follow the file's name. `total` and `count` are positions in `types`; `count` may be 0.
---@class core.PprofDecoder
---@field header fun(self: core.PprofDecoder, input: core.Input): core.PprofHeader?  nil if it is no pprof file
---@field samples fun(self: core.PprofDecoder, input: core.Input, total: integer, count: integer, scale: number): core.SampleTable, bs.WaitPart[]
---@field close fun(self: core.PprofDecoder)

---@class core.pprof_decoder
---@field new fun(): core.PprofDecoder
local pprof_decoder

return pprof_decoder
