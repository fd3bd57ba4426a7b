-- Converts Lua values to and from the bytes of keys, values, variables and events, by their BTF types.

local btf_decoder = require "bpfscript.bpf.btf_decoder"
local btf_layout = require "bpfscript.bpf.btf_layout"

local btf_values = {}

---@param size integer
---@return core.DataType  for what has no BTF: an integer if one has that size, and otherwise bytes
function btf_values.untyped(size)
  return { kind = "integer", size = size }
end

---For events, in which whatever follows the NUL of a text is left over from earlier ones.
---
---A type can also be written out, with other types in the place of their ids:
---`{ kind = "struct", size = 16,
---   members = { { name = "comm", bit_offset = 0, type = { kind = "text", size = 16 } } } }`.
---@param shape core.DataType
---@param type_of? bs.TypeOf  needed if it names other types by their ids
---@return bs.Decoder
function btf_values.decoder(shape, type_of)
  return btf_decoder.new(btf_layout.of(shape, type_of))
end

---@class bs.Codec
---@field decode bs.Decoder
---@field encode fun(value: any): string

---For maps and variables, where what was read has to give the same bytes when it is written.
---@param shape core.DataType
---@param type_of? bs.TypeOf
---@param name string  for messages
---@return bs.Codec
function btf_values.codec(shape, type_of, name)
  local layout, encode = btf_layout.of(shape, type_of), require("bpfscript.bpf.btf_encoder").encode
  return {
    decode = btf_decoder.new(layout, true),
    encode = function(value)
      return encode(layout, value, name)
    end,
  }
end

return btf_values
