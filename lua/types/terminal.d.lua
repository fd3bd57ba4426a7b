---@meta bpfscript.core.terminal

---@class core.terminal
---@field present fun(): boolean  standard input and output are both a terminal
---@field size fun(): columns: integer, rows: integer
---@field columns fun(): integer?  of the terminal on standard output
---@field read fun(most: integer): string?  from standard input, up to 4096 bytes; nil at its end
---@field suspend fun()
---@field take_keyboard fun(): { close: function }
local terminal

return terminal
