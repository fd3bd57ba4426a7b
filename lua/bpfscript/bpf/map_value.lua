-- The Map value: reads and writes a map by its types, whether it is an object's or a running program's.

local btf_values = require "bpfscript.bpf.btf_values"
local check = require "bpfscript.util.check"
local core = require "bpfscript.core.maps"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local text = require "bpfscript.util.text"

local map_value = {}

local HOLDS_MAPS = lists.set { "array_of_maps", "hash_of_maps" }
local ONLY_KEY = "\0\0\0\0"

---Gives a descriptor, and its handle if it has to be closed.
---@alias bs.Opener fun(): integer, { close: function }?

---Where a map comes from.
---@class bs.MapSource
---@field open bs.Opener
---@field type_of bs.TypeOf
---@field find_program fun(given: any): bs.Opener  for a value of a program array
---@field find_map fun(given: any): bs.Map  for a value of a map of maps
---@field is_own? boolean  nobody else has loaded programs that use it

---@class bs.Map
---@field id integer
---@field name string
---@field type string
---@field max_entries integer
---@field key_size integer
---@field value_size integer
---@field btf boolean
---@field writable boolean
---@field package about core.Map
---@field package source bs.MapSource
---@field package codecs { key?: bs.Codec, value?: bs.Codec }
local Map = {}
Map.__index = Map

function Map:__tostring()
  return text.printable(
    ("map %s (id %d, %s, at most %d entries)"):format(self.name, self.id, self.type, self.max_entries)
  )
end

---@param open bs.Opener
---@param action function  gets the descriptor, and then the other arguments
---@return any
local function using(open, action, ...)
  local fd, handle = open()
  if not handle then
    return action(fd, ...)
  end
  local result = errors.closing_on_failure(handle, action, fd, ...)
  handle:close()
  return result
end

---@param self bs.Map
---@param part "key"|"value"
---@return core.DataType
local function shape_of(self, part)
  local id = self.about[part .. "_type"]
  return id > 0 and self.source.type_of(id) or btf_values.untyped(self[part .. "_size"])
end

---@param self bs.Map
---@param part "key"|"value"
---@return bs.Codec
local function codec_of(self, part)
  self.codecs[part] = self.codecs[part]
    or btf_values.codec(shape_of(self, part), self.source.type_of, self.name .. " " .. part)
  return self.codecs[part]
end

---@param self bs.Map
---@param key any
---@return string
local function key_bytes(self, key)
  return self.key_size == 0 and key == nil and "" or codec_of(self, "key").encode(key)
end

---@param self bs.Map
---@return integer  the bytes that each CPU's value takes
local function stride(self)
  return self.about.cpus > 0 and math.ceil(self.value_size / 8) * 8 or self.value_size
end

---@param self bs.Map
---@return bs.Decoder  of one key's value, or its values on all CPUs
local function value_decoder(self)
  local decode, cpus, step = codec_of(self, "value").decode, self.about.cpus, stride(self)
  return cpus == 0 and decode
    or function(bytes, offset)
      local by_cpu = {}
      for cpu = 1, cpus do
        by_cpu[cpu] = decode(bytes, offset + (cpu - 1) * step)
      end
      return by_cpu
    end
end

