-- bs.load: reads a file as a profile. Its content decides the format, never its name.

local check = require "bpfscript.util.check"
local core_input = require "bpfscript.core.input"
local errors = require "bpfscript.util.errors"
local folded = require "bpfscript.formats.folded"
local lists = require "bpfscript.util.lists"
local merge = require "bpfscript.profile.merge"
local model = require "bpfscript.profile.model"
local perf_script = require "bpfscript.formats.perf_script"
local pprof_reader = require "bpfscript.formats.pprof_reader"
local text = require "bpfscript.util.text"
local unreadable = require "bpfscript.formats.unreadable"

local load = {}

---@class bs.LoadOptions
---@field unit? "ns"|"us"|"ms"|"s"  of the weights of folded stacks, which do not say
---@field values? string  which of a pprof file's sample types to read, such as "alloc_space"; or of perf's events
---@field content? string  the file's bytes, where they have been read already

local OPTIONS = { unit = lists.sorted_keys(model.NANOSECONDS_IN), values = "string", content = "bytes" }

---@param input core.Input
---@param path string
---@param options bs.LoadOptions
---@return bs.Profile
local function read(input, path, options)
  local recording = pprof_reader.read(input, options)
  if recording then
    return recording
  end
  input:rewind()
  unreadable.refuse(input:read(unreadable.BYTES), path)
  input:rewind()
  local reader = perf_script.is(input) and perf_script or folded
  input:rewind(true)
  return reader.read(input, options)
end

---@param path string
---@param options bs.LoadOptions
---@return bs.Profile
local function profile_of(path, options)
  local input = options.content and core_input.of_bytes(options.content)
    or core_input.open(path == "-" and "/dev/stdin" or path)
  local profile, failure = errors.try(read, input, path, options)
  input:close()
  if failure then
    failure.message =
      text.printable(("%s %s"):format(path == "-" and "standard input" or path, failure.message))
    error(failure)
  end
  return profile
end

---@param paths string|string[]  "-" is standard input
---@param options? bs.LoadOptions
---@return bs.Profile
function load.files(paths, options)
  paths = lists.of(check.type(paths, "string|table", "bs.load")) --[=[@as string[]]=]
  options = check.options(options, OPTIONS, "bs.load")
  check.type(paths[1], "string", "bs.load")
  if options.content and paths[2] then
    errors.misuse "bs.load: content goes with one path"
  end
  local profiles = {}
  for index, path in ipairs(paths) do
    check.type(path, "string", "bs.load")
    profiles[index] = profile_of(path, options)
    merge.check_units(profiles[1], profiles[index], "merge", paths[1], path)
  end
  return profiles[2] and merge.all(profiles) or profiles[1]
end

return load
