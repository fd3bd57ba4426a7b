-- Decodes the records that an object's programs send, which may be shorter or longer than their type.

local btf_layout = require "bpfscript.bpf.btf_layout"
local btf_values = require "bpfscript.bpf.btf_values"
local errors = require "bpfscript.util.errors"

local record_decoder = {}

local REMEDY =
  "the compiler describes only the types that a map, a global or a function has; add: const %s *unused;"

---@param file bs.ObjectFile
---@param name string
---@return core.DataType
local function find_type(file, name)
  local kind, tag = name:match "^%s*(%l+)%s+([%w_]+)%s*$"
  local handle = file:handle()
  local id = kind and handle:find_type(kind, tag)
    or handle:find_type("typedef", name)
    or handle:find_type("struct", name)
  if not id then
    errors.raise("not_found", ("the BTF of %s has no type %s"):format(file.path, name), REMEDY:format(name))
  end
  return file.type_of(assert(id))
end

---The decoder takes what a record lacks for zeros, which a script could not tell from those that were sent.
---@param value any
---@param layout bs.Layout
---@param bits integer  that the record has, from the value's start
---@return any
local function without_unsent(value, layout, bits)
  if layout.kind == "text" or bits >= layout.size * 8 then
    return value
  elseif layout.kind == "bytes" then
    return value:sub(1, bits / 8)
  elseif layout.kind == "array" then
    for index = #value, math.floor(bits / 8 / layout.element.size) + 1, -1 do
      value[index] = nil
    end
    return value
  elseif layout.kind ~= "struct" then
    return nil
  end
  for _, member in ipairs(layout.members) do
    local left = bits - member.bit_offset
    if left < member.bits then
      value[member.name] = nil
    elseif member.bits == 0 then
      value[member.name] = without_unsent(value[member.name], member.layout, left)
    end
  end
  return value
end

---@param file bs.ObjectFile
---@param name string  such as "struct event", or that of a typedef
---@return bs.EventDecoder
function record_decoder.new(file, name)
  local shape = find_type(file, name)
  local decode, layout = btf_values.decoder(shape, file.type_of), btf_layout.of(shape, file.type_of)
  local whole = shape.size
  return function(bytes, offset, size)
    if size >= whole then
      return decode(bytes, offset, size)
    end
    return without_unsent(decode(bytes, offset, size), layout, size * 8)
      or errors.raise("bad_data", ("a record of %d bytes is too short for %s"):format(size, name))
  end
end

return record_decoder
