---@meta bpfscript.core.plain

---@class core.PlainPlace
---@field tid integer  or -1
---@field cpu integer  or -1
---@field cgroup? string  a folder
---@field inherit? boolean
---@field on_exec? boolean

---Counters have positions from 1; a leader of 0 is none.
---@class core.PlainSet
---@field add fun(self: core.PlainSet, event: bs.Event, place: core.PlainPlace, leader: integer): integer?, bs.Error?
---@field enable fun(self: core.PlainSet, enabled: boolean)
---@field reset fun(self: core.PlainSet, keep_readings?: boolean)
---@field truncate fun(self: core.PlainSet, count: integer)
---@field retire fun(self: core.PlainSet, position: integer)  closes one, which keeps its last reading
---@field read fun(self: core.PlainSet, cells: bs.Cell[])  into the cell at each counter's position
---@field close fun(self: core.PlainSet)

---@class core.plain
---@field new fun(): core.PlainSet
local plain

return plain
