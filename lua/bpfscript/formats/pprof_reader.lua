-- Reads pprof files: our recordings, and other tools'. Errors are worded to follow the file's name.

local errors = require "bpfscript.util.errors"
local extra_records = require "bpfscript.formats.extra_records"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local pprof_decoder = require "bpfscript.core.pprof_decoder"
local profile = require "bpfscript.profile"
local wait_parts = require "bpfscript.profile.wait_parts"

local pprof_reader = {}

local TORN = "the recording is incomplete: its last part was not written whole, and is left out"

---@param cause string
local function damaged(cause)
  errors.raise("bad_data", ("is damaged (%s)"):format(cause))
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

---@param file core.PprofHeader
---@return bs.ProfileAbout
local function read_about(file)
  local comments, about = file.comments, { lost = {}, notes = {}, warnings = {} }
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
      local number = tonumber(count)
      if not (number and math.abs(number) < math.huge) then
        damaged "a loss has no count"
      end
      about.lost[cause] = number
    end
  end
  if file.tear and not lists.set(comments)["appended: yes"] then
    error(file.tear)
  elseif file.tear then
    table.insert(about.notes, TORN)
    table.insert(about.warnings, TORN)
    about.gap = about.gap or false
  end
  if about.gap == nil then
    find_warnings(about)
  end
  about.gap = about.gap or nil
  if (file.length or 0) > 0 or (version and file.length == 0) then
    about.window = { length = file.length }
    if file.start > 0 then
      about.window.start = file.start / 1e9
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

---@param file core.PprofHeader
---@param wanted string?
---@return bs.PprofColumns
local function choose_columns(file, wanted)
  local types = file.types
  local names = lists.map(types, function(entry)
    return entry.name
  end)
  local chosen
  for index, name in ipairs(names) do
    if name == (wanted or file.default_type) and name ~= "" then
      chosen = index
    end
  end
  if wanted and not chosen then
    errors.raise("not_found", ("has no values named '%s', only %s"):format(wanted, table.concat(names, ", ")))
  end
  chosen = chosen or #types
  local unit = types[chosen].unit ~= "" and types[chosen].unit or "count"
  local count
  -- By custom a count comes just before the amount that it belongs to.
  if chosen > 1 and types[chosen - 1].unit == "count" then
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

---@param decoder core.PprofDecoder
---@param input core.Input
---@param options bs.LoadOptions
---@return bs.Profile?
local function decode(decoder, input, options)
  local file = decoder:header(input)
  if not file then
    return nil
  end
  local about = read_about(file)
  if not file.types[1] then
    damaged "it has no sample types"
  end
  local columns = choose_columns(file, options.values)
  about.unit = columns.unit
  if not about.version then
    about.method, about.event = "pprof", columns.name
  elseif columns.total ~= #file.types then
    about.event = columns.name
  end
  local samples, waits = decoder:samples(input, columns.total, columns.count or 0, columns.scale)
  about.extras = about.version and extra_records.read(decoder)
  return profile.from_tables(
    about,
    { samples },
    columns.unit == model.NANOSECONDS and wait_parts.join(waits) or {}
  )
end

---@param input core.Input
---@param options bs.LoadOptions
---@return bs.Profile?  nil if the input is no pprof file
function pprof_reader.read(input, options)
  local decoder = pprof_decoder.new()
  return errors.finally(function()
    return decode(decoder, input, options)
  end, function()
    decoder:close()
  end)
end

return pprof_reader
