---@meta bpfscript.core.targets

---@class core.Descriptor
---@field close fun(self: core.Descriptor)

---@class core.CgroupNames
---@field find fun(self: core.CgroupNames, id: integer): string  also of a cgroup that was removed
---@field drain fun(self: core.CgroupNames)  call it a few times a second
---@field close fun(self: core.CgroupNames)

---@class core.targets
---@field cgroup_names fun(mount: string): core.CgroupNames
---@field watch fun(pid: integer): owner: core.Descriptor, pidfd: integer
---@field matching fun(pattern: string, names: string[]): string[]  by a POSIX extended regular expression
---@field cgroups fun(mount: string): string[]  paths such as "/" and "/system.slice", parents first
local targets

return targets
