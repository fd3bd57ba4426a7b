---@meta bpfscript.core.stack_reader

---@class core.StackReaderOptions
---@field ring integer  the descriptor of a trace's map
---@field python_programs integer  the same
---@field summing? integer  `sums_counts` or `sums_values`; without, the records are read one by one
---@field has_kernel_stacks boolean
---@field memory integer  the most bytes for stacks
---@field symfs? string

---So far.
---@class core.StackReaderCounts
---@field summed number  as of the last `take_sums`, as is the next
---@field unweighed number  records whose value was unknown, or below zero
---@field overflows number  stacks that found no room
---@field mappings number  records of mappings that the kernel dropped
---@field unanswered number
---@field failures number
---@field unwind_notes string  a sentence on each line
---@field failure string  the latest
---@field is_kernel_hidden boolean

---Unless it sums, it reads as a core.EventBuffer does, and a record has the id of its stack.
---@class core.StackReader: core.EventBuffer
---@field follow fun(self: core.StackReader, pid: integer)  -1 for all
---@field enable fun(self: core.StackReader, enabled: boolean)
---@field generation fun(self: core.StackReader): number  changes at a `read` that gives the ids new meanings
---@field stack fun(self: core.StackReader, id: integer, cache: table): bs.Frame[]  a cache serves one generation
---@field take_sums fun(self: core.StackReader): core.SampleTable  of the records since the last call
---@field counts fun(self: core.StackReader): core.StackReaderCounts

---@class core.stack_reader
---@field open fun(options: core.StackReaderOptions): core.StackReader
---@field sums_counts integer
---@field sums_values integer
local stack_reader

return stack_reader
