---@meta bpfscript.core.sample_table

---The sums of the samples that have one set of labels. Its stacks are empty.
---@class core.LabelSums: bs.Sample
---@field id integer  of the labels, in their table
---@field is_rooted? boolean  the samples have a `root`

---@class core.TableChanges
---@field host? string  for the samples that have none
---@field drops_roots? boolean
---@field labels? core.LabelSums[]  what `by_labels` gave, with changes that the samples are to have
---@field is_before? boolean  the samples are the earlier side of a difference

---Samples, known by ids from 1 up. Those of a table that is not finished may be equal. A `cache` is a table
---that starts empty and serves one sample table in one direction, so that each frame is converted once.
---@class core.SampleTable
---@field add fun(self: core.SampleTable, sample: bs.Sample, cache: table): integer
---@field append fun(self: core.SampleTable, sample: bs.Sample, cache: table): integer  even if it has an equal one
---@field add_frame fun(self: core.SampleTable, frame: bs.Frame): integer
---@field frame fun(self: core.SampleTable, id: integer): bs.Frame  a new copy
---@field add_all fun(self: core.SampleTable, other: core.SampleTable, changes: core.TableChanges)
---@field finish fun(self: core.SampleTable): core.SampleTable  itself; nothing can be added afterwards
---@field summed fun(self: core.SampleTable): core.SampleTable  a finished table with its samples
---@field size fun(self: core.SampleTable): integer
---@field sample fun(self: core.SampleTable, id: integer, cache: table): bs.Sample  a new one
---@field shared_sample fun(self: core.SampleTable, id: integer, cache: table): bs.Sample  the same each time
---@field is_on_disk fun(self: core.SampleTable): boolean
---@field total fun(self: core.SampleTable): number, number, boolean  with the count, and if any is estimated
---@field by_labels fun(self: core.SampleTable): core.LabelSums[]  in the order of their first samples
---@field close fun(self: core.SampleTable)

---@class core.sample_table
---@field new fun(): core.SampleTable
---@field guess_kind fun(name: string, address: string, path: string?): "kernel"|"user"|"bpf"
local sample_table

return sample_table
