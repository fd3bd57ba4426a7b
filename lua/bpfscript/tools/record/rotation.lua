-- A series of recordings, each with the start of its window in its name.

local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local files = require "bpfscript.core.files"
local lists = require "bpfscript.util.lists"
local output = require "bpfscript.system.output"
local sysfs = require "bpfscript.system.sysfs"

local rotation = {}

local STAMP = "^%-%d%d%d%d%d%d%d%dT%d%d%d%d%d%d%.%d%d%dZ$"
local ENOENT = 2

---@class bs.Rotation
---@field package folder string  empty, or with its final slash
---@field package stem string
---@field package ending string
---@field package keep? integer
local Rotation = {}
Rotation.__index = Rotation

function Rotation:__tostring()
  return ("%s%s-*%s"):format(self.folder, self.stem, self.ending)
end

---@param self bs.Rotation
---@param time number  in seconds since 1970
---@return string  such as "bpfscript-20260102T030405.678Z.pb.gz"
local function name_at(self, time)
  local stamp = os.date("!%Y%m%dT%H%M%S", math.floor(time))
  return ("%s-%s.%03dZ%s"):format(self.stem, stamp, math.floor(time % 1 * 1000), self.ending)
end

---Files of earlier runs count too, so that restarts do not fill the disk.
---@param self bs.Rotation
---@param newest string  which stays even if the clock was set back
local function prune(self, newest)
  local others = lists.filter(sysfs.list(self.folder .. "."), function(name)
    local stamp = name:sub(#self.stem + 1, -#self.ending - 1)
    return name ~= newest and stamp:find(STAMP) and name == self.stem .. stamp .. self.ending
  end)
  for index = 1, #others + 1 - self.keep do
    local removed, complaint, errno = os.remove(self.folder .. others[index])
    if not removed and errno ~= ENOENT then
      errors.raise("system", "cannot delete " .. complaint)
    end
  end
end

---@param profile bs.Profile
---@return string path
function Rotation:save(profile)
  check.self(self, Rotation, "rotation")
  local name = name_at(self, (check.type(profile, "table", "save").window or {}).start or os.time())
  profile:save(self.folder .. name)
  if self.keep then
    prune(self, name)
  end
  return self.folder .. name
end

---@param path string
---@param keep? integer
---@return bs.Rotation
function rotation.open(path, keep)
  if keep ~= nil and check.type(keep, "integer", "keep") < 1 then
    errors.misuse "keep: expected at least 1"
  end
  local folder, name = check.type(path, "string", "bs.record.rotation"):match "^(.-)([^/]*)$"
  local status = files.status(path)
  if status and status.type == "other" or status and folder == "/dev/" then
    errors.raise("usage", ("a rotation names its files after %s, which is no regular file"):format(path))
  end
  local ending = name:match "%.pb%.gz$" or name:match ".(%.%a+)$" or ""
  local stem = name:sub(1, #name - #ending)
  local self = { folder = folder, stem = stem, ending = ending ~= "" and ending or ".pb.gz", keep = keep }
  self.stem = stem ~= "" and stem or "bpfscript"
  output.open(folder .. name_at(self, os.time()), { owner_only = true }):discard()
  return setmetatable(self, Rotation)
end

return rotation
