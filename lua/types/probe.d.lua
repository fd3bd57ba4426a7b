---@meta bpfscript.core.probe

---@class core.Payer
---@field context? string  such as "[softirq]", unless a thread pays
---@field id integer  of the process or the cgroup, if the split is by that
---@field comm string  of the thread, or of the process in a split by pid

---Meter 0 is the clock, and meter N the Nth perf event. Zeros are left out of the tables.
---@class core.ProbeNews
---@field cpu integer
---@field verdict? integer
---@field payer? core.Payer  with a split, unless there was no room for the payer
---@field measured number
---@field lost number
---@field sums table<integer, number>  by meter
---@field reread number  those of the measured runs whose counters were read twice
---@field rereads table<integer, number>  by meter: what the second readings added
---@field off table<integer, number>  by meter: those runs for which it was off the PMU, and added nothing
---@field histograms table<integer, table<integer, number>>  by meter, then bucket

---@class core.Probe
---@field attach fun(self: core.Probe, program: integer, type_id: integer)
---@field detach fun(self: core.Probe)
---@field timed_runs fun(self: core.Probe): number  all since it was attached for which run statistics were on
---@field unlink fun(self: core.Probe)  it sees no more runs, and `take` still gives all that it saw
---@field take fun(self: core.Probe): news: core.ProbeNews[], missed_runs: number, runs_with_statistics: number
---@field runs fun(self: core.Probe): number  all that it has seen, whoever paid
---@field reread fun(self: core.Probe)  from now on, reads the counters twice
---@field set_overheads fun(self: core.Probe, meter: integer, once: integer, twice: integer)  for histograms
---@field close fun(self: core.Probe)

---@class core.EventTable
---@field add fun(self: core.EventTable, meter: integer, cpu: integer, event: bs.Event, leader: integer?)
---@field times fun(self: core.EventTable, meter: integer, cpu: integer): enabled: number?, running: number?
---@field clear fun(self: core.EventTable)
---@field close fun(self: core.EventTable)

---@class core.Prober
---@field event_table fun(self: core.Prober): core.EventTable
---@field references fun(self: core.Prober): table<integer, integer>  the kernel's count, by program
---@field probe fun(self: core.Prober, by_payer: boolean?): core.Probe  only with that do targets and split apply
---@field close fun(self: core.Prober)

---@class core.ProberOptions
---@field cpu_count integer
---@field event_count integer
---@field multiplexable integer  a bit for each meter whose event can be off the PMU
---@field timed? boolean
---@field by_verdict? boolean
---@field with_histograms? boolean
---@field split? integer  one of `splits`

---@class core.probe
---@field max_events integer
---@field buckets_per_octave integer
---@field splits table<"comm"|"pid"|"cgroup", integer>
---@field open fun(options: core.ProberOptions, targets: core.RecorderOptions?): core.Prober
---@field try_event fun(event: bs.Event, cpu: integer)  raises why it cannot be counted
local probe

return probe
