-- Decides which files a point's path stands for, given the processes or the command that are measured.

local core = require "bpfscript.core.probed_file"
local errors = require "bpfscript.util.errors"
local file_lookup = require "bpfscript.events.points.file_lookup"
local files = require "bpfscript.core.files"
local lists = require "bpfscript.util.lists"
local matches_glob = require("bpfscript.core.text").matches_glob
local stalls = require "bpfscript.events.points.stalls"
local sysfs = require "bpfscript.system.sysfs"
local tasks = require "bpfscript.system.tasks"

local target_files = {}

local MAX_LIBRARIES = 1000

---@class bs.FilePlace
---@field name string  its path as its processes see it
---@field root string  their root folder, or "" for our own
---@field path? string  that opens it, if `root .. name` does not
---@field is_on_disk? boolean  `root .. name` will do if `path` is refused

---@class bs.ProbedFile: core.Linkage
---@field name string
---@field path string  that we and the kernel can open
---@field handle core.ProbedFile
---@field close fun(self: bs.ProbedFile)
---@field cache table<string, any>  for what other modules work out about it

---@class bs.FileTarget
---@field root string
---@field executable bs.FilePlace
---@field libraries fun(): bs.FilePlace[]

---@param path string
---@return string?  what tells the file from all others
---@return bs.Error? failure
local function identity(path)
  local status, failure = files.status(path)
  return status and ("file %d %d"):format(status.device, status.inode), failure
end

---@param file bs.ProbedFile
local function close_file(file)
  file.handle:close()
end

---@param search bs.PointSearch
---@param place bs.FilePlace
---@return bs.ProbedFile
local function open(search, place)
  local path = place.path or place.root .. place.name
  stalls.check_file(search, path, place.name)
  if place.is_on_disk and not identity(path) then
    path = place.root .. place.name
  end
  local key = assert(identity(path))
  if not search.kept[key] then
    stalls.check_file(search, place.name)
    -- A plain path outlasts the process.
    path = identity(place.name) == key and place.name or path
    local handle = core.open(path, place.name, path ~= place.name and place.root ~= "" and place.root or nil)
    local file = errors.closing_on_failure(handle, handle.describe, handle)
    file.name, file.path, file.handle, file.close, file.cache = place.name, path, handle, close_file, {}
    search.kept[key] = file
  end
  return search.kept[key] --[[@as bs.ProbedFile]]
end

