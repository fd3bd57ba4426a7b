-- Saves recordings as a series of files, and holds on to those that the disk does not take.

local bs = require "bpfscript"
local content = require "bpfscript.tools.record.content"
local new_file = require "bpfscript.tools.record.new_file"
local partial = require "bpfscript.tools.record.partial"
local progress = require "bpfscript.tools.record.progress"
local series = require "bpfscript.tools.record.file_series"

local rotation = {}

local MOST_HELD_BYTES = 64 * 2 ^ 20

---@class bs.HeldFile
---@field start number  in seconds since 1970
---@field content bs.Content

---@class bs.Rotation
---@field package series bs.FileSeries
---@field package format string
---@field package keep bs.Retention
---@field package held bs.HeldFile[]  not written yet; the oldest first
---@field package is_complete boolean  no file was dropped or went elsewhere
---@field package partial? bs.PartialFile
local Rotation = {}
Rotation.__index = Rotation

function Rotation:__tostring()
  return ("%s%s-*%s"):format(self.series.folder, self.series.stem, self.series.ending)
end

---Keeps the period that is under way in a partial file, while the script waits.
---@param session bs.Session
---@param period? bs.Duration
function Rotation:protect(session, period)
  bs.check.self(self, Rotation, "rotation")
  if self.partial then
    bs.errors.misuse "protect: the rotation has a session already"
  end
  local named = self.series
  self.partial = partial.open(session, named.folder .. named.stem .. named.ending, period)
end

---@return integer  the bytes of the partial file, which has the period so far; 0 until there is one
function Rotation:size()
  bs.check.self(self, Rotation, "rotation")
  return self.partial and self.partial.path and self.partial.bytes or 0
end

---@param self bs.Rotation
---@return string path
local function write_oldest(self)
  local file = self.held[1]
  -- Two saves of a flight recorder can start at the same moment.
  local path = new_file.write(function(attempt)
    return series.path_at(self.series, file.start + (attempt - 1) / 1000)
  end, file.content)
  table.remove(self.held, 1)
  series.prune(self.series, self.keep, path)
  return path
end

---@param self bs.Rotation
---@param count integer  of the files to go on holding
local function write_held(self, count)
  while #self.held > count do
    progress.note(("%s was written late"):format(write_oldest(self)))
  end
end

---A file that is too large to hold as bytes stays a profile, most of which is in the recorder's temporary files.
---@param self bs.Rotation
---@return number
local function held_bytes(self)
  local sum = 0
  for _, file in ipairs(self.held) do
    sum = sum + (file.content.size or MOST_HELD_BYTES)
  end
  return sum
end

---@param self bs.Rotation
local function drop_excess(self)
  while held_bytes(self) > MOST_HELD_BYTES and self.held[2] do
    local path = series.path_at(self.series, table.remove(self.held, 1).start)
    progress.note(("%s is lost: too many files are waiting to be written"):format(path))
    self.is_complete = false
  end
end

---Raises if the file cannot be written. It is then held for the next `save`, or for `close`.
---@param profile bs.Profile
---@return string path
function Rotation:save(profile)
  bs.check.self(self, Rotation, "rotation")
  local start = (bs.check.type(profile, "table", "save").window or {}).start or os.time()
  local has_partial = self.partial and self.partial.path ~= nil
  local file = { start = start, content = content.of(profile, self.format, has_partial) }
  table.insert(self.held, file)
  local path, failure = bs.errors.try(function()
    write_held(self, 1)
    return write_oldest(self)
  end)
  if failure then
    file.content = content.in_memory(file.content, MOST_HELD_BYTES) or file.content
    drop_excess(self)
    -- Files go on ageing, and deleting those may be what makes room.
    series.prune(self.series, self.keep)
    error(failure)
  elseif self.partial then
    self.partial:restart()
  end
  return path
end

---Writes the files that are still held, in a temporary folder if it must.
---@return boolean complete  every profile that `save` was given went into the series
function Rotation:close()
  bs.check.self(self, Rotation, "rotation")
  local held_any, is_last_safe = self.held[1] ~= nil, true
  bs.errors.try(write_held, self, 0)
  while self.held[1] do
    local file = table.remove(self.held, 1)
    local elsewhere = new_file.write_elsewhere(file.content, self.series.ending)
    local outcome = elsewhere and "it is in " .. elsewhere or "no temporary folder could take it"
    progress.note(("%s could not be written; %s"):format(series.path_at(self.series, file.start), outcome))
    self.is_complete, is_last_safe = false, elsewhere ~= nil
  end
  if self.partial and held_any and is_last_safe then
    self.partial:remove()
  elseif self.partial then
    self.partial:close()
  end
  self.partial = nil
  return self.is_complete
end

---@param self bs.Rotation
local function check_disk(self)
  local path = series.path_at(self.series, os.time())
  if new_file.room(path) == 0 then
    series.prune(self.series, self.keep)
  end
  new_file.try_disk(path)
  new_file.expect_room(new_file.room(path), 1, path)
end

---@param path string
---@param keep? integer|bs.Retention
---@return bs.Rotation
function rotation.open(path, keep)
  local named = series.named_after(bs.check.type(path, "string", "bs.record.rotation"))
  local status = bs.files.status(path)
  if status and (status.type == "other" or named.folder == "/dev/") then
    bs.errors.raise("usage", ("a rotation names its files after %s, which is no regular file"):format(path))
  end
  local self = setmetatable({
    series = named,
    format = bs.format_of(named.stem .. named.ending) or "pprof",
    keep = series.retention(keep),
    held = {},
    is_complete = true,
  }, Rotation)
  check_disk(self)
  return self
end

return rotation
