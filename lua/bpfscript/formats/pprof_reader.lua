-- Reads pprof files: our recordings, and other tools'. Errors are worded to follow the file's name.

local errors = require "bpfscript.util.errors"
local frames = require "bpfscript.formats.pprof_frames"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local new_table = require "table.new"
local profile = require "bpfscript.profile"

local reader = {}

-- The fields that labels fill. Other tools have their own names for a thread.
local TEXT_LABELS = {
  comm = "comm",
  thread = "comm",
  thread_name = "comm",
  ["thread name"] = "comm",
  cgroup = "cgroup",
  state = "state",
  host = "host",
}
local NUMBER_LABELS = { pid = "pid", tid = "tid", thread_id = "tid", ["thread id"] = "tid" }

---@param value number?
---@return number?
local function finite(value)
  if value and value - value ~= 0 then
    frames.damaged "a figure is no number"
  end
  return value
end

---@param file table
---@return bs.ProfileAbout
local function read_about(file)
  local text, about = frames.string_reader(file), { lost = {}, notes = {} }
  local comments = lists.map(file.comments, text)
  local version = (comments[1] or ""):match "^bpfscript format: (%d+)$"
  about.version = tonumber(version)
  if about.version and about.version > model.VERSION then
    local message = "is a recording of format %s, and this bpfscript reads up to format %d"
    errors.raise("unsupported", message:format(version:sub(1, 20), model.VERSION), "use a newer bpfscript")
  end
  for _, comment in ipairs(version and comments or {}) do
    local key, value = comment:match "^(%l+): (.*)$"
    if key == "host" or key == "method" or key == "event" then
      about[key] = value
    elseif key == "note" then
      about.notes[#about.notes + 1] = value
    elseif key == "lost" then
      local count, cause = value:match "^(%S+) (.*)$"
      about.lost[cause or ""] = finite(tonumber(count)) or frames.damaged "a loss has no count"
    end
  end
  if (file.length_ns or 0) > 0 or (version and file.length_ns == 0) then
    about.window =
      { start = (file.start_ns or 0) > 0 and file.start_ns / 1e9 or nil, length = file.length_ns }
  end
  return about
end

---Which of a sample's values are its total and its count.
---@class bs.PprofColumns
---@field total integer
---@field count? integer
---@field scale number
---@field name string
---@field unit string

---@param file table
---@param wanted string?
---@return bs.PprofColumns
local function choose_columns(file, wanted)
  local text, types = frames.string_reader(file), file.sample_types
  local names = lists.map(types, function(entry)
    return text(entry.name) or ""
  end)
  local chosen
  for index, name in ipairs(names) do
    chosen = name == (wanted or text(file.default_type)) and index or chosen
  end
  if wanted and not chosen then
    errors.raise("not_found", ("has no values named '%s', only %s"):format(wanted, table.concat(names, ", ")))
  end
  chosen = chosen or #types
  local unit = text(types[chosen].unit) or "count"
  -- By custom a count comes just before the amount that it belongs to.
  local has_count = chosen > 1 and text(types[chosen - 1].unit) == "count"
  return {
    total = chosen,
    count = has_count and chosen - 1 or (unit == "count" and chosen or nil),
    scale = model.NANOSECONDS_IN_NAMED[unit] or 1,
    name = names[chosen],
    unit = model.NANOSECONDS_IN_NAMED[unit] and model.NANOSECONDS or unit,
  }
end

---@param codec core.Codec
---@param file table
---@return table<string, { field: string?, value: any }>  by a label's bytes
local function label_reader(codec, file)
  local text = frames.string_reader(file)
  return model.memo(function(bytes)
    local label = codec:decode("Label", bytes)
    local key, value = text(label.key), text(label.text)
    if NUMBER_LABELS[key] then
      local id = value and tonumber(value:match "^%d+$") or not value and (label.number or 0)
      return id and math.abs(id) < 2 ^ 32 and { field = NUMBER_LABELS[key], value = id } or {}
    end
    local is_known = (value or label.text) and (key ~= "state" or model.ACTIVITY[value])
    return is_known and { field = TEXT_LABELS[key], value = value or "" } or {}
  end)
end

---@param codec core.Codec
---@param file table
---@param spend fun(frames: integer)
---@return fun(message: table, thread: table): table  gives `thread` its stack and labels
local function thread_reader(codec, file, spend)
  local locations, labels = frames.of_locations(file), label_reader(codec, file)
  return function(message, thread)
    local ids, depth = message.locations, 0
    for index = 1, #ids do
      depth = depth + #locations[ids[index]]
    end
    spend(depth)
    local stack = new_table(depth, 0)
    for index = 1, #ids do
      local inlined = locations[ids[index]]
      -- Nearly every location is one frame, and a loop that runs once compiles badly.
      stack[depth], depth = inlined[1], depth - 1
      if inlined[2] then
        for outer = 2, #inlined do
          stack[depth], depth = inlined[outer], depth - 1
        end
      end
    end
    thread.stack = stack
    for _, bytes in ipairs(message.labels) do
      local label = labels[bytes]
      if label.field then
        thread[label.field] = label.value
      end
    end
    return thread
  end
end

---@param codec core.Codec
---@param file table
---@param columns bs.PprofColumns
---@param spend fun(frames: integer)
---@return fun(bytes: string, is_wait: boolean): bs.Sample|bs.Wait
local function sample_reader(codec, file, columns, spend)
  local read_thread, width = thread_reader(codec, file, spend), #file.sample_types
  local message = {}
  return function(bytes, is_wait)
    codec:decode("Sample", bytes, message)
    local values, sample = message.values, read_thread(message, new_table(0, 8))
    if #values ~= width then
      frames.damaged("a sample has %d values for %d types", #values, width)
    end
    sample.total = columns.total == width and finite(message.exact_total)
      or values[columns.total] * columns.scale
    if is_wait then
      sample.time = finite(message.time) or frames.damaged "a long wait has no time"
      sample.unfinished = message.unfinished or nil
    else
      sample.count = finite(message.exact_count) or values[columns.count] or 0
    end
    -- Even a nil takes a slot, and a ninth slot doubles the table.
    if message.longest then
      sample.longest = finite(message.longest)
    end
    if message.estimated then
      sample.estimated = true
    end
    if message.rooted then
      sample.root = table.remove(sample.stack, 1)
    end
    if message.waker then
      sample.waker = read_thread(codec:decode("Sample", message.waker), {})
    end
    return sample
  end
end

---@param codec core.Codec
---@param bytes string
---@return table? file  the Profile message, if the bytes are one
function reader.parse(codec, bytes)
  local file, failure = errors.try(codec.decode, codec, "Profile", bytes)
  if errors.is(failure, "limit") then
    error(failure)
  end
  return file and file.strings[1] == "" and file or nil
end

---@param codec core.Codec
---@param file table  from `parse`; it is used up
---@param options bs.LoadOptions
---@param spend fun(frames: integer)  is told of each stack before it is made
---@return bs.Profile
function reader.read(codec, file, options, spend)
  local about = read_about(file)
  if not file.sample_types[1] then
    frames.damaged "it has no sample types"
  end
  local columns = choose_columns(file, options.values)
  about.unit = columns.unit
  if not about.version then
    about.method, about.event = "pprof", columns.name
  elseif columns.total ~= #file.sample_types then
    about.event = columns.name
  end
  local read = sample_reader(codec, file, columns, spend)
  file.locations, file.functions = nil, nil
  for index, bytes in ipairs(file.samples) do
    file.samples[index] = read(bytes, false)
  end
  local waits = lists.map(columns.unit == model.NANOSECONDS and file.waits or {}, function(bytes)
    return read(bytes, true)
  end)
  return profile.new(about, file.samples, waits)
end

return reader