---Leaves out what cannot be probed, such as a script that a glob matched, unless that leaves nothing.
---@param search bs.PointSearch
---@param places bs.FilePlace[]
---@return bs.ProbedFile[]
---@return bs.Error? failure  the first
local function open_all(search, places)
  local opened, first_failure = {}, nil
  for _, place in ipairs(places) do
    local file, failure = errors.try(open, search, place)
    -- Without CAP_SYS_ADMIN, a deleted library is out of reach.
    local is_out_of_reach = errors.is(failure, "permission") and place.is_on_disk == false
    if failure and failure.kind ~= "bad_data" and failure.kind ~= "not_found" and not is_out_of_reach then
      error(failure)
    end
    opened[#opened + 1], first_failure = file, first_failure or failure
  end
  return lists.unique(opened), first_failure
end

---@param root string
---@param names string[]
---@return bs.FilePlace[]
local function places_in(root, names)
  return lists.map(names, function(name)
    return { name = name, root = root }
  end)
end

---map_files reaches the very file that is mapped, even if it was deleted or replaced.
---@param folder string  the process's, in /proc
---@return bs.FilePlace[]
local function mapped_files(folder)
  local places, seen = {}, {}
  for line in (sysfs.read(folder .. "/maps") or ""):gmatch "[^\n]+" do
    local start, limit, name = line:match "^0*(%x+)%-0*(%x+) ..x. %x+ %S+ %d+ +(/.*)$"
    if name and not seen[name] then
      local link = ("%s/map_files/%s-%s"):format(folder, start, limit)
      local place = { name = name:gsub(" %(deleted%)$", ""), root = folder .. "/root" }
      place.path, place.is_on_disk = link, place.name == name
      places[#places + 1], seen[name] = place, true
    end
  end
  return places
end

---@param search bs.PointSearch
---@param pid integer
---@return bs.FileTarget?  nil for a kernel thread, and for a process that has ended
local function process_target(search, pid)
  local folder = "/proc/" .. pid
  local name, failure = files.read_link(folder .. "/exe")
  if errors.is(failure, "permission") then
    error(failure)
  end
  -- The first thread may have ended before the others.
  for _, thread in ipairs(name and {} or tasks.threads(pid)) do
    if not name then
      folder = "/proc/" .. thread.tid
      name = files.read_link(folder .. "/exe")
    end
  end
  if not name then
    return nil
  end
  stalls.check_process(search, folder)
  local root = folder .. "/root"
  return {
    root = root,
    executable = { name = name:gsub(" %(deleted%)$", ""), root = root, path = folder .. "/exe" },
    libraries = function()
      return mapped_files(folder)
    end,
  }
end

---@param file bs.ProbedFile
---@param executable bs.ProbedFile
---@return string  the folders in which the loader looks for the file's libraries before it asks its cache
local function own_folders(file, executable)
  local function expanded(owner, folders)
    local origin = owner.name:match("^(.*)/"):gsub("%%", "%%%%")
    return ((folders or ""):gsub("%${?ORIGIN}?", origin))
  end
  local rpath = file.runpath and ""
    or expanded(file, file.rpath) .. ":" .. expanded(executable, executable.rpath)
  return table.concat({ rpath, os.getenv "LD_LIBRARY_PATH" or "", expanded(file, file.runpath) }, ":")
end

---@param search bs.PointSearch
---@param executable bs.FilePlace
---@return bs.FilePlace[]  what the loader will map before the program starts
local function needed_libraries(search, executable)
  local queue, places, seen = open_all(search, { executable }), {}, {}
  for _, file in ipairs(queue) do
    for _, name in ipairs(file.needed) do
      if not seen[name] and #queue < MAX_LIBRARIES then
        local found = name:find "/" and file_lookup.expand("", name)
          or file_lookup.in_folders("", own_folders(file, queue[1]), name)
        found, seen[name] = places_in("", found[1] and found or file_lookup.library("", name)), true
        lists.extend(places, found)
        lists.extend(queue, (open_all(search, found)))
      end
    end
  end
  return places
end

---@param search bs.PointSearch
---@return bs.FileTarget[]
local function targets_of(search)
  local targets = lists.map(search.options.pids or {}, function(pid)
    return process_target(search, pid)
  end)
  local command = search.options.command
  local name = command and file_lookup.executable(command[1])
  if name then
    local executable = { name = name, root = "" }
    targets[#targets + 1] = {
      root = "",
      executable = executable,
      libraries = function()
        return needed_libraries(search, executable)
      end,
    }
  end
  return targets
end

---@param search bs.PointSearch
---@param root string
---@param path string
---@return bs.FilePlace[]
local function on_disk(search, root, path)
  -- Only the folders before a glob's first wildcard exist by that name.
  local known = path:find "/" and path:gsub("[^/]*[*?[].*$", "") or "/"
  stalls.check_file(search, known:find "^/" and root .. known or known, path)
  if path:find "/" then
    return places_in(root, file_lookup.expand(root, path))
  end
  local names = file_lookup.program(root, path)
  names = names[1] and names or file_lookup.library(root, path)
  return places_in(root, names[1] and names or file_lookup.expand(root, path))
end

---What the target has mapped comes first, since the file on disk may be a newer one.
---@param search bs.PointSearch
---@param target bs.FileTarget
---@param path string
---@return bs.FilePlace[]
local function in_target(search, target, path)
  local mapped = lists.extend({ target.executable }, target.libraries())
  local found = lists.filter(mapped, function(place)
    return path:find "/" and matches_glob(place.name, path) or file_lookup.is_called(place.name, path)
  end)
  if found[1] then
    return found
  end
  return lists.map(on_disk(search, target.root, path), function(place)
    return lists.filter(mapped, function(other)
      return other.name == place.name
    end)[1] or place
  end)
end

---@param search bs.PointSearch
---@param path string
---@return bs.FilePlace[]
local function places_named(search, path)
  local root, inner = path:match "^(/proc/%d+/root)(/.*)$"
  local owner = tonumber(path:match "^/proc/(%d+)/exe$")
  if root then
    return on_disk(search, root, inner)
  elseif owner then
    return { (process_target(search, owner) or {}).executable }
  end
  local places = {}
  for _, target in ipairs(targets_of(search)) do
    lists.extend(places, in_target(search, target, path))
  end
  return places[1] and places or on_disk(search, "", path)
end

---@param search bs.PointSearch
---@param path string  a path, a glob, or the name of a program or a library
---@return bs.ProbedFile[]  at least one
function target_files.named(search, path)
  local opened, failure = open_all(search, places_named(search, path))
  if not opened[1] then
    local message = path:find "/" and "no such file: %s" or "no program or library is called '%s'"
    error(failure or errors.new("not_found", message:format(path)))
  end
  return opened
end

---For a point without a path.
---@param search bs.PointSearch
---@param written bs.WrittenPoint
---@return { executable: bs.ProbedFile?, libraries: fun(): bs.ProbedFile[] }[]  one for each target
function target_files.of_targets(search, written)
  local targets, options = targets_of(search), search.options
  if not targets[1] and options.command then
    errors.raise("not_found", ("cannot find the command '%s'"):format(options.command[1]))
  elseif not targets[1] and options.pids and options.pids[1] then
    errors.raise("not_found", ("no process with id %d runs a program"):format(options.pids[1]))
  elseif not targets[1] then
    local hint = "give one, or else a process with -p or a command"
    errors.raise("bad_data", ("the probe point '%s' has no path"):format(written.text), hint)
  end
  return lists.map(targets, function(target)
    return {
      executable = open_all(search, { target.executable })[1],
      libraries = function()
        return (open_all(search, target.libraries()))
      end,
    }
  end)
end

---@param searched bs.ProbedFile[]
---@return string  for a message
function target_files.describe(searched)
  local others = #searched > 1
    and (" or %s"):format(#searched == 2 and searched[2].name or #searched - 1 .. " other files")
  return searched[1] and searched[1].name .. (others or "") or "the target"
end

return target_files
