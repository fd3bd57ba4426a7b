---@meta bpfscript.core.point_probes

---A 64-bit word is given as its two halves. Kinds are numbers, as in bpf/points.h.
---@class core.PointStep
---@field op integer
---@field a? integer  an earlier step, as is `b`
---@field b? integer
---@field text? integer  where it puts its text, from 1
---@field at_end boolean
---@field can_retry boolean
---@field high? integer
---@field low? integer
---@field literal? string  its hash takes the place of the word

---@class core.PointArgument
---@field from? integer
---@field size? integer
---@field signed? boolean
---@field offset? integer
---@field index? integer
---@field scale? integer
---@field high? integer
---@field low? integer

---What `attach` needs.
---@class core.PointPlace
---@field hook integer
---@field title string  for messages
---@field name string  a uprobe's file, or a function of the kernel
---@field site? integer  its position in the plan
---@field offset? integer
---@field semaphore? integer
---@field id? integer  a probe's PMU, a tracepoint's id, or a function's id in the kernel's BTF

---@class core.PointSite: core.PointPlace
---@field point integer  from 1; the one after the last is that of the trials
---@field pairing integer
---@field class integer
---@field is_end? boolean
---@field is_whole? boolean
---@field repeats? boolean
---@field is_eager? boolean
---@field is_about_others? boolean
---@field renews_stack? boolean
---@field stack_offset? integer
---@field number? integer  of a system call
---@field arguments core.PointArgument[]

---@class core.PointPlan
---@field sites core.PointSite[]
---@field hooks integer[]  those that are needed beside the sites'
---@field steps core.PointStep[]
---@field where? integer
---@field value? integer
---@field keys integer[]
---@field point_count integer
---@field text_count integer
---@field event_count integer
---@field cpu_count integer
---@field cpus integer[]  none for all
---@field has_histograms? boolean
---@field measures_host? boolean
---@field ring_bytes? integer  makes it a trace; a power of two
---@field fields? integer[]  the steps that a trace sends
---@field has_stacks? boolean
---@field held integer
---@field records_spans? boolean  calls are the spans of a recorder, by the fields below; `value` is their label
---@field spans_nest? boolean
---@field slower? integer
---@field thread_map? integer
---@field ring_map? integer
---@field sum_map? integer
---@field pids integer[]
---@field tids integer[]
---@field cgroups integer[]
---@field inherit boolean
---@field unified boolean

---@class core.PointKey
---@field id string  eight bytes, and eight more for each key
---@field point integer
---@field unknown integer  a bit for each key, or `other`

---@class core.PointSums
---@field runs number
---@field unfinished number
---@field moved number  those that ended in another thread
---@field valued number  those whose value is known
---@field value number
---@field costs table<integer, number>  by meter, corrected
---@field overheads table<integer, number>  by meter: what was taken off

---@class core.PointCell: core.PointKey
---@field texts string[]
---@field sums core.PointSums

---@class core.PointBucket: core.PointKey
---@field meter integer
---@field bucket integer
---@field runs number

---@class core.PointLosses
---@field skipped number
---@field undecided number
---@field unbucketed number
---@field missed number
---@field untracked number

---@class core.PointProbes
---@field event_table fun(self: core.PointProbes): core.EventTable
---@field attach fun(self: core.PointProbes, places: core.PointPlace[], group: integer, pid: integer)  0 for all
---@field detach fun(self: core.PointProbes, some: { groups: integer[] }?)
---@field activate fun(self: core.PointProbes, active: boolean)
---@field drop_calls fun(self: core.PointProbes): integer  how many had begun
---@field flush fun(self: core.PointProbes)  sends a trace's calls that have begun
---@field ring fun(self: core.PointProbes): integer, integer  the descriptors of a trace's ring and python_programs
---@field sending fun(self: core.PointProbes): { sent: number, lost: number, cut_short: number }  so far
---@field next_fork fun(self: core.PointProbes): integer?
---@field run_trial fun(self: core.PointProbes, trial: integer, class: integer, weight: number): was_hit: boolean
---@field losses fun(self: core.PointProbes): core.PointLosses  so far
---@field take_cells fun(self: core.PointProbes): core.PointCell[]  what they have gained
---@field take_buckets fun(self: core.PointProbes): core.PointBucket[]  likewise
---@field close fun(self: core.PointProbes)

---@alias core.TrialFunction { trial: integer, path: string, first: integer, second: integer }

---@class core.point_probes
---@field open fun(plan: core.PointPlan): core.PointProbes
---@field trial_function fun(first: integer, second: integer): core.TrialFunction
---@field clock_offset fun(): number  nanoseconds from the time of a record to that of `bs.now`
---@field max_events integer
---@field max_fields integer
---@field max_syscall integer
---@field max_cells integer
---@field syscall_trial integer
---@field value_meter integer
---@field other integer
local point_probes

return point_probes
