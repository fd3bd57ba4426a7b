---@meta bpfscript.core.grouping

---host/core/profile/stack_keys.h describes them.
---@alias core.StackKey "stack"|"frame"|"func"|"prog"|"line"|"helper"|"leaf"|"bpf_line"|"wait_site"|"brief"|"waker_brief"|"folded"|"nothing"

---Groups have ids from 1 up, in the order of their first samples. host/core/profile/grouping.h says more.
---@class core.Grouping
---@field size fun(self: core.Grouping): integer
---@field largest fun(self: core.Grouping, count: integer, keeps_order?: boolean): integer[]
---@field sums fun(self: core.Grouping, id: integer): number, number, number, boolean, number  total, count, longest, estimated, self
---@field before fun(self: core.Grouping, id: integer): number, number  the total and count of a difference's earlier side
---@field origin fun(self: core.Grouping, id: integer): integer, integer?  its first sample, and the frame that gave its key
---@field text fun(self: core.Grouping, id: integer): string
---@field members fun(self: core.Grouping, id: integer): core.SampleTable
---@field callers fun(self: core.Grouping, id: integer): core.SampleTable
---@field leave_open fun(self: core.Grouping): core.Grouping  itself; tells the collector how much it would free
---@field close fun(self: core.Grouping)

---@class core.grouping
---@field new fun(samples: core.SampleTable, by: core.StackKey, label_keys?: table<integer, integer>, before_divisor?: number, after_divisor?: number): core.Grouping
---@field BRIEF_FRAMES integer
local grouping

return grouping
