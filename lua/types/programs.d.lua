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
---@field place integer  what a link knows its target by: an index, an inode or a map's id; or 0
---@field netns? integer  the inode of its network namespace
---@field netns_name? string  which Lua adds
---@field operation? string  of a struct_ops
---@field pid? integer  that has the socket or perf event open
---@field comm? string
---@field event_type? integer  `target` is then the name of the event's PMU, if that is known
---@field event_config? string  in hexadecimal

---@alias core.Place
---| "links"
---| "arrays"
---| "network_maps"
---| "struct_ops"
---| "files"
---| "interfaces" # takes a device's name, or nil
---| "namespaces" # takes the same, and the namespaces
---| "cgroups" # takes a folder
---| "perf_event" # takes a pid and a descriptor

---@class core.programs
---@field ids fun(after: integer?): integer[]
---@field describe fun(ids: integer[]): bs.Program[]  without those that are gone; bare of attachments
---@field kernel_targets fun(ids: integer[]): { id: integer, name: string? }[]
---@field with_callbacks fun(ids: integer[]): integer[]  0 for each that has no timer or work queue
---@field functions fun(id: integer): { name: string, type_id: integer }[]  the entry function first
---@field may_tail_call fun(id: integer, position: integer): boolean
---@field pinned fun(path: string): integer
---@field type_names fun(): string[]
---@field attachments fun(place: core.Place, which: string|integer?, within: integer|bs.Network[]?): core.Attachment[]
local programs

return programs
