---@meta bpfscript.core.offcpu

---Times are in nanoseconds, and moments are on the kernel's monotonic clock.
---@class core.OffCpuOptions
---@field pids integer[]
---@field tids integer[]
---@field cgroups integer[]  by id
---@field cpus integer[]  none for all
---@field followed integer[]  the processes whose mappings are read at once; -1 for all
---@field inherit boolean
---@field unified boolean  cgroups are v2's
---@field cgroup_mount? string
---@field states integer  a bit for each state that keeps its stacks
---@field min_wait integer
---@field threshold integer
---@field wakers? boolean
---@field memory integer
---@field frequency integer  0 for no on-CPU samples
---@field symfs? string

---Rows are samples or waits whose `state` is a position in model.STATES, from 0. A wait's `time` is a moment.
---@class core.OffCpu
---@field sample fun(self: core.OffCpu, event: bs.Event, cpu: integer)
---@field start fun(self: core.OffCpu, held_pid: integer): number  the moment at which the window opened
---@field stop fun(self: core.OffCpu)
---@field snapshot fun(self: core.OffCpu): number  the moment up to which `results` then reach
---@field reset fun(self: core.OffCpu)  forgets everything up to the snapshot
---@field now fun(self: core.OffCpu): number
---@field poll fun(self: core.OffCpu): number  how soon to call it again
---@field descriptors fun(self: core.OffCpu): integer[]
---@field results fun(self: core.OffCpu, last_interval?: number): rows: table[], samples: table[], waits: table[]
---@field losses fun(self: core.OffCpu): counts: table<string, number>, conditions: table<string, boolean>
---@field close fun(self: core.OffCpu)

---@class core.offcpu
---@field open fun(options: core.OffCpuOptions): core.OffCpu
local offcpu

return offcpu
