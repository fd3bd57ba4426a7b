-- Reads pprof files: our recordings, and other tools'. Errors are worded to follow the file's name.

local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local new_table = require "table.new"
local pprof_frames = require "bpfscript.formats.pprof_frames"
local profile = require "bpfscript.profile"

local pprof_reader = {}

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
---@param if_missing? string  the damage to report, where the value is required
---@return number?
local function finite(value, if_missing)
  if not value and if_missing then
    pprof_frames.damaged(if_missing)
  elseif value and value - value ~= 0 then
    pprof_frames.damaged "a figure is no number"
  end
  return value
end

-- A recording without a "gap" comment has its warnings only among its notes. These phrases mark them, and say
-- whether the totals lack an unknown amount.
local WARNING_PHRASES = {
  ["the kernel paused sampling"] = true,
  ["left idle CPUs unsampled"] = true,
  ["came online after"] = true,
  ["that time is missing"] = true,
  ["no sample can be placed"] = true,
  ["got far fewer samples"] = true,
  ["[lost]"] = false,
  ["were lost"] = false,
  ["perf lost"] = false,
  ["found no room"] = false,
  ["found the ring full"] = false,
  ["could not be kept singly"] = false,
  ["went unseen"] = false,
}

---@param about bs.ProfileAbout|table
local function find_warnings(about)
  about.warnings = lists.filter(about.notes, function(note)
    local is_warning = false
    for phrase, is_gap in pairs(WARNING_PHRASES) do
      if note:find(phrase, 1, true) then
        is_warning = true
        about.gap = about.gap or is_gap
      end
    end
    return is_warning
  end)
end

