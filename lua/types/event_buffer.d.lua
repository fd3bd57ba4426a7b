---@meta bpfscript.core.event_buffer

---@class core.EventBufferStatus
---@field lost integer  as far as the kernel has said, which for a ring it never does
---@field counts_all_losses boolean
---@field times_near_full integer  while this stands still, no record of a usual size lacked room

---@class core.EventBuffer
---@field descriptor fun(self: core.EventBuffer): integer
---@field read fun(self: core.EventBuffer, offsets: integer[], sizes: integer[]): count: integer, bytes: string
---@field has_records fun(self: core.EventBuffer): boolean
---@field mark fun(self: core.EventBuffer)  remembers how much has been sent so far
---@field reached_mark fun(self: core.EventBuffer): boolean
---@field status fun(self: core.EventBuffer): core.EventBufferStatus
---@field close fun(self: core.EventBuffer)

---@class core.event_buffer
---@field open fun(map: integer, bytes_per_cpu: integer?): core.EventBuffer
local event_buffer

return event_buffer
