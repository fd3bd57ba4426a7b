---@meta bpfscript.core.grouping

---host/core/profile/stack_keys.h describes them.
---@alias core.StackKey
---| "stack"
---| "frame"
---| "func"
---| "prog"
---| "line"
---| "helper"
---| "leaf"
---| "bpf_line"
---| "user_line"
---| "wait_site"
---| "brief"
---| "waker_brief"
---| "folded"
---| "nothing"

---Groups have ids from 1 up, in the order of their first samples. host/core/profile/grouping.h says more.
---`sums` gives the total, count, longest, estimated and self; `before` the total and count of a difference's
---earlier side; and `origin` the first sample, and the frame that gave the key.
---@class core.Grouping
---@field size fun(self: core.Grouping): integer
---@field largest fun(self: core.Grouping, count: integer, keeps_order?: boolean): integer[]
---@field sums fun(self: core.Grouping, id: integer): number, number, number, boolean, number
---@field before fun(self: core.Grouping, id: integer): number, number
---@field origin fun(self: core.Grouping, id: integer): integer, integer?
---@field text fun(self: core.Grouping, id: integer): string
---@field members fun(self: core.Grouping, id: integer): core.SampleTable
---@field member_ids fun(self: core.Grouping, id: integer): integer[]  of its samples, ascending
---@field callers fun(self: core.Grouping, id: integer): core.SampleTable
---@field leave_open fun(self: core.Grouping): core.Grouping  itself; tells the collector how much it would free
---@field close fun(self: core.Grouping)

---@class core.grouping
local grouping = {}

---@param samples core.SampleTable
---@param by core.StackKey
---@param label_keys? table<integer, integer>
---@param before_divisor? number
---@param after_divisor? number
---@return core.Grouping
function grouping.new(samples, by, label_keys, before_divisor, after_divisor) end

return grouping
