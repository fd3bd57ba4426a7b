-- A profile's extra records in a recording, where each is the name of its kind, a JSON object and maybe bytes.

local errors = require "bpfscript.util.errors"
local extras = require "bpfscript.profile.extras"
local json = require "bpfscript.util.json"
local lists = require "bpfscript.util.lists"
local nested_profiles = require "bpfscript.formats.nested_profiles"

local extra_records = {}

---@param value any
---@return any  a copy whose fractions keep all their digits in JSON
local function exact(value)
  if type(value) == "number" and value % 1 ~= 0 then
    return json.literal(("%.17g"):format(value))
  elseif type(value) ~= "table" then
    return value
  end
  local copy = {}
  for key, item in pairs(value) do
    copy[key] = exact(item)
  end
  return copy
end

---@param encoder core.PprofEncoder
---@param all bs.Extras?
---@param put bs.PutBytes
function extra_records.write(encoder, all, put)
  for _, name in ipairs(lists.sorted_keys(all or {})) do
    for _, record in ipairs(assert(all)[name]) do
      local fields = lists.copy(record)
      fields.bytes, fields.profile = nil, nil
      local function write(bytes)
        assert(#(bytes or "") <= extras.MOST_BYTES, "a record has too many bytes")
        encoder:record(name, json.encode(exact(fields)), bytes)
        local packed = encoder:take()
        if packed ~= "" then
          put(packed)
        end
      end
      if record.profile and not record.bytes then
        nested_profiles.encode(record.profile(), write)
      else
        write(extras.bytes(record))
      end
    end
  end
end

---@param kind string
---@param field string
local function damaged(kind, field)
  errors.raise("bad_data", ("is damaged (a %s record has no valid %s)"):format(kind, field))
end

---@param value any
---@param shape bs.ExtraShape
---@param kind string
---@param field string
---@return any  a copy with only what the shape names
local function checked(value, shape, kind, field)
  if type(shape) == "string" then
    local wanted, mark = shape:match "^(%l+)(%??)$"
    local fits = type(value) == (wanted == "bytes" and "string" or wanted)
    if not (fits or (value == nil and mark == "?")) or (type(value) == "number" and value - value ~= 0) then
      damaged(kind, field)
    end
    return value
  elseif value == nil and shape.optional then
    return nil
  elseif type(value) ~= "table" then
    damaged(kind, field)
  end
  local copy = {}
  if shape[1] then
    for index, item in ipairs(value) do
      copy[index] = checked(item, shape[1], kind, field)
    end
    return copy
  end
  for name, inner in pairs(shape) do
    if name ~= "optional" then
      copy[name] = checked(value[name], inner, kind, name)
    end
  end
  return copy
end

---@param name string
---@param shape table
---@param text string
---@param bytes string?
---@return table
local function decode(name, shape, text, bytes)
  local fields = json.decode(text)
  if type(fields) ~= "table" then
    damaged(name, "JSON")
  end
  fields.bytes = bytes
  local record = checked(fields, shape, name, "JSON")
  record.host = checked(fields.host, "string?", name, "host")
  if record.span and (record.span % 1 ~= 0 or record.span < 1 or record.span >= 2 ^ 32) then
    damaged(name, "span")
  end
  return record
end

---Errors are worded to follow the file's name.
---@param decoder core.PprofDecoder  that has read its samples
---@return bs.Extras?
function extra_records.read(decoder)
  local all = {}
  for name, text, bytes in decoder.next_record, decoder do
    local kind = extras.kind(name)
    if kind then
      all[name] = all[name] or {}
      local record = decode(name, kind.shape, text, bytes)
      record.profile = kind.holds_profile and nested_profiles.decoder(record.bytes) or nil
      table.insert(all[name], record)
    end
  end
  return extras.joined { { extras = all } }
end

return extra_records
