-- The maps and global variables of an object.

local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local values = require "bpfscript.bpf.btf_values"

local maps = {}

local HOLDS_MAPS = lists.set { "array_of_maps", "hash_of_maps" }
local ONLY_KEY = "\0\0\0\0"

---@class bs.Map
---@field name string
---@field type string
---@field max_entries integer
---@field package about core.ObjectMap
---@field package file bs.ObjectFile
---@field package key core.DataType
---@field package value core.DataType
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
  if self.key.size == 0 and key == nil then
    return ""
  end
  return values.encode(self.file.type_of, self.key, key, self.name .. " key")
end

---@param self bs.Map
---@return integer  the bytes that each CPU's value takes
local function stride(self)
  return math.ceil(self.value.size / 8) * 8
end

---@param key any
---@param value any  in a per-CPU map, every CPU gets it
function Map:set(key, value)
  local place = key_bytes(self, key)
  if self.type == "prog_array" then
    value = self.file:program(type(value) == "table" and value.name or value).fd
  elseif HOLDS_MAPS[self.type] then
    local inner = getmetatable(value) == Map and value or maps.find(self.file, value)
    value = inner.file:handle() and inner.about.fd
  end
  local bytes = values.encode(self.file.type_of, self.value, value, self.name .. " value")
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
  local size = cpus > 0 and cpus * stride(self) or self.value.size
  local bytes = self.file:handle():get(self.about.index, place, size)
  if not bytes or cpus == 0 then
    return bytes and values.decode(self.file.type_of, self.value, bytes)
  end
  local by_cpu = {}
  for cpu = 1, cpus do
    by_cpu[cpu] = values.decode(self.file.type_of, self.value, bytes, (cpu - 1) * stride(self))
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
        return values.decode(self.file.type_of, self.key, current), value
      end
    end
  end
end

---@param file bs.ObjectFile
---@param name string
---@return bs.Map
function maps.find(file, name)
  local names = {}
  for _, about in ipairs(check.type(name, "string", "map") and file:handle():maps()) do
    if about.name == name then
      return setmetatable({
        name = name,
        type = about.type,
        max_entries = about.max_entries,
        about = about,
        file = file,
        key = about.key_type > 0 and file.type_of(about.key_type) or values.untyped(about.key_size),
        value = about.value_type > 0 and file.type_of(about.value_type) or values.untyped(about.value_size),
      }, Map)
    end
    names[#names + 1] = not about.is_global and about.name or nil
  end
  error(file:lacks("map", name, names))
end

---@param file bs.ObjectFile
---@param name string
---@return core.ObjectMap section
---@return core.DataType
---@return integer offset
local function find_variable(file, name)
  local names = {}
  for _, about in ipairs(check.type(name, "string", "variable") and file:handle():maps()) do
    for _, member in
      ipairs(about.is_global and about.value_type > 0 and file.type_of(about.value_type).members or {})
    do
      if member.name == name then
        return about, file.type_of(member.type), member.bit_offset / 8
      end
      names[#names + 1] = not member.name:find ".%." and member.name or nil
    end
  end
  local failure = file:lacks("global variable", name, names)
  failure.hint = names[1] and failure.hint or "it has none, or was compiled without -g"
  error(failure)
end

---@param file bs.ObjectFile
---@param name string
---@return any
function maps.get_variable(file, name)
  local section, shape, offset = find_variable(file, name)
  local bytes = assert(file:handle():get(section.index, ONLY_KEY, section.value_size))
  return values.decode(file.type_of, shape, bytes, offset)
end

---@param file bs.ObjectFile
---@param name string
---@param value any
function maps.set_variable(file, name, value)
  local section, shape, offset = find_variable(file, name)
  local handle, bytes = file:handle(), values.encode(file.type_of, shape, value, name)
  local old = file.is_loaded and assert(handle:get(section.index, ONLY_KEY, section.value_size))
    or handle:initial(section.index)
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
