-- Reads all entries of a map as bytes, a batch at a time. No key comes twice, however the map changes meanwhile.

local core = require "bpfscript.core.maps"
local errors = require "bpfscript.util.errors"
local text = require "bpfscript.util.text"

local map_batches = {}

local BATCH_BYTES, KEYS_A_STEP = 2 ^ 18, 1024
local ROOM_WITHOUT_LIMIT, PASSES, SPARE_STEPS = 2 ^ 20, 16, 2 ^ 16

---Calls a function of the binding with the map's descriptor, and then the other arguments.
---@alias bs.MapCall fun(action: function, ...): any

---@class bs.MapReading
---@field name string
---@field max_entries integer
---@field key_size integer
---@field entry_size integer  of one key's values, over all CPUs
---@field call bs.MapCall

---@param map bs.MapReading
---@return integer  the entries of a batch
local function room_for(map)
  local fitting = math.floor(BATCH_BYTES / math.max(1, map.key_size + map.entry_size))
  return math.max(1, math.min(fitting, map.max_entries + 1))
end

---Goes from key to key, and passes over those that come again.
---@param map bs.MapReading
---@param read function  core.read_each or core.read_keys
---@param room integer
---@param visit fun(key: string, batch: core.MapBatch, index: integer)
---@return fun(): boolean  takes a batch of steps, and says whether that was the last
local function walk_keys(map, read, room, visit)
  local seen, cursor = {}, nil
  local steps_left = PASSES * (map.max_entries > 0 and map.max_entries or ROOM_WITHOUT_LIMIT) + SPARE_STEPS
  return function()
    if steps_left < 0 then
      errors.raise("limit", ("map %s changes faster than it can be read"):format(text.printable(map.name)))
    end
    steps_left = steps_left - room
    local batch = map.call(read, room, cursor)
    for index = 1, batch.count do
      local key = batch.keys:sub((index - 1) * map.key_size + 1, index * map.key_size)
      if not seen[key] then
        seen[key] = true
        visit(key, batch, index)
      end
    end
    cursor = batch.cursor
    return not cursor
  end
end

---Takes the whole map at once, since deletions by the caller's loop would send the kernel back to the first key.
---@param map bs.MapReading
---@return core.MapBatch
local function read_key_by_key(map)
  local keys, values = {}, {}
  local step = walk_keys(map, core.read_each, room_for(map), function(key, batch, index)
    keys[#keys + 1] = key
    values[#keys] = batch.values:sub((index - 1) * map.entry_size + 1, index * map.entry_size)
  end)
  repeat
  until step()
  return { count = #keys, keys = table.concat(keys), values = table.concat(values) }
end

---@param map bs.MapReading
---@return core.MapBatch?  nil if the kernel has no batches for it
local function first_batch(map)
  return (errors.catch("unsupported", map.call, core.read_batch, room_for(map)))
end

---@param map bs.MapReading
---@param first core.MapBatch
---@return fun(): core.MapBatch?
local function batches_from(map, first)
  local room, batch = room_for(map), nil
  return function()
    if not batch then
      batch = first
    elseif batch.cursor then
      -- The entries of one bucket come only together.
      room = batch.count == 0 and room * 2 or room
      batch = map.call(core.read_batch, room, batch.cursor)
    else
      return nil
    end
    return batch
  end
end

---@param map bs.MapReading
---@return fun(): core.MapBatch?  the first batch has been read already; any may be empty
function map_batches.of(map)
  return batches_from(map, first_batch(map) or read_key_by_key(map))
end

---Without batches it looks up no value, since that takes an entry out of a map of stack traces for a moment.
---@param map bs.MapReading
---@return fun(): integer?  counts one more batch, and gives the number of entries after the last
function map_batches.counter(map)
  local count, first = 0, first_batch(map)
  if not first then
    local next_keys = walk_keys(map, core.read_keys, KEYS_A_STEP, function()
      count = count + 1
    end)
    return function()
      return next_keys() and count or nil
    end
  end
  local next_batch = batches_from(map, first)
  return function()
    local batch = assert(next_batch())
    count = count + batch.count
    return not batch.cursor and count or nil
  end
end

return map_batches
