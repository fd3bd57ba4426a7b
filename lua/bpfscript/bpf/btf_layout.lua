-- Resolves a BTF type into a layout: a tree without ids, in which every part lies inside its parent.

local errors = require "bpfscript.util.errors"

local btf_layout = {}

---@alias bs.TypeOf fun(id: integer): core.DataType

---@class bs.LayoutMember
---@field name string
---@field layout bs.Layout
---@field bit_offset integer
---@field bits integer  0 unless it is a bit field

---@class bs.Layout
---@field kind "integer"|"float"|"text"|"bytes"|"array"|"struct"  a union is a struct whose members overlap
---@field size integer
---@field weight integer  about how many words one value takes in Lua
---@field is_signed? boolean
---@field is_big_endian? boolean
---@field enumerators? table<string, string>
---@field element? bs.Layout  of an array, and of a text or bytes that are one
---@field count? integer
---@field members? bs.LayoutMember[]

local DEEPEST, MOST_MEMBERS, HEAVIEST = 32, 20000, 2 ^ 26
local SIZES = { integer = { true, true, nil, true, [8] = true }, float = { [4] = true, [8] = true } }
local BYTE = { kind = "integer", size = 1, weight = 1 }

---@param shape core.DataType
---@param kind bs.ErrorKind
---@param complaint string
local function refuse(shape, kind, complaint)
  local name = (shape.name or "") ~= "" and "the type " .. shape.name or "a type"
  errors.raise(kind, require("bpfscript.util.text").printable(("%s %s"):format(name, complaint)))
end

---@alias bs.LayoutOf fun(type: integer|core.DataType): bs.Layout

---@param shape core.DataType
---@param layout_of bs.LayoutOf
---@return bs.Layout
local function of_array(shape, layout_of)
  local element = layout_of(shape.element)
  if element.size * shape.count > shape.size then
    refuse(shape, "bad_data", "is smaller than its elements")
  end
  local is_bytes = element.size <= 1
  return {
    kind = is_bytes and "bytes" or "array",
    size = shape.size,
    weight = 1 + (is_bytes and shape.size / 8 or shape.count * element.weight),
    element = element,
    count = shape.count,
  }
end

---The members of anonymous structs and unions count as their parent's, as in C.
---@param shape core.DataType
---@param layout_of bs.LayoutOf
---@return bs.Layout
local function of_struct(shape, layout_of)
  local members, weight = {}, 1
  local function add(name, layout, bit_offset, bits)
    members[#members + 1] = { name = name, layout = layout, bit_offset = bit_offset, bits = bits }
    weight = weight + layout.weight
    if #members > MOST_MEMBERS then
      refuse(shape, "limit", ("has more than %d members"):format(MOST_MEMBERS))
    end
  end
  for _, member in ipairs(shape.members or {}) do
    local layout, start, bits = layout_of(member.type), member.bit_offset, member.bits or 0
    local is_aligned = bits > 0 and bits <= 64 or bits == 0 and start % 8 == 0
    if not is_aligned or start < 0 or start + (bits > 0 and bits or layout.size * 8) > shape.size * 8 then
      refuse(shape, "bad_data", ("has no room for its member '%s'"):format(member.name))
    elseif member.name ~= "" then
      add(member.name, layout, start, bits)
    elseif bits == 0 then
      for _, inner in ipairs(layout.members or {}) do
        add(inner.name, inner.layout, start + inner.bit_offset, inner.bits)
      end
    end
  end
  return { kind = "struct", size = shape.size, weight = weight, members = members }
end

---@param shape core.DataType
---@param layout_of bs.LayoutOf
---@return bs.Layout
local function of_shape(shape, layout_of)
  local kind, size = shape.kind, shape.size
  if kind == "array" then
    return of_array(shape, layout_of)
  elseif kind == "struct" or kind == "union" then
    return of_struct(shape, layout_of)
  elseif kind == "text" then
    return { kind = "text", size = size, weight = 1 + size / 8, element = BYTE, count = size }
  elseif not (SIZES[kind] and SIZES[kind][size]) then
    return { kind = "bytes", size = size, weight = 1 + size / 8 }
  end
  return {
    kind = kind,
    size = size,
    weight = 1,
    is_signed = shape.is_signed,
    is_big_endian = shape.is_big_endian,
    enumerators = shape.enumerators,
  }
end

---@param whole core.DataType
---@param type_of? bs.TypeOf  needed if it names other types by their ids
---@return bs.Layout
function btf_layout.of(whole, type_of)
  local known, depth = {}, 0
  local function layout_of(type_or_id)
    if not known[type_or_id] then
      local shape = type(type_or_id) == "table" and type_or_id or assert(type_of)(type_or_id)
      depth = depth + 1
      if depth > DEEPEST then
        refuse(whole, "bad_data", "is nested too deeply")
      end
      known[type_or_id] = of_shape(shape, layout_of)
      depth = depth - 1
    end
    return known[type_or_id]
  end
  local layout = layout_of(whole)
  if math.max(layout.weight, layout.size / 8) > HEAVIEST then
    refuse(whole, "limit", "is too large to be held as a Lua value")
  end
  return layout
end

return btf_layout
