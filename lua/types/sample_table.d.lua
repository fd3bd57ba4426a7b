---@meta bpfscript.core.sample_table

---@class core.SampleTable

local sample_table = {}

return sample_table
