-- The files that the user did not name: each is its owner's alone, replaces nothing and leaves the disk room.

local bs = require "bpfscript"
local buffer = require "string.buffer"

local new_file = {}

local EEXIST = 17
local MOST_NAMES = 1000
local PIECE_BYTES = 2 ^ 20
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

---Small contents are written in one piece, once they are known to fit.
---@param output bs.Output
---@param path string
---@param write fun(put: bs.PutBytes)
function new_file.append(output, path, write)
  local piece = buffer.new()
  local function flush()
    new_file.expect_room(output:room(), #piece, path)
    output:write(piece:get())
  end
  write(function(bytes)
    if #piece:put(bytes) >= PIECE_BYTES then
      flush()
    end
  end)
  flush()
  piece:free()
end

---@param output bs.Output
---@param needs_sync? boolean
function new_file.publish(output, needs_sync)
  if needs_sync then
    -- First the content, so that a crash cannot leave a name without it.
    output:sync()
    output:publish()
    output:sync()
  else
    output:start_sync()
    output:publish()
  end
end

---@param path string
---@param content bs.Content
---@param replaces? boolean  the file there is the caller's own
---@return bs.Output output  in place under its name and still open
function new_file.begin(path, content, replaces)
  local output = bs.output(path, { owner_only = true, exclusive = not replaces })
  local ok, failure = pcall(function()
    new_file.append(output, path, content.write)
    new_file.publish(output, content.needs_sync)
  end)
  if not ok then
    output:discard()
    error(failure, 0)
  end
  return output
end

---@param path_of fun(attempt: integer): string  counted from 1
---@param content bs.Content
---@return string path  the first that was free
---@return bs.Output
function new_file.begin_numbered(path_of, content)
  local output, failure
  for attempt = 1, MOST_NAMES do
    output, failure = bs.errors.try(new_file.begin, path_of(attempt), content)
    if output then
      return path_of(attempt), output
    elseif assert(failure).errno ~= EEXIST then
      break
    end
  end
  error(failure)
end

---@param path_of fun(attempt: integer): string
---@param content bs.Content
---@return string path
function new_file.write(path_of, content)
  local path, output = new_file.begin_numbered(path_of, content)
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
---@param content bs.Content
---@param ending string
---@return string? path  in the first temporary folder that takes it
function new_file.write_elsewhere(content, ending)
  for _, folder in ipairs(bs.files.temporary_folders()) do
    -- Others can write there, and should not be able to take every name beforehand.
    local stem = ("%s/bpfscript-%.0f"):format(folder, bs.wall_clock() * 1e6)
    local path = bs.errors.try(new_file.write, function(attempt)
      return ("%s-%d%s"):format(stem, attempt, ending)
    end, content)
    if path then
      return path
    end
  end
end

return new_file
