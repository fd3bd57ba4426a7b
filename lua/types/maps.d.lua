---@meta bpfscript.core.maps

---@class core.Map
---@field id integer
---@field name string  at most 15 characters
---@field type string
---@field type_number integer
---@field key_size integer
---@field value_size integer
---@field max_entries integer
---@field flags integer
---@field key_type integer  0 without BTF
---@field value_type integer
---@field btf_id integer
---@field cpus integer  0 unless it is per CPU

---@class core.MapBatch
---@field count integer
---@field keys string
---@field values string
---@field cursor? string  absent in the last

---@class core.Btf
---@field type fun(self: core.Btf, id: integer): core.DataType
---@field full_name fun(self: core.Btf, map: core.Map): string?
---@field close fun(self: core.Btf)

---@class core.MapCounter
---@field read fun(self: core.MapCounter): table<integer, integer>  the entries by id, where the kernel counts them
---@field close fun(self: core.MapCounter)

---@class core.maps
---@field ids fun(): integer[]
---@field describe fun(id: integer): core.Map
---@field describe_open fun(fd: integer): core.Map
---@field pinned fun(path: string): integer
---@field type_names fun(): string[]
---@field open fun(id: integer, is_writable: boolean?): fd: integer, handle: { close: function }
---@field open_program fun(id: integer): fd: integer, handle: { close: function }
---@field copy_btf fun(id: integer): core.Btf
---@field btf_id_of_program fun(id: integer): integer
---@field get fun(fd: integer, key: string): string?
---@field set fun(fd: integer, key: string, value: string)
---@field set_part fun(fd: integer, offset: integer, bytes: string): boolean
---@field delete fun(fd: integer, key: string): boolean
---@field read_batch fun(fd: integer, room: integer, cursor: string?): core.MapBatch
---@field read_each fun(fd: integer, room: integer, cursor: string?): core.MapBatch
---@field read_keys fun(fd: integer, room: integer, cursor: string?): core.MapBatch  as that, without values
---@field create_smallest fun(): fd: integer, handle: { close: function }
---@field open_counter fun(): core.MapCounter
local maps

return maps
