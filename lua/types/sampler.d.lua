---@meta bpfscript.core.sampler

---@class core.SamplerPlace
---@field tid integer  -1 for any
---@field cpu integer
---@field inherit? boolean
---@field only_threads? boolean  inherit
---@field pid? integer  of the thread, with `only_threads`
---@field cgroup? string  its folder

---@class core.SamplerHealth
---@field samples number  that were read, whether kept or not
---@field lost number  that did not fit in a ring
---@field throttles number  times that the kernel paused sampling on a busy CPU
---@field paused number  nanoseconds for which it did so on idle ones
---@field timed number  nanoseconds for which timers sampled whole CPUs
---@field mappings number  records of mappings that did not fit in a ring
---@field full boolean  the table of stacks has run out of memory
---@field hidden boolean  the kernel hides its symbols

---@class core.Sampler
---@field add fun(self: core.Sampler, event: bs.Event, place: core.SamplerPlace)
---@field follow fun(self: core.Sampler, pid: integer)  follows its mappings; -1 for every process
---@field learn fun(self: core.Sampler, program_id: integer)  reads its source lines while it is loaded
---@field enable fun(self: core.Sampler, enabled: boolean, held: integer?)  a held child counts from its exec
---@field descriptors fun(self: core.Sampler): samples: integer, loads: integer, mappings: integer?
---@field drain fun(self: core.Sampler)
---@field rows fun(self: core.Sampler, interval: boolean): bs.Sample[]  all, or those since the last interval
---@field renew fun(self: core.Sampler)  forgets every row
---@field health fun(self: core.Sampler): core.SamplerHealth
---@field close fun(self: core.Sampler)

---@class core.SamplerOptions: bs.SamplingRate
---@field memory integer
---@field threads boolean  without, it keeps only the samples that fall in BPF programs
---@field symfs? string
---@field cgroup_mount? string

---@class core.sampler
---@field open fun(options: core.SamplerOptions): core.Sampler
local sampler

return sampler
