---@meta bpfscript.core.recorder

---Times are in nanoseconds, and moments are on the kernel's monotonic clock.
---@class core.RecorderOptions
---@field memory? integer
---@field disk? integer
---@field disk_folder? string
---@field last? integer
---@field threads? boolean  without, it keeps only the samples that fall in BPF programs
---@field symfs? string
---@field cgroup_mount? string
---@field frequency? integer  without this or a period, it takes no on-CPU samples
---@field period? integer
---@field is_estimate? boolean  totals are scaled up from some of the events
---@field waits? boolean  it records off-CPU time, by the fields below
---@field pids? integer[]
---@field tids? integer[]
---@field cgroups? integer[]  by id
---@field cpus? integer[]  none for all
---@field inherit? boolean
---@field unified? boolean  cgroups are v2's
---@field states? integer  a bit for each state that keeps its stacks
---@field min_wait? integer
---@field threshold? integer
---@field causes? boolean
---@field wakers? boolean

---@class core.SamplerPlace
---@field tid integer  -1 for any
---@field cpu integer
---@field inherit? boolean
---@field only_threads? boolean  inherit
---@field pid? integer  of the thread, with `only_threads`
---@field cgroup? string  its folder

---@class core.RecorderCounts
---@field length number  the nanoseconds for which it ran
---@field failures number  rounds of work that failed
---@field overflows number  stacks that found no room in the table
---@field evicted number  segments that `last` wanted, and that found no room
---@field mappings number  records of mappings that did not fit in a ring
---@field unanswered number  stacks for which a process, a file or a server had not answered
---@field samples number  on-CPU samples that were read, whether kept or not
---@field nameless number  those of them that were kept without a thread's id
---@field exits number  of threads that had the event; with an event on whole CPUs, of any thread
---@field skipped number  others that were passed over, since the recorder was behind
---@field lost_samples number  others that did not fit in a ring
---@field throttles number  times that the kernel paused sampling on a busy CPU
---@field paused number  nanoseconds for which it did so on idle ones
---@field timed number  nanoseconds for which timers sampled whole CPUs
---@field ring number  stacks of wakers and ends of waits that found the ring full
---@field stacks number  long waits that ended before their user stack was read
---@field unreadable number  waits whose user stack could not be read without waiting for their process
---@field threads number  ended threads whose time is known only as a sum
---@field untracked number  threads for which the kernel had no memory
---@field unread number  threads whose seqlock was still held when a snapshot gave up
---@field switches number  that the kernel did not report
---@field labels number  changes of name or cgroup that came too fast or found no room
---@field waits number  long waits that found their list full

---@class core.RecorderResult
---@field counts core.RecorderCounts
---@field began? number  a moment; nil if it has no time
---@field total number  of all samples
---@field lost number  the total of those under [lost]
---@field is_kernel_hidden boolean  the kernel hides its symbols
---@field failure string  the latest of `counts.failures`
---@field obstacle string  why there was no room, if `counts.overflows` or `counts.evicted` says so
---@field tables core.SampleTable[]
---@field waits { key: integer, time: number, total: number, unfinished: boolean }[]
---@field wait_keys? core.SampleTable  the stacks and labels of the long waits, by their `key`

---@class core.Recorder
---@field choose fun(self: core.Recorder, targets: core.RecorderOptions, held_pid: integer)  filters the samples of CPUs
---@field sample fun(self: core.Recorder, event: bs.Event, place: core.SamplerPlace)
---@field follow fun(self: core.Recorder, pid: integer)  follows its mappings; -1 for every process
---@field learn fun(self: core.Recorder, program_id: integer)  reads its source lines while it is loaded
---@field start fun(self: core.Recorder, held_pid: integer)  a held child counts from its exec; 0 for none
---@field stop fun(self: core.Recorder)
---@field read fun(self: core.Recorder, request: bs.ResultRequest): core.RecorderResult
---@field close fun(self: core.Recorder)

---@class core.recorder
---@field open fun(options: core.RecorderOptions): core.Recorder
---@field now fun(): number  the present moment
local recorder

return recorder
