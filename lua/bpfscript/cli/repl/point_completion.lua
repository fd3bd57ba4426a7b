-- Completes a probe point, a field at a time.

local bs = require "bpfscript"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local spelling = require "bpfscript.events.points.spelling"

local point_completion = {}

---@param kind string  with its colon
---@param path string  as far as it is typed
---@return string[]
local function paths(kind, path)
  local folder = path:match "^.*/" or ""
  return lists.map(bs.files.list(folder == "" and "." or folder) or {}, function(name)
    local longer = folder .. name
    local status = longer:sub(1, #path) == path and bs.files.status(longer)
    return status and kind .. longer .. (status.type == "folder" and "/" or ":") or nil
  end)
end

---@param word string
---@param start string  its kind, and its path if it has one, as they are typed
---@return string[]
local function points(word, start)
  -- A USDT point's provider comes before its name.
  local glob = word:find "^usdt:[^:]*:[^:]*$" and word .. "*:*" or word .. "*"
  return lists.map(errors.try(bs.points, glob, { arguments = false }) or {}, function(point)
    local rest = point.name:match "^%a+:/[^:]*:(.*)" or point.name:match "^%a+:(.*)"
    return start .. rest:gsub("([^.])%(.*", "%1")
  end)
end

---@param typed string  the content of the string so far
---@return string word  the point that is being typed, which in a span is the second
---@return string[] candidates
function point_completion.candidates(typed)
  local word = typed:match ".*:.*[^/:.]%.%.(%a*:?.*)$" or typed
  local kind, rest = word:match "^(%a+:)(.*)$"
  if not kind then
    return word, lists.map(spelling.KINDS, function(name)
      return name .. ":"
    end)
  end
  local has_path = kind == "uprobe:" or kind == "usdt:"
  if has_path and not rest:find ":" then
    return word, paths(kind, rest)
  end
  return word, points(word, has_path and word:match "^%a+:[^:]*:" or kind)
end

return point_completion
