-- Turns the locations of a pprof file into frames.

local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"

local pprof_frames = {}

local KINDS = lists.set(model.KINDS)
local NOTHING = {}

---@param format string
function pprof_frames.damaged(format, ...)
  errors.raise("bad_data", ("is damaged (%s)"):format(format:format(...)))
end

---@param file table  the Profile message
---@return fun(index: integer?): string?  nil for the empty string
function pprof_frames.string_reader(file)
  return function(index)
    local text = file.strings[(index or 0) + 1]
    if not text then
      pprof_frames.damaged("it lacks string %.0f", index)
    end
    return text ~= "" and text or nil
  end
end

---@param value integer|string|nil
---@return string?
local function hex(value)
  return type(value) == "number" and ("0x%x"):format(value) or value --[[@as string?]]
end

---@param entries table[]
---@param noun string
---@param convert fun(entry: table): any
---@return table  raises for an id that it lacks
local function by_id(entries, noun, convert)
  local found = {}
  for _, entry in ipairs(entries) do
    if not entry.id or found[entry.id] then
      pprof_frames.damaged("a %s has no id of its own", noun)
    end
    found[entry.id] = convert(entry)
  end
  return setmetatable(found, {
    __index = function(_, id)
      pprof_frames.damaged("it lacks %s %s", noun, tostring(id))
    end,
  })
end

---@param address string?
---@param mapping bs.Mapping?
---@return string
local function unknown_name(address, mapping)
  local binary = mapping and mapping.path:match "^.*/(.+)$"
  if not (address and mapping and binary) then
    return address or "[unknown]"
  end
  local offset = tonumber(address) - tonumber(mapping.start or 0) + tonumber(mapping.offset or 0)
  return offset >= 0 and #address < 16 and ("%s+0x%x"):format(binary, offset) or address
end

---@param file table  the Profile message
---@return table<integer|string, bs.Frame[]>  for each location its frames, the innermost first
function pprof_frames.of_locations(file)
  local text = pprof_frames.string_reader(file)
  local mappings = by_id(file.mappings, "mapping", function(entry)
    return {
      path = text(entry.path) or "",
      build_id = text(entry.build_id),
      start = hex(entry.start),
      limit = hex(entry.limit),
      offset = hex(entry.offset),
    }
  end)
  local functions = by_id(file.functions, "function", function(entry)
    return { name = text(entry.name) or text(entry.system_name), file = text(entry.file) }
  end)

  ---@param entry table  a location
  ---@param line table
  ---@return bs.Frame
  local function frame_of(entry, line)
    local address, kind = hex(entry.address), text(entry.kind)
    local mapping = (entry.mapping or 0) ~= 0 and mappings[entry.mapping] or nil
    local origin = (line.function_id or 0) ~= 0 and functions[line.function_id] or NOTHING
    local frame = { name = origin.name, kind = kind }
    if not frame.name then
      -- Only our recordings have kinds, and there an empty name is meant.
      frame.name = kind and "" or unknown_name(address, mapping)
    end
    -- Even a nil takes a slot, and there can be a million frames.
    if address or mapping then
      frame.address, frame.mapping = address, mapping
    end
    if origin.file or line.line then
      frame.file, frame.line = origin.file, line.line
    end
    if entry.source or entry.program or entry.program_id then
      frame.source = text(entry.source)
      frame.program, frame.program_id = text(entry.program), entry.program_id
    end
    frame.kind = KINDS[kind] and kind or model.guess_kind(frame.name, address, mapping)
    return frame
  end

  return by_id(file.locations, "location", function(entry)
    local inlined = { frame_of(entry, entry.lines[1] or NOTHING) }
    for index = 2, #entry.lines do
      inlined[index] = frame_of(entry, entry.lines[index])
    end
    return inlined
  end)
end

return pprof_frames
