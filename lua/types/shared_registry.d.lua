---@meta bpfscript.core.shared_registry

---An event as the registry knows it.
---@class core.RegistryKey: bs.Event
---@field bytes string  the key itself
---@field meaning string  equal for keys that count the same, whether or not they leave guests out

---@class core.LeaderIds
---@field link integer
---@field difference integer  the map that perf's sessions read

---@class core.RegistryEntry: core.RegistryKey, core.LeaderIds

---@class core.RegistryMap
---@field try_lock fun(self: core.RegistryMap): boolean
---@field unlock fun(self: core.RegistryMap)
---@field key fun(self: core.RegistryMap, event: bs.Event, exclude_guest: boolean): core.RegistryKey
---@field entries fun(self: core.RegistryMap): core.RegistryEntry[]
---@field set fun(self: core.RegistryMap, bytes: string, leader: core.LeaderIds?)  nil removes the key
---@field close fun(self: core.RegistryMap)

---@class core.Registry
---@field map core.RegistryMap
---@field id integer
---@field capacity integer
---@field pinned_by_us boolean

---No path stands for the registry that is pinned nowhere.
---@class core.shared_registry
---@field open fun(path: string?): core.Registry
---@field create fun(path: string?, key_size: integer): core.Registry  or opens the one that came first
---@field is_bpffs fun(folder: string): boolean
---@field kernel_attr_size fun(): integer  0 if the kernel will not say
local shared_registry

return shared_registry
