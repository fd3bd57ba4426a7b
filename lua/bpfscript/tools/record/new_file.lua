-- The files that the user did not name: each is its owner's alone, replaces nothing and leaves the disk room.

local bs = require "bpfscript"

local new_file = {}

local EEXIST = 17
local MOST_NAMES = 1000
local TEMPORARY_FOLDERS = { "/var/tmp", "/tmp", "/dev/shm" }
-- Some file systems keep less than this beside the file's name, where there may still be space.
local BLOCK = ("\0"):rep(4096)

---@param path string  of a regular file, or of none yet
---@return number bytes  that a new file there may take
function new_file.room(path)
  local trial = bs.output(path, { owner_only = true })
  local room = trial:room()
  trial:discard()
  return room
end

---@param room number
---@param size integer
---@param path string
function new_file.expect_room(room, size, path)
  if room < size then
    bs.errors.raise("limit", ("will not write %s: the disk is nearly full"):format(path))
  end
end

---@param output bs.Output
---@param path string
---@param bytes string
function new_file.append(output, path, bytes)
  new_file.expect_room(output:room(), #bytes, path)
  output:write(bytes)
end

---@param path string
---@param bytes string
---@param replaces? boolean  the file there is the caller's own
---@return bs.Output output  in place under its name and still open
function new_file.begin(path, bytes, replaces)
  local output = bs.output(path, { owner_only = true, live = true, exclusive = not replaces })
  local _, failure = bs.errors.try(new_file.append, output, path, bytes)
  if failure then
    output:discard()
    error(failure)
  end
  return output
end

---@param path_of fun(attempt: integer): string  counted from 1
---@param bytes string
---@return string path  the first that was free
---@return bs.Output
function new_file.begin_numbered(path_of, bytes)
  local output, failure
  for attempt = 1, MOST_NAMES do
    output, failure = bs.errors.try(new_file.begin, path_of(attempt), bytes)
    if output then
      return path_of(attempt), output
    elseif assert(failure).errno ~= EEXIST then
      break
    end
  end
  error(failure)
end

---@param path_of fun(attempt: integer): string
---@param bytes string
---@return string path
function new_file.write(path_of, bytes)
  local path, output = new_file.begin_numbered(path_of, bytes)
  output:close()
  return path
end

---Raises unless the disk takes a write.
---@param path string  of a regular file, which is left as it is
function new_file.try_disk(path)
  local output = bs.output(path, { owner_only = true })
  local _, failure = bs.errors.try(output.write, output, BLOCK)
  output:discard()
  if failure then
    error(failure)
  end
end

---For a recording that cannot go where it should.
---@param bytes string
---@param ending string
---@return string? path  in the first temporary folder that takes it
function new_file.write_elsewhere(bytes, ending)
  local own = (os.getenv "TMPDIR" or ""):match "^/.*"
  for _, folder in ipairs(bs.lists.extend({ own }, TEMPORARY_FOLDERS)) do
    -- Others can write there, and should not be able to take every name beforehand.
    local stem = ("%s/bpfscript-%.0f"):format(folder, bs.wall_clock() * 1e6)
    local path = bs.errors.try(new_file.write, function(attempt)
      return ("%s-%d%s"):format(stem, attempt, ending)
    end, bytes)
    if path then
      return path
    end
  end
end

return new_file
