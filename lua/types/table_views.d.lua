---@meta bpfscript.core.table_views

---host/core/profile/table_views.h and frame_map.h describe these. Each `integer[]` is a list of ids.
---`brief` gives brief_stack.h's positions as depths, and then `has_leaf`, `has_entry` and `has_more`.
---@class core.table_views
---@field positive fun(samples: core.SampleTable): core.SampleTable
---@field callers fun(samples: core.SampleTable, frames: integer[]): core.SampleTable
---@field used_frames fun(samples: core.SampleTable, part_of_name?: string): integer[]
---@field map_frames fun(from: core.SampleTable, to: core.SampleTable, frames: (integer|false)[], last: integer[])
---@field brief fun(stack: bs.Frame[], wants_leaf: boolean): integer[], boolean, boolean, boolean
local table_views = {}

---@param samples core.SampleTable
---@param part "frames"|"labels"|"samples"
---@param wanted integer[]
---@param is_inverted? boolean
---@return core.SampleTable
function table_views.select(samples, part, wanted, is_inverted) end

return table_views
