---@meta bpfscript.core.probed_file

---@class core.Linkage
---@field is_go boolean
---@field is_library boolean
---@field needed string[]
---@field rpath? string
---@field runpath? string

---@class core.FoundFunction
---@field address integer
---@field size integer  0 if the symbol has none
---@field stem string  the symbol without its suffix
---@field suffix string  of a clone or a version, such as ".isra.0"; or ""
---@field old_version? string
---@field is_indirect boolean  an IFUNC
---@field is_exported boolean

---@class core.Extent
---@field address integer
---@field size integer
---@field symbol? string

---host/core/symbols/control_flow.h explains the fields.
---@class core.Decoded
---@field address integer
---@field size integer
---@field flow "next"|"return"|"call"|"jump"|"branch"|"switch"|"trap"|"system"
---@field probing? "stepped"|"emulated"|"nop"  absent if no probe may go there
---@field is_harmless boolean
---@field target? integer
---@field data? integer
---@field new_sp? "sp"|"fp"|"other"
---@field base? "sp"|"fp"
---@field displacement? integer

---@class core.UsdtNote
---@field provider string
---@field name string
---@field operands string
---@field address integer
---@field semaphore? integer  its address
---@field is_nop boolean

---@class core.Parameter
---@field name? string
---@field class "signed"|"unsigned"|"address"|"float"|"void"|"other"
---@field size integer
---@field register? integer  by its DWARF number, at the function's first instruction

---@class core.Signature
---@field parameters core.Parameter[]
---@field result core.Parameter
---@field has_more boolean
---@field is_unusual boolean  it may not follow the platform's calling convention

---Addresses are those that the file was linked for.
---@class core.ProbedFile
---@field describe fun(self: core.ProbedFile): core.Linkage
---@field is_stripped fun(self: core.ProbedFile): boolean  and it has no debug file
---@field functions fun(self: core.ProbedFile, pattern: string, is_glob?: boolean): core.FoundFunction[]
---@field variable fun(self: core.ProbedFile, symbol: string): integer?
---@field implementation fun(self: core.ProbedFile, symbol: string): integer?  of an IFUNC
---@field offset fun(self: core.ProbedFile, address: integer): integer?
---@field extent fun(self: core.ProbedFile, address: integer): core.Extent?  of the function around it
---@field section fun(self: core.ProbedFile, name: string): core.Extent?  of code
---@field frame fun(self: core.ProbedFile, address: integer): string?, integer?  the CFA's base and offset
---@field decode fun(self: core.ProbedFile, address: integer, size: integer): core.Decoded[]  until it fails
---@field imports fun(self: core.ProbedFile): table<integer, string>  the symbol of each slot of the GOT
---@field references fun(self: core.ProbedFile, target: integer, most: integer): integer[]
---@field usdt_notes fun(self: core.ProbedFile): core.UsdtNote[]
---@field signature fun(self: core.ProbedFile, address: integer): core.Signature?
---@field close fun(self: core.ProbedFile)

---@class core.probed_file
---@field open fun(path: string, name: string, root?: string): core.ProbedFile  `name` is its path in `root`
---@field demangle fun(symbol: string, with_parameters?: boolean): string
local probed_file

return probed_file
