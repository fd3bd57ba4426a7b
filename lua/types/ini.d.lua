---@meta bpfscript.core.ini

---`parse` gives each setting as its section, name and value, each ending in a NUL; and the number of the first
---line that is not INI, or 0.
---@class core.ini
---@field parse fun(text: string): settings: string, bad_line: integer
local ini

return ini
