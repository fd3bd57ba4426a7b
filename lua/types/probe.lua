---@meta bpfscript.core.probe

---Meter 0 is the clock, and meter N the Nth perf event. Zeros are left out of the tables.
---@class core.ProbeNews
---@field cpu integer
---@field verdict? integer
---@field measured number
---@field lost number
---@field sums table<integer, number>  by meter
---@field histograms table<integer, table<integer, number>>  by meter, then bucket

---@class core.Probe
---@field attach fun(self: core.Probe, program: integer, type_id: integer)
---@field detach fun(self: core.Probe)
---@field take fun(self: core.Probe): news: core.ProbeNews[], missed_runs: number  since the last take
---@field close fun(self: core.Probe)

---@class core.Prober
---@field open_event fun(self: core.Prober, meter: integer, cpu: integer, event: bs.Event, leader: integer?)
---@field event_times fun(self: core.Prober, meter: integer, cpu: integer): enabled: number?, running: number?
---@field close_events fun(self: core.Prober)
---@field set_overhead fun(self: core.Prober, meter: integer, overhead: integer)
---@field probe fun(self: core.Prober): core.Probe
---@field close fun(self: core.Prober)

---@class core.ProberOptions
---@field cpu_count integer
---@field event_count integer
---@field timed? boolean
---@field by_verdict? boolean
---@field with_histograms? boolean

---@class core.probe
---@field max_events integer
---@field buckets_per_octave integer
---@field open fun(options: core.ProberOptions): core.Prober
---@field try_event fun(event: bs.Event, cpu: integer)  raises why it cannot be counted
local probe

return probe
