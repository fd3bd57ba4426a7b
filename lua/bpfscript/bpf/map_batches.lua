-- Reads all entries of a map as bytes, a batch at a time. No key comes twice, however the map changes meanwhile.

local core = require "bpfscript.core.maps"
local errors = require "bpfscript.util.errors"
local text = require "bpfscript.util.text"

local map_batches = {}

local BATCH_BYTES = 2 ^ 18
local ROOM_WITHOUT_LIMIT, PASSES, SPARE_STEPS = 2 ^ 20, 16, 2 ^ 16

---Calls a function of the binding with the map's descriptor, and then the other arguments.
---@alias bs.MapCall fun(action: function, ...): any

---@class bs.MapReading
---@field name string
---@field max_entries integer
---@field key_size integer
---@field entry_size integer  of one key's values, over all CPUs
---@field call bs.MapCall

---Takes the whole map at once, since deletions by the caller's loop would send the kernel back to the first key.
---@param map bs.MapReading
---@param room integer
---@return core.MapBatch
local function read_key_by_key(map, room)
  local keys, values, seen, cursor = {}, {}, {}, nil
  local most_steps = PASSES * (map.max_entries > 0 and map.max_entries or ROOM_WITHOUT_LIMIT) + SPARE_STEPS
  for _ = 0, most_steps, room do
    local batch = map.call(core.read_each, room, cursor)
    for index = 1, batch.count do
      local key = batch.keys:sub((index - 1) * map.key_size + 1, index * map.key_size)
      if not seen[key] then
        seen[key], keys[#keys + 1] = true, key
        values[#keys] = batch.values:sub((index - 1) * map.entry_size + 1, index * map.entry_size)
      end
    end
    cursor = batch.cursor
    if not cursor then
      return { count = #keys, keys = table.concat(keys), values = table.concat(values) }
    end
  end
  return errors.raise("limit", ("map %s changes faster than it can be read"):format(text.printable(map.name)))
end

---@param map bs.MapReading
---@return fun(): core.MapBatch?  the first batch has been read already; any may be empty
function map_batches.of(map)
  local fitting = math.floor(BATCH_BYTES / math.max(1, map.key_size + map.entry_size))
  local room = math.max(1, math.min(fitting, map.max_entries + 1))
  local first = errors.catch("unsupported", map.call, core.read_batch, room) or read_key_by_key(map, room)
  local batch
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

return map_batches
