-- The names of a rotation's files, and which of them to delete.

local bs = require "bpfscript"
local progress = require "bpfscript.tools.record.progress"

local series = {}

local STAMP = "^%-%d%d%d%d%d%d%d%dT%d%d%d%d%d%d%.%d%d%dZ$"
local ENOENT = 2
local LIMITS = { files = "integer", size = "integer", age = "number|string" }

---@class bs.FileSeries
---@field folder string  empty, or with its final slash
---@field stem string
---@field ending string

---@class bs.Retention
---@field files? integer
---@field size? integer  of all files together, in bytes
---@field age? bs.Duration

---@param path string
---@return bs.FileSeries
function series.named_after(path)
  local folder, name = path:match "^(.-)([^/]*)$"
  local ending = name:match "%.pb%.gz$" or name:match ".(%.%a+)$" or ""
  local stem = name:sub(1, #name - #ending)
  return {
    folder = folder,
    stem = stem ~= "" and stem or "bpfscript",
    ending = ending ~= "" and ending or ".pb.gz",
  }
end

---Paths sort as their times do.
---@param self bs.FileSeries
---@param time number  in seconds since 1970
---@return string  such as "bpfscript-20260102T030405.678Z.pb.gz"
function series.path_at(self, time)
  local stamp = os.date("!%Y%m%dT%H%M%S", math.floor(time))
  return ("%s%s-%s.%03dZ%s"):format(self.folder, self.stem, stamp, math.floor(time % 1 * 1000), self.ending)
end

---Files of earlier runs count too, so that restarts do not fill the disk.
---@param self bs.FileSeries
---@param latest? string  comes first, even if the clock was set back
---@return { path: string, size: integer }[]  the newest first
local function files_of(self, latest)
  ---@type { path: string, size: integer }[]
  local files = bs.lists.map(bs.files.list(self.folder .. ".") or {}, function(name)
    local stamp = name:sub(#self.stem + 1, -#self.ending - 1)
    local is_ours = stamp:find(STAMP) and name == self.stem .. stamp .. self.ending
    local status = is_ours and bs.files.status(self.folder .. name)
    return status and status.type == "file" and { path = self.folder .. name, size = status.size } or nil
  end)
  table.sort(files, function(a, b)
    return b.path ~= latest and (a.path == latest or a.path > b.path)
  end)
  return files
end

---Deletes the files that are beyond any of the limits, but never the newest.
---@param self bs.FileSeries
---@param keep bs.Retention  with its age in seconds
---@param latest? string  the file that was just written
function series.prune(self, keep, latest)
  if not next(keep) then
    return
  end
  local oldest = keep.age and series.path_at(self, math.max(0, bs.wall_clock() - keep.age)) or ""
  local size = 0
  for index, file in ipairs(files_of(self, latest)) do
    size = size + file.size
    if index > 1 and (index > (keep.files or index) or size > (keep.size or size) or file.path < oldest) then
      local removed, complaint, errno = os.remove(file.path)
      if not removed and errno ~= ENOENT then
        progress.note("cannot delete " .. complaint)
      end
    end
  end
end

---@param keep? integer|bs.Retention  a number is one of files
---@return bs.Retention  with its age in seconds
function series.retention(keep)
  local is_count = type(bs.check.type(keep, "integer|table|nil", "keep")) == "number"
  local given = bs.check.options(is_count and { files = keep } or keep, LIMITS, "keep")
  if (given.files or 1) < 1 or (given.size or 1) < 1 then
    bs.errors.misuse "keep: expected at least 1"
  end
  return { files = given.files, size = given.size, age = given.age and bs.seconds(given.age, "keep: age") }
end

return series