---@param self bs.Map
---@param key any
---@return bs.Codec?  nil unless the map holds global variables and the key is a name
---@return integer offset
local function variable_of(self, key)
  local shape = type(key) == "string" and key ~= ONLY_KEY and shape_of(self, "value")
  if not (shape and shape.is_section) then
    return nil, 0
  end
  local names = {}
  for _, member in ipairs(shape.members) do
    if member.name == key then
      local type_of = self.source.type_of
      return btf_values.codec(type_of(member.type --[[@as integer]]), type_of, key), member.bit_offset / 8
    end
    names[#names + 1] = member.name
  end
  local hint = text.suggest(key, names) or "it has " .. lists.some_of(names, 20)
  error(errors.new("not_found", text.printable(("%s has no variable named %s"):format(self.name, key)), hint))
end

---@param self bs.Map
local function check_writable(self)
  check.self(self, Map, "map")
  if not self.writable then
    errors.misuse("map %s is read-only: ask for it with { writable = true }", self.name)
  end
end

---Programs may be changing the other variables, so those are not written back as they were read.
---@param self bs.Map
---@param offset integer
---@param bytes string
local function set_variable(self, offset, bytes)
  local open = self.source.open
  if using(open, core.set_part, offset, bytes) then
    return
  elseif not self.source.is_own then
    local hint = "map:set(0, variables) writes them all, and undoes what programs change meanwhile"
    errors.raise("unsupported", ("the variables of %s cannot be written one by one"):format(self.name), hint)
  end
  local old = using(open, core.get, ONLY_KEY)
  using(open, core.set, ONLY_KEY, old:sub(1, offset) .. bytes .. old:sub(offset + #bytes + 1))
end

---@param self bs.Map
---@param place string
---@param value any
local function store(self, place, value)
  local bytes = codec_of(self, "value").encode(value)
  if self.about.cpus > 0 then
    bytes = (bytes .. ("\0"):rep(stride(self) - #bytes)):rep(self.about.cpus)
  end
  using(self.source.open, core.set, place, bytes)
end

---@param key any
---@param value any  in a per-CPU map, every CPU gets it
function Map:set(key, value)
  check_writable(self)
  local variable, offset = variable_of(self, key)
  if variable then
    return set_variable(self, offset, variable.encode(value))
  end
  local place = key_bytes(self, key)
  local open_value
  if self.type == "prog_array" then
    open_value = self.source.find_program(value)
  elseif HOLDS_MAPS[self.type] then
    open_value = (getmetatable(value) == Map and value or self.source.find_map(value)).source.open
  else
    return store(self, place, value)
  end
  using(open_value, function(fd)
    store(self, place, fd)
  end)
end

---@param key any
---@return any  nil if it is absent; of a per-CPU map, a list
function Map:get(key)
  check.self(self, Map, "map")
  if self.type == "bloom_filter" then
    errors.raise("unsupported", ("map %s is a Bloom filter, which has no values to read"):format(self.name))
  end
  local variable, offset = variable_of(self, key)
  local bytes = using(self.source.open, core.get, variable and ONLY_KEY or key_bytes(self, key))
  return bytes and (variable and variable.decode or value_decoder(self))(bytes, offset)
end

---@param key any
---@return boolean  whether it was there
function Map:delete(key)
  check_writable(self)
  return using(self.source.open, core.delete, key_bytes(self, key))
end

---@return fun(): key: any, value: any
function Map:entries()
  check.self(self, Map, "map")
  if self.key_size == 0 then
    local is_queue = self.type == "queue" or self.type == "stack"
    local message = ("map %s is a %s, which cannot be listed"):format(self.name, self.type)
    errors.raise(
      "unsupported",
      message,
      is_queue and "map:get() shows its next value, and leaves it there" or nil
    )
  end
  local decode_key, decode_value = codec_of(self, "key").decode, value_decoder(self)
  local reading = map_value.reading(self)
  local key_size, entry_size = reading.key_size, reading.entry_size
  local next_batch = require("bpfscript.bpf.map_batches").of(reading)
  local batch, index = next_batch(), 0
  return function()
    while batch and index == batch.count do
      batch, index = next_batch(), 0
    end
    if batch then
      index = index + 1
      return decode_key(batch.keys, (index - 1) * key_size),
        decode_value(batch.values, (index - 1) * entry_size)
    end
  end
end

---@return bs.Program[]  those that use it now
function Map:programs()
  check.self(self, Map, "map")
  local users = require("bpfscript.bpf.running_maps").users()
  return require("bpfscript.bpf.programs").complete(users[self.id] or {})
end

---@return bs.MapUsage
function Map:usage()
  check.self(self, Map, "map")
  return require("bpfscript.bpf.map_usage").now({ self })[1]
    or errors.raise("not_found", ("no BPF map has the id %d"):format(self.id))
end

---@param map bs.Map
---@return bs.MapReading
function map_value.reading(map)
  return {
    name = map.name,
    max_entries = map.max_entries,
    key_size = map.key_size,
    entry_size = stride(map) * math.max(1, map.about.cpus),
    call = function(action, ...)
      return using(map.source.open, action, ...)
    end,
  }
end

---@param map bs.Map
---@return core.Map
function map_value.description(map)
  return map.about
end

---@param value any
---@return boolean
function map_value.is(value)
  return getmetatable(value) == Map
end

---@param about core.Map
---@param source bs.MapSource
---@param writable boolean
---@return bs.Map
function map_value.new(about, source, writable)
  return setmetatable({
    id = about.id,
    name = about.name,
    type = about.type,
    max_entries = about.max_entries,
    key_size = about.key_size,
    value_size = about.value_size,
    btf = about.value_type > 0,
    writable = writable,
    about = about,
    source = source,
    codecs = {},
  }, Map)
end

return map_value
