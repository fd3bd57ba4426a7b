-- The small files and folders in which the kernel describes the machine.

local files = require "bpfscript.core.files"
local lists = require "bpfscript.lists"

local sysfs = {}

local MAX_BYTES = 64 * 2 ^ 20

---Tests describe processors that no machine here has through SYSFS_PATH, which perf reads too.
---@param path string  below /sys
---@return string
function sysfs.path(path)
  return (os.getenv "SYSFS_PATH" or "/sys") .. "/" .. path
end

---@param path string
---@return string? content  without its final newline
---@return bs.Error? failure
function sysfs.read(path)
  local content, failure = files.read(path, MAX_BYTES)
  return content and (content:gsub("\n$", "")), failure
end

---@param path string
---@return string[] names  in order; none if the folder cannot be read
function sysfs.list(path)
  local names = files.list(path) or {}
  table.sort(names)
  return names
end

---@class bs.Mount
---@field type string
---@field path string
---@field root string  the folder of the file system that is seen at `path`
---@field options string  the file system's own, with a comma before and after each

---@param field string
---@return string
local function unescape(field)
  return (field:gsub("\\([0-3][0-7][0-7])", function(octal)
    return string.char(tonumber(octal, 8))
  end))
end

---@param wanted? string  a type of filesystem
---@return bs.Mount[]  without those that a later mount on the same path hides
function sysfs.mounts(wanted)
  local mounts, visible = {}, {}
  for line in assert(sysfs.read "/proc/self/mountinfo"):gmatch "[^\n]+" do
    local root, path, kind, options = line:match "^%S+ %S+ %S+ (%S+) (%S+) .- %- (%S+) %S* (%S+)"
    if root then
      local mount =
        { type = kind, path = unescape(path), root = unescape(root), options = "," .. options .. "," }
      mounts[#mounts + 1], visible[mount.path] = mount, mount
    end
  end
  return lists.filter(mounts, function(mount)
    return visible[mount.path] == mount and (mount.type == wanted or not wanted)
  end)
end

return sysfs
