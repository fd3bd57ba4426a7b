---@meta bpfscript.core.history

---Moments are nanoseconds on the kernel's monotonic clock.
---@class core.PathBounds
---@field from number
---@field to number
---@field pid? integer
---@field tid? integer
---@field span? integer  the number of the span that these are of

---The amounts are nanoseconds; host/core/timeline/path_profile.h describes them.
---@class core.Path
---@field samples core.SampleTable
---@field waits bs.Wait[]  whose `time` is a moment
---@field timeline string[]  of the path alone
---@field unrecorded number
---@field unseen number
---@field waker_unknown number
---@field waker_outside number

---Consecutive parts of one thread's time, in nanoseconds; host/core/timeline/slices.h says more.
---@class core.Slice
---@field from number  since the start of the bounds
---@field to number
---@field running number
---@field runnable number
---@field blocked number
---@field parts number
---@field thread { pid: integer, tid: integer, comm: string? }
---@field waker? { pid: integer, tid: integer, comm: string? }
---@field ending? "timer"|"interrupt"
---@field cause? string

---A timeline that is being read. Add all its bytes, finish it, and then use it.
---@class core.History
---@field add fun(self: core.History, bytes: string)
---@field finish fun(self: core.History, samples: core.SampleTable)  those of its profile
---@field bounds fun(self: core.History, within: core.PathBounds): core.PathBounds?  of a thread or process
---@field critical_path fun(self: core.History, bounds: core.PathBounds): core.Path
---@field threads fun(self: core.History, within: core.PathBounds): core.Slice[]  one for each thread
---@field slices fun(self: core.History, within: core.PathBounds, most: integer): core.Slice[]  of its `tid`
---@field trace_events fun(self: core.History, within: core.PathBounds): string  the next batch; "" at the end
---@field close fun(self: core.History)

---@class core.history
---@field new fun(): core.History
local history

return history
