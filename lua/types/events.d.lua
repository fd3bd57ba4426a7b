---@meta bpfscript.core.events

---`place_bits` sets `bits` of a config to those of a decimal or hexadecimal value, the lowest first. It gives
---nothing if the value is not a number or does not fit.
---@class core.events
---@field place_bits fun(config: string, value: string, bits: integer[]): string?
---@field vendor_encode fun(name: string): bs.Event  with only its type and configs
---@field vendor_names fun(): string  one a line
---@field open_tracefs fun(): owner: core.Descriptor, fd: integer
local events

return events
