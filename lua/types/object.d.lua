---@meta bpfscript.core.object

---@class core.ObjectProgram
---@field index integer
---@field name string
---@field section string
---@field type? string
---@field fd? integer  once it is loaded
---@field id? integer
---@field misses? integer  runs that the kernel skipped
---@field xlated_bytes? integer
---@field jited_bytes? integer
---@field verified_insns? integer  since Linux 5.16
---@field verified_share? number

---@class core.ObjectMap
---@field index integer
---@field name string
---@field type string
---@field value_size integer
---@field max_entries integer
---@field key_type integer  0 without BTF
---@field value_type integer
---@field fd integer
---@field is_global boolean  it holds global variables

---@class core.DataMember
---@field name string  empty for an anonymous one
---@field type integer|core.DataType  an id in BTF, or the type itself
---@field bit_offset integer
---@field bits? integer  above 0 for a bit field

---@class core.DataType
---@field kind "integer"|"float"|"text"|"array"|"struct"|"union"|"bytes"  a text is an array of `char`
---@field size integer
---@field name? string
---@field is_signed? boolean
---@field is_big_endian? boolean
---@field is_section? boolean  a struct whose members are global variables
---@field element? integer|core.DataType
---@field count? integer
---@field members? core.DataMember[]
---@field enumerators? table<string, string>  the bytes of each

---@class core.Object
---@field choose fun(self: core.Object, program: integer, is_wanted: boolean)
---@field resize fun(self: core.Object, map: integer, entries: integer)
---@field find_type fun(self: core.Object, kind: string, name: string): integer?
---@field load fun(self: core.Object, path: string)
---@field programs fun(self: core.Object): core.ObjectProgram[]
---@field maps fun(self: core.Object): core.ObjectMap[]
---@field initial fun(self: core.Object, map: integer): string
---@field set_initial fun(self: core.Object, map: integer, value: string)
---@field type fun(self: core.Object, id: integer): core.DataType
---@field close fun(self: core.Object)

---@class core.object
---@field open fun(path: string): core.Object
local object

return object
