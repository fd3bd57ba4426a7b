---@meta bpfscript.core.programs

---@class core.Attachment
---@field program integer
---@field kind string
---@field hook? string
---@field target? string
---@field link integer  0 if none
---@field other integer  the id of the program array, or of the program that is probed; or 0
---@field slot integer
---@field type_id integer  of the function that is probed or replaced, in the other program's BTF

---@alias core.Place "links"|"arrays"|"struct_ops"|"interfaces"|"cgroups"|"perf_event"

---@class core.programs
---@field ids fun(after: integer?): integer[]
---@field describe fun(ids: integer[]): bs.Program[]  without those that are gone; bare of attachments
---@field kernel_targets fun(ids: integer[]): { id: integer, name: string? }[]
---@field with_callbacks fun(ids: integer[]): integer[]  0 for each that has no timer or work queue
---@field functions fun(id: integer): { name: string, type_id: integer }[]  the entry function first
---@field may_tail_call fun(id: integer, position: integer): boolean
---@field pinned fun(path: string): integer
---@field type_names fun(): string[]
---@field attachments fun(place: core.Place, mount_device_or_pid: string|integer?, fd: integer?): core.Attachment[]
local programs

return programs
