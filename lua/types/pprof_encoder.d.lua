---@meta bpfscript.core.pprof_encoder

---host/core/formats/pprof_encoder.h describes the methods.
---@class core.PprofEncoder
---@field samples fun(self: core.PprofEncoder, samples: core.SampleTable, first: integer): integer  the next id
---@field waits fun(self: core.PprofEncoder, waits: bs.WaitPart[])
---@field record fun(self: core.PprofEncoder, kind: string, json: string, bytes: string?)
---@field comment fun(self: core.PprofEncoder, text: string)
---@field window fun(self: core.PprofEncoder, start: number?, length: number?)  in nanoseconds
---@field type fun(self: core.PprofEncoder, name: string, unit: string)
---@field end_member fun(self: core.PprofEncoder)
---@field take fun(self: core.PprofEncoder): string  the bytes that are new
---@field close fun(self: core.PprofEncoder)

---@class core.pprof_encoder
---@field new fun(): core.PprofEncoder
local pprof_encoder

return pprof_encoder
