---@meta bpfscript.core.hooks

---@alias core.InstructionKind "emulated"|"stepped"|"nop"|"long_nop"|"nop5"|"nop10"

---host/core/points/hook_places.h explains the fields.
---@class core.LinkPlaces
---@field kind string
---@field name string
---@field offsets integer[]
---@field is_multi? boolean
---@field pid? integer

---@class core.TrialPlace
---@field name? string  of a file, a function or a raw tracepoint
---@field offset? integer
---@field id? integer  a probe's PMU, or a tracepoint's id

---@alias core.TrialLink "perf_event"|"multi"|"raw_tracepoint"|"trampoline"

---@class core.HookTrial
---@field attach fun(self: core.HookTrial, hook: string, link: core.TrialLink, place: core.TrialPlace)
---@field time fun(self: core.HookTrial, work: string, count: integer): number  nanoseconds
---@field statistics fun(self: core.HookTrial): number  the nanoseconds that run statistics have given its programs
---@field close fun(self: core.HookTrial)

---@class core.hooks
---@field link_places fun(link: integer): core.LinkPlaces?  nil if the kernel does not tell
---@field instruction_kinds fun(root: string?, path: string, offsets: integer[]): core.InstructionKind[]
---@field own_instruction fun(kind: core.InstructionKind): string, integer  a file, and an offset in it
---@field open_trial fun(): core.HookTrial
local hooks

return hooks
