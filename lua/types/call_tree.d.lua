---@meta bpfscript.core.call_tree

---Nodes and names have ids from 1 up; host/core/profile/call_tree.h says more. `list_nodes` and `list_leaves` fill
---`numbers` for some nodes or samples from `first` on, and return how many numbers that is.
---@class core.CallTree
---@field name_count fun(self: core.CallTree): integer
---@field name fun(self: core.CallTree, id: integer): string?, string  the text, and its kind or state
---The lines "KIND NAME" from that name on, as in a JSON string, for as long as they need no escape; and how many.
---@field plain_names fun(self: core.CallTree, first: integer): string, integer
---@field kinds fun(self: core.CallTree): string[]  that its names have
---@field children fun(self: core.CallTree, node: integer): integer[]
---@field node fun(self: core.CallTree, node: integer): integer, number, number, number  name, total, count, before
---@field list_nodes fun(self: core.CallTree, first: integer, numbers: number[]): integer  parent, name
---@field list_leaves fun(self: core.CallTree, first: integer, numbers: number[]): integer  labels, before, after, node
---@field close fun(self: core.CallTree)

---@class core.call_tree
---@field of_flames fun(samples: core.SampleTable): core.CallTree
---@field of_callees fun(samples: core.SampleTable, frames?: integer[]): core.CallTree
---@field ROOT integer
local call_tree

return call_tree
