---@meta bpfscript.core.targets

---@class core.Watch
---@field close fun(self: core.Watch)

---@class core.targets
---@field watch fun(pid: integer): owner: core.Watch, pidfd: integer
---@field matching fun(pattern: string, names: string[]): string[]  by a POSIX extended regular expression
local targets

return targets
