---@meta bpfscript.core.shared

---Keeps a shared counter alive.
---@class core.LeaderHold
---@field install fun(self: core.LeaderHold, event: bs.Event, cpu: integer)  opens that CPU's counter anew
---@field sessions fun(self: core.LeaderHold): integer
---@field close fun(self: core.LeaderHold)

---@class core.Leader: core.LeaderIds
---@field hold core.LeaderHold
---@field slots integer  for the CPUs below this number
---@field maker "bpfscript"|"perf"

---@class core.FollowerOptions
---@field targets integer
---@field spare_targets integer  the last so many have no key, and go to new cgroups
---@field columns integer  the highest CPU plus one; or 1 to keep no CPUs apart
---@field can_read_times boolean
---@field unified_cgroups? boolean
---@field inherit? boolean
---@field awaits_exec? boolean

---@class core.FollowerKey
---@field id integer  of a cgroup, thread or process
---@field process? boolean
---@field target integer  from 1

---Events are numbered from 1. `read` sums the columns into one cell for each target.
---@class core.Follower
---@field count fun(self: core.Follower, counting: boolean)
---@field flush fun(self: core.Follower)
---@field read fun(self: core.Follower, event: integer, columns: integer[], cells: bs.Cell[])
---@field new_cgroups fun(self: core.Follower): { id: integer, target: integer, above: integer? }[]  since the last call
---@field unwatch fun(self: core.Follower, id: integer)
---@field recycle fun(self: core.Follower, target: integer, parent: integer)  0 is no parent
---@field is_counting fun(self: core.Follower, event: integer, cpu: integer): boolean
---@field losses fun(self: core.Follower): tasks: number, slices: number
---@field close fun(self: core.Follower)

---@class core.shared
---@field MAX_EVENTS integer  of one follower
---@field can_read_times fun(): boolean
---@field raise_descriptor_limit fun()
---@field lead fun(slots: integer, can_read_times: boolean): core.Leader  without counters yet
---@field adopt fun(ids: core.LeaderIds): core.Leader?  nil if it is gone
local shared

---@param scope "cpus"|"tasks"|"cgroups"
---@param options core.FollowerOptions
---@param events bs.Event[]
---@param holds core.LeaderHold[]  one for each event
---@param keys core.FollowerKey[]
---@param cpus integer[]  those that are flushed
---@return core.Follower
function shared.follow(scope, options, events, holds, keys, cpus) end

return shared
