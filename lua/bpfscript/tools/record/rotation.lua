-- A series of recordings, each with the start of its window in its name.

local bs = require "bpfscript"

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
  local others = bs.lists.filter(bs.files.list(self.folder .. ".") or {}, function(name)
    local stamp = name:sub(#self.stem + 1, -#self.ending - 1)
    return name ~= newest and stamp:find(STAMP) and name == self.stem .. stamp .. self.ending
  end)
  table.sort(others)
  for index = 1, #others + 1 - self.keep do
    local removed, complaint, errno = os.remove(self.folder .. others[index])
    if not removed and errno ~= ENOENT then
      bs.errors.raise("system", "cannot delete " .. complaint)
    end
  end
end

---@param profile bs.Profile
---@return string path
function Rotation:save(profile)
  bs.check.self(self, Rotation, "rotation")
  local name = name_at(self, (bs.check.type(profile, "table", "save").window or {}).start or os.time())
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
  if keep ~= nil and bs.check.type(keep, "integer", "keep") < 1 then
    bs.errors.misuse "keep: expected at least 1"
  end
  local folder, name = bs.check.type(path, "string", "bs.record.rotation"):match "^(.-)([^/]*)$"
  local status = bs.files.status(path)
  if status and (status.type == "other" or folder == "/dev/") then
    bs.errors.raise("usage", ("a rotation names its files after %s, which is no regular file"):format(path))
  end
  local ending = name:match "%.pb%.gz$" or name:match ".(%.%a+)$" or ""
  local stem = name:sub(1, #name - #ending)
  local self = {
    folder = folder,
    stem = stem ~= "" and stem or "bpfscript",
    ending = ending ~= "" and ending or ".pb.gz",
    keep = keep,
  }
  bs.output(folder .. name_at(self, os.time()), { owner_only = true }):discard()
  return setmetatable(self, Rotation)
end

return rotation
