-- bs.load: reads a file as a profile. Its content decides the format, never its name.

local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local files = require "bpfscript.core.files"
local folded = require "bpfscript.formats.folded"
local gzip = require "bpfscript.core.gzip"
local lists = require "bpfscript.util.lists"
local merge = require "bpfscript.profile.merge"
local messages = require "bpfscript.core.messages"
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

local MOST_BYTES = 2 ^ 30
local MOST_STACKS = 5e6
local MOST_FRAMES = 2e8

---Enforces the limits. A few bytes can stand for a deep stack, so size alone does not bound the memory.
---@return fun(frames: integer)
local function stack_counter()
  local stacks, frames = 0, 0
  return function(depth)
    stacks, frames = stacks + 1, frames + depth
    if stacks > MOST_STACKS or frames > MOST_FRAMES then
      local message = "holds more than the limit of %s stacks, or of %s frames in all"
      errors.raise("limit", message:format(text.number(MOST_STACKS), text.number(MOST_FRAMES)))
    end
  end
end

---@param codec core.Codec
---@param content string
---@param path string
---@param options bs.LoadOptions
---@return bs.Profile
local function read(codec, content, path, options)
  if content:find "^\31\139" then
    content = assert(gzip.unpack(content, MOST_BYTES))
  end
  local file = pprof_reader.parse(codec, content)
  if file then
    return pprof_reader.read(codec, file, options, stack_counter())
  end
  unreadable.refuse(content, path)
  if perf_script.is(content) then
    return perf_script.read(content, options, stack_counter())
  end
  return folded.read(content, options, stack_counter())
end

---@param content string
---@param path string  where it came from
---@param options bs.LoadOptions
---@return bs.Profile
local function profile_of(content, path, options)
  local codec = messages.codec()
  local profile, failure = errors.try(read, codec, content, path, options)
  codec:close()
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
    local content = options.content or assert(files.read(path == "-" and "/dev/stdin" or path, MOST_BYTES))
    profiles[index] = profile_of(content, path, options)
    merge.check_units(profiles[1], profiles[index], "merge", paths[1], path)
  end
  return profiles[2] and merge.all(profiles) or profiles[1]
end

return load
