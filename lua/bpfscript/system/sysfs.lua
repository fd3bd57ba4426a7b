-- Reads the small files and folders of /sys and /proc, and the table of mounts.

local files = require "bpfscript.core.files"
local lists = require "bpfscript.util.lists"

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

---@return integer  such as 6012 for Linux 6.12
function sysfs.kernel_version()
  local major, minor = assert(sysfs.read "/proc/sys/kernel/osrelease"):match "^(%d+)%.(%d+)"
  return major * 1000 + minor
end

---@class bs.Mount
---@field type string
---@field parent string  the id of the mount that it lies in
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

---@param mount bs.Mount
---@param by_id table<string, bs.Mount>
---@param taken table<string, boolean>  by a parent's id and a path
---@return boolean  another is mounted on a folder above it, or above a mount that it lies in
local function is_covered(mount, by_id, taken)
  for slash in mount.path:gmatch ".()/" do
    if taken[mount.parent .. mount.path:sub(1, slash - 1)] then
      return true
    end
  end
  local parent = by_id[mount.parent]
  return parent ~= nil and parent ~= mount and is_covered(parent, by_id, taken)
end

---@param wanted? string  a type of filesystem
---@return bs.Mount[]  without those that another mount hides
function sysfs.mounts(wanted)
  local mounts, visible, by_id, taken = {}, {}, {}, {}
  for line in assert(sysfs.read "/proc/self/mountinfo"):gmatch "[^\n]+" do
    local id, parent, root, path, kind, options =
      line:match "^(%S+) (%S+) %S+ (%S+) (%S+) .- %- (%S+) %S* (%S+)"
    if root then
      local mount = {
        type = kind,
        parent = parent,
        path = unescape(path),
        root = unescape(root),
        options = "," .. options .. ",",
      }
      mounts[#mounts + 1] = mount
      visible[mount.path] = mount
      by_id[id] = mount
      taken[parent .. mount.path] = true
    end
  end
  return lists.filter(mounts, function(mount)
    return visible[mount.path] == mount
      and (mount.type == wanted or not wanted)
      and not is_covered(mount, by_id, taken)
  end)
end

return sysfs
