---@meta bpfscript.core.targets

---@class core.Descriptor
---@field close fun(self: core.Descriptor)

---@class core.targets
---@field watch fun(pid: integer): owner: core.Descriptor, pidfd: integer
---@field matching fun(pattern: string, names: string[]): string[]  by a POSIX extended regular expression
---@field cgroups fun(mount: string): string[]  paths such as "/" and "/system.slice", parents first
local targets

return targets
