-- Profile:save and Profile:render: chooses a format by its name or a file's ending, and calls its writer.

local check = require "bpfscript.util.check"
local classes = require "bpfscript.util.classes"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local output = require "bpfscript.system.output"

local formats = {}

---Takes the next piece of a file.
---@alias bs.PutBytes fun(bytes: string)

---@class bs.Format
---@field name string
---@field module string  has `write(value, options, put)`
---@field endings string[]  of the file names that choose it
---@field diffs? boolean  it takes a bs.Diff as well as a bs.Profile
---@field binary? boolean

---@type bs.Format[]
local FORMATS = {
  {
    name = "pprof",
    module = "bpfscript.formats.pprof_writer",
    endings = { ".gz", ".pprof", ".prof", ".pb" },
    binary = true,
  },
  { name = "folded", module = "bpfscript.formats.folded", endings = { ".folded", ".collapsed" } },
  { name = "perf", module = "bpfscript.formats.perf_data", endings = { ".data" }, binary = true },
  {
    name = "html",
    module = "bpfscript.formats.flame_graph.html",
    endings = { ".html", ".htm" },
    diffs = true,
  },
  { name = "svg", module = "bpfscript.formats.flame_graph.svg", endings = { ".svg" }, diffs = true },
  { name = "perfetto", module = "bpfscript.formats.perfetto", endings = { ".perfetto.json", ".trace.json" } },
}

-- Endings of formats that we cannot write. Anything written under one would be a file that nothing opens.
local IMAGE_ENDINGS = { ".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".pdf", ".ps", ".eps", ".dot" }
local PACKED_ENDINGS = { ".zst", ".xz", ".bz2", ".lz4", ".zip", ".tar", ".tgz", ".svgz" }
for _, ending in ipairs { ".folded", ".collapsed", ".data", ".html", ".svg", ".txt", ".json", ".tar" } do
  PACKED_ENDINGS[#PACKED_ENDINGS + 1] = ending .. ".gz"
end

---Other keys are the format's own.
---@class bs.SaveOptions
---@field format? string  else the file's ending chooses, and else it is a recording
---@field inputs? table<any, string>  paths that it must not replace

---@return string[]
function formats.names()
  return lists.map(FORMATS, function(format)
    return format.name
  end)
end

---@param path string
---@param endings string[]
---@return string?
local function ending_among(path, endings)
  return lists.filter(endings, function(ending)
    return path:sub(-#ending):lower() == ending
  end)[1]
end

---Raises if the ending stands for a format that cannot be written.
---@param path string
---@return string? name  of the format that its ending stands for
function formats.of_path(path)
  local image, packed = ending_among(path, IMAGE_ENDINGS), ending_among(path, PACKED_ENDINGS)
  if image or packed then
    errors.raise(
      "usage",
      ("will not write %s: bpfscript makes no %s files"):format(path, image or packed),
      image and "a flame graph ends in .svg or .html"
        or "compress the file afterwards; a .pb.gz is compressed"
    )
  end
  for _, format in ipairs(FORMATS) do
    if ending_among(path, format.endings) then
      return format.name
    end
  end
end

---@param value any  the `self` of `render` or `save`
local function check_value(value)
  if getmetatable(value) ~= classes.Diff then
    check.self(value, classes.Profile, "profile")
  end
end

---@param value bs.Profile|bs.Diff
---@param name string
---@return bs.Format
local function format_for(value, name)
  check.choice(name, formats.names(), "format")
  local format = lists.filter(FORMATS, function(candidate)
    return candidate.name == name
  end)[1]
  if getmetatable(value) == classes.Diff and not format.diffs then
    errors.raise("unsupported", ("the format %s cannot hold a difference"):format(name))
  end
  return format
end

---@param value bs.Profile|bs.Diff
---@param name string
---@param options? table
---@return string
function formats.render(value, name, options)
  check_value(value)
  local writer, whole = require(format_for(value, name).module), require("string.buffer").new()
  writer.write(value, check.type(options, "table|nil", "render") or {}, function(bytes)
    whole:put(bytes)
  end)
  return whole:tostring()
end

---@param value bs.Profile|bs.Diff
---@param target string|bs.Output  closed afterwards
---@param options? bs.SaveOptions
function formats.save(value, target, options)
  check_value(value)
  local is_path = type(target) == "string"
  if not is_path and not (type(target) == "table" and target.discard) then
    errors.misuse("save: expected a path or what bs.output returns, got %s", type(target))
  end
  options = lists.copy(check.type(options, "table|nil", "save") or {})
  local name = options.format
  if not name and is_path then
    name = formats.of_path(target --[[@as string]])
  elseif not name then
    -- An output that is already open has waited for a measurement, which a bad ending must not lose.
    name = errors.try(formats.of_path, (target --[[@as table]]).name)
  end
  local format, file = format_for(value, name or "pprof"), target
  if is_path then
    file =
      output.open(target --[[@as string]], { keep_old = true, owner_only = true, inputs = options.inputs })
  end
  options.format, options.inputs = nil, nil
  ---@cast file bs.Output
  errors.finally(function()
    if format.binary and file.is_terminal then
      errors.raise(
        "usage",
        ("the format %s is not for a terminal"):format(format.name),
        "name a file to write"
      )
    end
    require(format.module).write(value, options, function(bytes)
      file:write(bytes)
    end)
    file:close()
  end, function()
    file:discard()
  end)
end

return formats
