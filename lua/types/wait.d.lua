---@meta bpfscript.core.wait

---@class core.Notifier
---@field fd fun(self: core.Notifier): integer
---@field watch fun(self: core.Notifier, descriptors: integer[], seconds: number)
---@field close fun(self: core.Notifier)

---@class core.wait
---@field now fun(): number  seconds on CLOCK_MONOTONIC
---@field wall_clock fun(): number  seconds since the epoch
---@field pid fun(): integer  of this process, which changes at a fork
---@field poll fun(descriptors: integer[], seconds: number): table<integer, boolean>  those that are ready
---@field notifier fun(): core.Notifier
local wait

return wait
