-- Refuses a process or a file that does not answer, since a wait for one may outlast even SIGKILL.

local errors = require "bpfscript.util.errors"
local readers = require "bpfscript.core.readers"

local stalls = {}

---@param search bs.PointSearch
---@param question "file_system_answers"|"read_answers"
---@param path string
---@return boolean
local function is_stalled(search, question, path)
  search.kept.readers = search.kept.readers or readers.open()
  local reader = search.kept.readers --[[@as core.Readers]]
  -- A machine that has run out of processes is worth probing, so there it goes unchecked.
  return errors.try(reader[question], reader, path) == false
end

---@param search bs.PointSearch
---@param path string
---@param name? string  for the message
function stalls.check_file(search, path, name)
  if is_stalled(search, "file_system_answers", path) then
    errors.raise("system", ("the file system of %s does not answer"):format(name or path))
  end
end

---A uprobe could not be put in it either.
---@param search bs.PointSearch
---@param folder string  the process's, in /proc
function stalls.check_process(search, folder)
  -- Newer kernels give `maps` without the lock that a uprobe needs.
  if
    is_stalled(search, "read_answers", folder .. "/maps")
    or is_stalled(search, "read_answers", folder .. "/cmdline")
  then
    local message = ("process %s is stuck, and its mappings cannot be read"):format(folder:match "%d+")
    errors.raise("system", message, "record.lua --off-cpu shows what it waits for")
  end
end

return stalls
