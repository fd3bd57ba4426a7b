-- What goes into a file. It is encoded while it is written, since a recording can be larger than our memory.

local bs = require "bpfscript"
local buffer = require "string.buffer"

local content = {}

-- Waiting for the disk would be a noticeable part of a recording that is shorter, in nanoseconds.
local SHORTEST_SYNCED = 5e9

---@class bs.Content
---@field write fun(put: bs.PutBytes)  may be called again, for another try
---@field needs_sync? boolean  the file counts as written only once it is on the disk
---@field size? integer  in bytes, if it is in memory

local function do_nothing() end

---@param put bs.PutBytes
---@return bs.Output  as much of one as saving and appending need
function content.sink(put)
  local function write(_, bytes)
    put(bytes)
  end
  return { write = write, close = do_nothing, discard = do_nothing } --[[@as any]]
end

---@param profile bs.Profile
---@param format string
---@param has_partial? boolean  which is deleted once this is written
---@return bs.Content
function content.of(profile, format, has_partial)
  return {
    write = function(put)
      profile:save(content.sink(put), { format = format })
    end,
    needs_sync = has_partial or (profile.window and profile.window.length or 0) >= SHORTEST_SYNCED,
  }
end

---@param original bs.Content
---@param most_bytes integer
---@return bs.Content?  the same, encoded once and for all; nil if that is too large
function content.in_memory(original, most_bytes)
  local encoded = buffer.new()
  local _, failure = bs.errors.try(original.write, function(bytes)
    if #encoded + #bytes > most_bytes then
      bs.errors.raise("limit", "it is too large to hold")
    end
    encoded:put(bytes)
  end)
  local bytes = not failure and encoded:get()
  encoded:free()
  if not bytes then
    return nil
  end
  return {
    write = function(put)
      put(bytes)
    end,
    needs_sync = original.needs_sync,
    size = #bytes,
  }
end

return content
