---@meta bpfscript.core.messages

---@alias core.MessageName "Profile"|"Sample"|"Label"

---Tables have the field names of host/core/formats/recording.proto. A uint64 above 2^53 is a hexadecimal
---string. A decoded message has every list, and lacks the other fields that were absent.
---@class core.Codec
---@field encode fun(self: core.Codec, name: core.MessageName, message: table): string
---@field decode fun(self: core.Codec, name: core.MessageName, bytes: string, reused?: table): table
---@field close fun(self: core.Codec)

---@class core.messages
---@field codec fun(): core.Codec
local messages

return messages
