-- Writes a recording: a gzipped pprof file, as docs/recording-format.md describes it.

local check = require "bpfscript.util.check"
local core_text = require "bpfscript.core.text"
local gzip = require "bpfscript.core.gzip"
local lists = require "bpfscript.util.lists"
local messages = require "bpfscript.core.messages"
local model = require "bpfscript.profile.model"
local new_table = require "table.new"

local pprof_writer = {}

local LABELS = { "comm", "pid", "tid", "cgroup", "state", "host" }

---@param list table[]
---@param convert fun(key: any): table
---@return table<any, integer> ids  looking a key up for the first time adds its entry to the list
local function numbered(list, convert)
  return model.memo(function(key)
    local entry = convert(key)
    entry.id = #list + 1
    list[entry.id] = entry
    return entry.id
  end)
end

---@param strings string[]
---@return fun(text: string?): integer?
local function string_table(strings)
  local indexes = model.memo(function(text)
    -- Most protobuf libraries refuse a whole file for one string that is not UTF-8.
    strings[#strings + 1] = core_text.to_utf8(text)
    return #strings - 1
  end)
  assert(indexes[""] == 0)
  return function(text)
    return text and indexes[text]
  end
end

---@param profile bs.Profile
---@return bs.Mapping?  of a program rather than a library
local function main_mapping(profile)
  for index = 1, math.min(#profile.sample_list, 100) do
    for _, frame in ipairs(profile.sample_list[index].stack) do
      local path = frame.mapping and frame.mapping.path or ""
      if path:find "^/" and not path:find "%.so[.%d]*$" then
        return frame.mapping
      end
    end
  end
end

---@param file table  the Profile message
---@param index fun(text: string?): integer?
---@param main bs.Mapping?  pprof takes the first mapping for the program's
---@return table<bs.Frame, integer>
local function location_ids(file, index, main)
  local mappings = numbered(file.mappings, function(mapping)
    return {
      start = mapping.start,
      limit = mapping.limit,
      offset = mapping.offset,
      path = index(mapping.path),
      build_id = index(mapping.build_id),
      -- Or pprof looks for the binary, and replaces our names.
      has_functions = true,
    }
  end)
  assert(not main or mappings[main] == 1)
  local functions = numbered(file.functions, function(key)
    local name, source_file = key:match "(%d+) (%d*)"
    return { name = tonumber(name), file = tonumber(source_file) }
  end)
  return numbered(file.locations, function(frame)
    local function_id = functions[index(frame.name) .. " " .. (index(frame.file) or "")]
    return {
      mapping = frame.mapping and mappings[frame.mapping],
      address = frame.address,
      lines = { { function_id = function_id, line = frame.line } },
      kind = index(frame.kind),
      source = index(frame.source),
      program = index(frame.program),
      program_id = frame.program_id,
    }
  end)
end

---@param codec core.Codec
---@param index fun(text: string?): integer?
---@param locations table<bs.Frame, integer>
---@return fun(sample: bs.Sample|bs.Wait|bs.Waker): string
local function sample_encoder(codec, index, locations)
  local labels = model.memo(function(key)
    return model.memo(function(value)
      local label = { key = index(key) }
      if type(value) == "string" then
        label.text = index(value)
      else
        label.number = value
      end
      return codec:encode("Label", label)
    end)
  end)

  local function encode(sample)
    local stack = model.frames(sample)
    local total, count = sample.total, sample.count or 1
    local message = {
      locations = new_table(#stack, 0),
      labels = {},
      values = total and { model.whole(count), model.whole(total) },
      estimated = sample.estimated,
      longest = sample.longest,
      time = sample.time,
      unfinished = sample.unfinished,
      rooted = sample.root and true,
    }
    for depth = 1, #stack do
      message.locations[depth] = locations[stack[#stack + 1 - depth]]
    end
    for _, key in ipairs(LABELS) do
      if sample[key] then
        message.labels[#message.labels + 1] = labels[key][sample[key]]
      end
    end
    if total and (message.values[1] ~= count or message.values[2] ~= total) then
      message.exact_count, message.exact_total = count, total
    end
    if sample.waker then
      message.waker = encode(sample.waker)
      if sample.waker.comm then
        message.labels[#message.labels + 1] = labels.waker[sample.waker.comm]
      end
    end
    return codec:encode("Sample", message)
  end
  return encode
end

---@param profile bs.Profile
---@return string[]
local function comments(profile)
  local lines = { "bpfscript format: " .. model.VERSION }
  for _, name in ipairs { "host", "method", "event" } do
    if profile[name] then
      lines[#lines + 1] = ("%s: %s"):format(name, profile[name])
    end
  end
  for _, cause in ipairs(lists.sorted_keys(profile.lost)) do
    lines[#lines + 1] = ("lost: %.17g %s"):format(profile.lost[cause], cause)
  end
  for _, note in ipairs(profile.notes) do
    lines[#lines + 1] = "note: " .. note
  end
  for _, warning in ipairs(profile.warnings) do
    lines[#lines + 1] = "warning: " .. warning
  end
  lines[#lines + 1] = "gap: " .. (profile.gap and "yes" or "no")
  return lines
end

---@param profile bs.Profile
---@return string name
---@return string unit
local function total_type(profile)
  local first = profile.sample_list[1]
  if profile.unit ~= model.NANOSECONDS then
    return profile.event or profile.unit, profile.unit
  elseif first and not first.state and profile.event then
    -- Time from another tool's file has no states, and need not be wall time.
    return profile.event, profile.unit
  end
  return "wall", profile.unit
end

---What one sample of running code stands for. Sampling by frequency changes that as it goes, so it is the mean.
---@param profile bs.Profile
---@return integer?
local function sampling_period(profile)
  local total, count = 0, 0
  for sample in profile:samples() do
    if sample.state == "running" and sample.count > 0 then
      total, count = total + sample.total, count + sample.count
    end
  end
  return count > 0 and model.whole(total / count) or nil
end

---@param profile bs.Profile
---@param options table
---@return string
function pprof_writer.render(profile, options)
  check.options(options, {}, "the format pprof")
  local file = { strings = {}, mappings = {}, locations = {}, functions = {} }
  local codec = messages.codec()
  local index = string_table(file.strings)
  local name, unit = total_type(profile)
  -- pprof tells the two values apart by their names.
  local counted = name == "samples" and "entries" or "samples"
  file.sample_types =
    { { name = index(counted), unit = index "count" }, { name = index(name), unit = index(unit) } }
  file.default_type = index(name)
  -- pprof merges only files with equal period types, so the type is written where there is no period too.
  file.period_type, file.period = { file.sample_types[2] }, sampling_period(profile)
  file.comments = lists.map(comments(profile), index)
  if profile.window then
    file.start_ns = profile.window.start and model.whole(profile.window.start * 1e9)
    file.length_ns = model.whole(profile.window.length)
  end

  local encode = sample_encoder(codec, index, location_ids(file, index, main_mapping(profile)))
  file.samples, file.waits = lists.map(profile.sample_list, encode), lists.map(profile.wait_list, encode)
  local bytes = codec:encode("Profile", file)
  codec:close()
  return (assert(gzip.pack(bytes)))
end

return pprof_writer