---@param file table
---@return bs.ProfileAbout
local function read_about(file)
  local text, about = pprof_frames.string_reader(file), { lost = {}, notes = {}, warnings = {} }
  local comments = lists.map(file.comments, text)
  local version = (comments[1] or ""):match "^bpfscript format: (%d+)$"
  about.version = tonumber(version)
  if about.version and about.version > model.VERSION then
    local message = "is a recording of format %s, and this bpfscript reads up to format %d"
    errors.raise("unsupported", message:format(version:sub(1, 20), model.VERSION), "use a newer bpfscript")
  end
  if not version then
    -- Only our own comments have a known form.
    comments = {}
  end
  for _, comment in ipairs(comments) do
    local key, value = comment:match "^(%l+): (.*)$"
    if key == "host" or key == "method" or key == "event" then
      about[key] = value
    elseif key == "note" then
      about.notes[#about.notes + 1] = value
    elseif key == "warning" then
      about.warnings[#about.warnings + 1] = value
    elseif key == "gap" then
      about.gap = value == "yes"
    elseif key == "lost" then
      local count, cause = value:match "^(%S+) (.*)$"
      about.lost[cause or ""] = finite(tonumber(count), "a loss has no count")
    end
  end
  if about.gap == nil then
    find_warnings(about)
  end
  about.gap = about.gap or nil
  if (file.length_ns or 0) > 0 or (version and file.length_ns == 0) then
    about.window = { length = file.length_ns }
    if (file.start_ns or 0) > 0 then
      about.window.start = file.start_ns / 1e9
    end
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
  local text, types = pprof_frames.string_reader(file), file.sample_types
  local names = lists.map(types, function(entry)
    return text(entry.name) or ""
  end)
  local chosen
  for index, name in ipairs(names) do
    if name == (wanted or text(file.default_type)) then
      chosen = index
    end
  end
  if wanted and not chosen then
    errors.raise("not_found", ("has no values named '%s', only %s"):format(wanted, table.concat(names, ", ")))
  end
  chosen = chosen or #types
  local unit = text(types[chosen].unit) or "count"
  local count
  -- By custom a count comes just before the amount that it belongs to.
  if chosen > 1 and text(types[chosen - 1].unit) == "count" then
    count = chosen - 1
  elseif unit == "count" then
    count = chosen
  end
  return {
    total = chosen,
    count = count,
    scale = model.NANOSECONDS_IN_NAMED[unit] or 1,
    name = names[chosen],
    unit = model.NANOSECONDS_IN_NAMED[unit] and model.NANOSECONDS or unit,
  }
end

---@param codec core.Codec
---@param file table
---@return table<string, { field: string?, value: any }>  by a label's bytes
local function label_reader(codec, file)
  local text = pprof_frames.string_reader(file)
  return model.memo(function(bytes)
    local label = codec:decode("Label", bytes)
    local key, value = text(label.key), text(label.text)
    if NUMBER_LABELS[key] then
      local id
      if value then
        id = tonumber(value:match "^%d+$")
      else
        id = label.number or 0
      end
      if id and math.abs(id) < 2 ^ 32 then
        return { field = NUMBER_LABELS[key], value = id }
      end
    elseif label.text and (key ~= "state" or model.ACTIVITY[value]) then
      return { field = TEXT_LABELS[key], value = value or "" }
    end
    return {}
  end)
end

---@param codec core.Codec
---@param file table
---@param count_stack fun(frames: integer)
---@return fun(message: table, thread: table): table  gives `thread` its stack and labels
local function thread_reader(codec, file, count_stack)
  local locations, labels = pprof_frames.of_locations(file), label_reader(codec, file)
  return function(message, thread)
    local ids, depth = message.locations, 0
    for index = 1, #ids do
      depth = depth + #locations[ids[index]]
    end
    count_stack(depth)
    local stack = new_table(depth, 0)
    for index = 1, #ids do
      local inlined = locations[ids[index]]
      -- Nearly every location is one frame, and a loop that runs once compiles badly.
      stack[depth] = inlined[1]
      depth = depth - 1
      if inlined[2] then
        for outer = 2, #inlined do
          stack[depth] = inlined[outer]
          depth = depth - 1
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
---@param count_stack fun(frames: integer)
---@return fun(bytes: string, is_wait: boolean): bs.Sample|bs.Wait
local function sample_reader(codec, file, columns, count_stack)
  local read_thread, width = thread_reader(codec, file, count_stack), #file.sample_types
  local message = {}
  return function(bytes, is_wait)
    codec:decode("Sample", bytes, message)
    local values, sample = message.values, read_thread(message, new_table(0, 8))
    if #values ~= width then
      pprof_frames.damaged("a sample has %d values for %d types", #values, width)
    end
    local exact_total = columns.total == width and finite(message.exact_total)
    sample.total = exact_total or values[columns.total] * columns.scale
    if is_wait then
      sample.time = finite(message.time, "a long wait has no time")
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
function pprof_reader.parse(codec, bytes)
  local file, failure = errors.try(codec.decode, codec, "Profile", bytes)
  if errors.is(failure, "limit") then
    error(failure)
  end
  return file and file.strings[1] == "" and file or nil
end

---@param codec core.Codec
---@param file table  from `parse`; it is used up
---@param options bs.LoadOptions
---@param count_stack fun(frames: integer)  is told of each stack before it is made
---@return bs.Profile
function pprof_reader.read(codec, file, options, count_stack)
  local about = read_about(file)
  if not file.sample_types[1] then
    pprof_frames.damaged "it has no sample types"
  end
  local columns = choose_columns(file, options.values)
  about.unit = columns.unit
  if not about.version then
    about.method, about.event = "pprof", columns.name
  elseif columns.total ~= #file.sample_types then
    about.event = columns.name
  end
  local read = sample_reader(codec, file, columns, count_stack)
  file.locations, file.functions = nil, nil
  for index, bytes in ipairs(file.samples) do
    file.samples[index] = read(bytes, false)
  end
  local waits = {}
  if columns.unit == model.NANOSECONDS then
    for index, bytes in ipairs(file.waits) do
      waits[index] = read(bytes, true)
    end
  end
  return profile.new(about, file.samples, waits)
end

return pprof_reader
