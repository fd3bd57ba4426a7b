-- The formats that a profile can be written in.

local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local output = require "bpfscript.system.output"

local formats = {}

---@class bs.Format
---@field name string
---@field module string  has `render(value, options): string`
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
}

-- Names that promise what none of the formats is. Writing anything under one would give a file that nothing opens.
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

---@param value bs.Profile|bs.Diff
---@param name string
---@return bs.Format
local function format_for(value, name)
  check.choice(name, formats.names(), "format")
  local format = lists.filter(FORMATS, function(candidate)
    return candidate.name == name
  end)[1]
  if not format.diffs and require("bpfscript.profile.difference").is(value) then
    errors.raise("unsupported", ("the format %s cannot hold a difference"):format(name))
  end
  return format
end

---@param value bs.Profile|bs.Diff
---@param name string
---@param options? table
---@return string
function formats.render(value, name, options)
  return require(format_for(value, name).module).render(
    value,
    check.type(options, "table|nil", "render") or {}
  )
end

---@param value bs.Profile|bs.Diff
---@param target string|bs.Output  closed afterwards
---@param options? bs.SaveOptions
function formats.save(value, target, options)
  if type(target) ~= "string" and not (type(target) == "table" and target.discard) then
    errors.misuse("save: expected a path or what bs.output returns, got %s", type(target))
  end
  options = lists.copy(check.type(options, "table|nil", "save") or {})
  -- An output that is already open has waited for a measurement, which its name must not cost.
  local named = type(target) == "string" and not options.format and formats.of_path(target)
    or type(target) == "table" and errors.try(formats.of_path, (target --[[@as table]]).name)
  local format = format_for(value, options.format or named or "pprof")
  local file = type(target) == "string"
      and output.open(target, { keep_old = true, owner_only = true, inputs = options.inputs })
    or target
  options.format, options.inputs = nil, nil
  ---@cast file bs.Output
  require("bpfscript").with(file, function()
    if format.binary and file.is_terminal then
      errors.raise(
        "usage",
        ("the format %s is not for a terminal"):format(format.name),
        "name a file to write"
      )
    end
    return file:write(formats.render(value, format.name, options))
  end)
end

return formats
