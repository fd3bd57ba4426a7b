---@meta bpfscript.core.pprof_decoder

---@class core.PprofHeader
---@field types { name: string, unit: string }[]
---@field default_type string
---@field comments string[]
---@field start number  in nanoseconds since 1970, or 0
---@field length? number
---@field tear? bs.Error  what is wrong with the last gzip member, which is left out

---Errors are worded to follow the file's name.
---@class core.PprofDecoder
---@field header fun(self: core.PprofDecoder, input: core.Input): core.PprofHeader?  nil if it is no pprof file
---@field next_record fun(self: core.PprofDecoder): string?, string, string?  after `samples`: kind, JSON and bytes
---@field close fun(self: core.PprofDecoder)
local Decoder = {}

---@param input core.Input
---@param total integer  its position in `types`
---@param count integer  likewise, or 0
---@param scale number
---@return core.SampleTable
---@return bs.WaitPart[]
function Decoder:samples(input, total, count, scale) end

---@class core.pprof_decoder
---@field new fun(): core.PprofDecoder
local pprof_decoder

return pprof_decoder
