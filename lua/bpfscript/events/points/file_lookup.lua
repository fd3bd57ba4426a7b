-- Finds programs and libraries as a shell and the dynamic loader do, below any root folder.

local files = require "bpfscript.core.files"
local integers = require "bpfscript.util.integers"
local lists = require "bpfscript.util.lists"
local matches_glob = require("bpfscript.core.text").matches_glob
local spelling = require "bpfscript.events.points.spelling"
local sysfs = require "bpfscript.system.sysfs"

local file_lookup = {}

local MAX_LINKS = 40
local DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
local TRIPLET = jit.arch == "x64" and "x86_64-linux-gnu" or "aarch64-linux-gnu"
local LIBRARY_PATH = ("/lib/%s:/usr/lib/%s:/lib64:/usr/lib64:/lib:/usr/lib"):format(TRIPLET, TRIPLET)

-- The layout of /etc/ld.so.cache.
local CACHE_MAGIC = "glibc-ld.so.cache1.1"
local CACHE_HEADER_BYTES, CACHE_ENTRY_BYTES = 48, 24
local CACHE_FLAGS = jit.arch == "x64" and 0x303 or 0xa03

---Follows links, which must not lead out of a container's root.
---@param root string  "" for our own
---@param path string  a relative one starts from our working folder
---@return string?  absolute and without links; nil unless it is a regular file
function file_lookup.real_path(root, path)
  local rest = path:find "^/" and path or (files.read_link "/proc/self/cwd" or "") .. "/" .. path
  local real, links = "", 0
  while rest:find "[^/]" and links <= MAX_LINKS do
    local name
    name, rest = rest:match "^/*([^/]+)(.*)$"
    local target = files.read_link(root .. real .. "/" .. name)
    if name == ".." then
      real = real:gsub("/[^/]*$", "")
    elseif target then
      real, rest, links = target:find "^/" and "" or real, target .. rest, links + 1
    elseif name ~= "." then
      real = real .. "/" .. name
    end
  end
  local status = links <= MAX_LINKS and files.status(root .. real)
  return status and status.type == "file" and real or nil
end

---@param root string
---@param glob string
---@return string[]  real paths
function file_lookup.expand(root, glob)
  local literal = file_lookup.real_path(root, glob)
  if literal or not spelling.is_glob(glob) then
    return { literal }
  end
  local paths = { glob:find "^/" and "" or files.read_link "/proc/self/cwd" }
  for part in glob:gmatch "[^/]+" do
    local longer = {}
    for _, folder in ipairs(paths) do
      for _, name in ipairs(spelling.is_glob(part) and sysfs.list(root .. folder .. "/") or { part }) do
        longer[#longer + 1] = (name == part or matches_glob(name, part)) and folder .. "/" .. name or nil
      end
    end
    paths = longer
  end
  return lists.unique(lists.map(paths, function(path)
    return file_lookup.real_path(root, path)
  end))
end

---@param root string
---@param folders string  joined by colons
---@param name string  or a glob
---@return string[]  those of the first folder that has any
function file_lookup.in_folders(root, folders, name)
  for folder in folders:gmatch "[^:]+" do
    local found = file_lookup.expand(root, folder .. "/" .. name)
    if found[1] then
      return found
    end
  end
  return {}
end

---@param root string
---@param name string
---@return string[]
function file_lookup.program(root, name)
  return file_lookup.in_folders(root, (os.getenv "PATH" or "") .. ":" .. DEFAULT_PATH, name)
end

---Whether `name`, such as "libc", "c" or "libc.so.6", stands for a file such as "libc.so.6" or "libc-2.31.so".
---@param path string
---@param name string
---@return boolean
function file_lookup.is_called(path, name)
  local base = path:match "^.*/(.*)$" or path
  if base == name or spelling.is_glob(name) then
    return base == name or matches_glob(base, name)
  end
  for _, start in ipairs { name, "lib" .. name } do
    local rest = base:sub(1, #start) == start and base:sub(#start + 1) or ""
    if rest:find "^%.so%f[^%a]" or rest:find "^%-[%d.]+%.so" or name:find "%.so" and rest:find "^%.%d" then
      return true
    end
  end
  return false
end

---@param root string
---@param name string
---@return string[]  for each library the usual build, and any for particular processors
local function in_cache(root, name)
  local path = file_lookup.real_path(root, "/etc/ld.so.cache")
  local cache = path and sysfs.read(root .. path) or ""
  cache = cache:sub(cache:find(CACHE_MAGIC, 1, true) or #cache + 1)
  local function number_at(offset)
    return integers.from_bytes(cache:sub(offset + 1, offset + 4)) --[[@as integer]]
  end
  local room = math.floor((#cache - CACHE_HEADER_BYTES) / CACHE_ENTRY_BYTES)
  local found, is_settled = {}, {}
  for entry = 0, room > 0 and math.min(number_at(#CACHE_MAGIC), room) - 1 or -1 do
    local at = CACHE_HEADER_BYTES + entry * CACHE_ENTRY_BYTES
    local soname = cache:match("^%Z*", number_at(at + 4) + 1) or ""
    if number_at(at) == CACHE_FLAGS and not is_settled[soname] and file_lookup.is_called(soname, name) then
      found[#found + 1] = file_lookup.real_path(root, cache:match("^%Z*", number_at(at + 8) + 1) or "")
      is_settled[soname] = number_at(at + 16) == 0 and number_at(at + 20) == 0
    end
  end
  return lists.unique(found)
end

---@param root string
---@param name string
---@return string[]
function file_lookup.library(root, name)
  local found = in_cache(root, name)
  for _, glob in ipairs { name, name .. ".so.*" } do
    found = found[1] and found or file_lookup.in_folders(root, LIBRARY_PATH, glob)
  end
  return found
end

---@param word string  a command's first
---@return string?  the file that the kernel will run, which for a script is its interpreter
function file_lookup.executable(word)
  local path
  for _ = 1, 4 do
    path = word:find "/" and file_lookup.real_path("", word) or file_lookup.program("", word)[1]
    local file = path and io.open(path, "rb")
    local start = file and file:read(256) or ""
    if file then
      file:close()
    end
    word = start:match "^#! *%S*/env +([^-%s]%S*)" or start:match "^#! *([^%s%z]+)"
    if not word then
      break
    end
  end
  return path
end

return file_lookup
