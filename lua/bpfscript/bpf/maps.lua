-- Reads and writes the maps and global variables of an object.

local btf_values = require "bpfscript.bpf.btf_values"
local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"

local maps = {}

local HOLDS_MAPS = lists.set { "array_of_maps", "hash_of_maps" }
local ONLY_KEY = "\0\0\0\0"

---@class bs.Map
---@field name string
---@field type string
---@field max_entries integer
---@field package about core.ObjectMap
---@field package file bs.ObjectFile
---@field package key bs.Codec
---@field package value bs.Codec
local Map = {}
Map.__index = Map

function Map:__tostring()
  return ("map %s (%s, at most %d entries)"):format(self.name, self.type, self.max_entries)
end

---@param self bs.Map
---@param key any
---@return string
local function key_bytes(self, key)
  check.self(self, Map, "map")
  if self.about.key_size == 0 and key == nil then
    return ""
  end
  return self.key.encode(key)
end

---@param self bs.Map
---@return integer  the bytes that each CPU's value takes
local function stride(self)
  return math.ceil(self.about.value_size / 8) * 8
end

---@param key any
---@param value any  in a per-CPU map, every CPU gets it
function Map:set(key, value)
  local place = key_bytes(self, key)
  if self.type == "prog_array" then
    value = self.file:program(type(value) == "table" and value.name or value).fd
  elseif HOLDS_MAPS[self.type] then
    local inner = getmetatable(value) == Map and value or maps.find(self.file, value)
    -- This raises if the inner map's object is closed, when its descriptor may be another's.
    inner.file:handle()
    value = inner.about.fd
  end
  local bytes = self.value.encode(value)
  if self.about.cpus > 0 then
    bytes = (bytes .. ("\0"):rep(stride(self) - #bytes)):rep(self.about.cpus)
  end
  self.file:handle():set(self.about.index, place, bytes)
end

---@param self bs.Map
---@param place string
---@return any
local function value_at(self, place)
  local cpus = self.about.cpus
  local size = cpus > 0 and cpus * stride(self) or self.about.value_size
  local bytes = self.file:handle():get(self.about.index, place, size)
  if not bytes or cpus == 0 then
    return bytes and self.value.decode(bytes)
  end
  local by_cpu = {}
  for cpu = 1, cpus do
    by_cpu[cpu] = self.value.decode(bytes, (cpu - 1) * stride(self))
  end
  return by_cpu
end

---@param key any
---@return any  nil if it is absent; of a per-CPU map, a list
function Map:get(key)
  return value_at(self, key_bytes(self, key))
end

---@param key any
---@return boolean  whether it was there
function Map:delete(key)
  local place = key_bytes(self, key)
  return self.file:handle():delete(self.about.index, place)
end

---@return fun(): key: any, value: any
function Map:entries()
  check.self(self, Map, "map")
  local place = self.file:handle():next_key(self.about.index)
  return function()
    while place do
      -- One key ahead, since the kernel starts over after a key that was deleted.
      local current = place
      place = self.file:handle():next_key(self.about.index, current)
      local value = value_at(self, current)
      if value ~= nil then
        return self.key.decode(current), value
      end
    end
  end
end

---@param file bs.ObjectFile
---@param name string
---@return bs.Map
function maps.find(file, name)
  check.type(name, "string", "map")
  local function codec(id, size, part)
    return btf_values.codec(
      id > 0 and file.type_of(id) or btf_values.untyped(size),
      file.type_of,
      name .. part
    )
  end
  local names = {}
  for _, about in ipairs(file:handle():maps()) do
    if about.name == name then
      return setmetatable({
        name = name,
        type = about.type,
        max_entries = about.max_entries,
        about = about,
        file = file,
        key = codec(about.key_type, about.key_size, " key"),
        value = codec(about.value_type, about.value_size, " value"),
      }, Map)
    elseif not about.is_global then
      names[#names + 1] = about.name
    end
  end
  error(file:lacks("map", name, names))
end

---@param file bs.ObjectFile
---@param name string
---@return core.ObjectMap section
---@return core.DataType
---@return integer offset
local function find_variable(file, name)
  check.type(name, "string", "variable")
  local names = {}
  for _, about in ipairs(file:handle():maps()) do
    local has_variables = about.is_global and about.value_type > 0
    local members = has_variables and file.type_of(about.value_type).members
    for _, member in ipairs(members or {}) do
      if member.name == name then
        return about, file.type_of(member.type), member.bit_offset / 8
      elseif not member.name:find ".%." then
        names[#names + 1] = member.name
      end
    end
  end
  local failure = file:lacks("global variable", name, names)
  if not names[1] then
    failure.hint = "it has none, or was compiled without -g"
  end
  error(failure)
end

---@param file bs.ObjectFile
---@param name string
---@return any
function maps.get_variable(file, name)
  local section, shape, offset = find_variable(file, name)
  local bytes = assert(file:handle():get(section.index, ONLY_KEY, section.value_size))
  return btf_values.codec(shape, file.type_of, name).decode(bytes, offset)
end

---@param file bs.ObjectFile
---@param name string
---@param value any
function maps.set_variable(file, name, value)
  local section, shape, offset = find_variable(file, name)
  local handle = file:handle()
  local bytes = btf_values.codec(shape, file.type_of, name).encode(value)
  local old
  if file.is_loaded then
    old = assert(handle:get(section.index, ONLY_KEY, section.value_size))
  else
    old = handle:initial(section.index)
  end
  local new = old:sub(1, offset) .. bytes .. old:sub(offset + #bytes + 1)
  if not file.is_loaded then
    handle:set_initial(section.index, new)
  elseif section.name:find "%.rodata" then
    local hint = "set it before the load: with --set, or the globals option of bs.object"
    errors.raise("bad_data", ("%s is a constant of %s"):format(name, file.path), hint)
  else
    handle:set(section.index, ONLY_KEY, new)
  end
end

return maps
