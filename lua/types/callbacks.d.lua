---@meta bpfscript.core.callbacks

---The totals are of all the time for which the tracepoints have been attached.
---@class core.Callback
---@field program integer
---@field position integer  among the program's functions
---@field runs number
---@field nanoseconds number

---@class core.Callbacks
---@field attach fun(self: core.Callbacks)
---@field detach fun(self: core.Callbacks)
---@field run_empty fun(self: core.Callbacks): integer  sets off empty callbacks; gives their program's id
---@field read fun(self: core.Callbacks, prune: boolean?): core.Callback[], number  see callback_timing.h
---@field close fun(self: core.Callbacks)

---@class core.callbacks
---@field open fun(): core.Callbacks
local callbacks

return callbacks
