-- The REPL's history: the lines that were typed, kept in a file from one run to the next.

local bs = require "bpfscript"
local errors = require "bpfscript.util.errors"
local files = require "bpfscript.core.files"
local output = require "bpfscript.system.output"

local history = { SIZE = 1000 }

local MAX_BYTES = 16 * 1024 * 1024

---@param path string
---@param text string
---@param append boolean
local function write(path, text, append)
  local file = output.open(path, { append = append, owner_only = true })
  file:write(text)
  file:close()
end

---@param path string
---@return string[] lines  the latest
local function load_and_trim(path)
  local content, failure = files.read(path, MAX_BYTES)
  if failure and failure.kind ~= "not_found" then
    error(failure)
  end
  local lines = {}
  for line in (content or ""):gmatch "[^%z\r\n]+" do
    lines[#lines + 1] = line
  end
  local latest = { unpack(lines, math.max(1, #lines - history.SIZE + 1)) }
  if #lines > 2 * history.SIZE then
    write(path, table.concat(latest, "\n") .. "\n", false)
  end
  return latest
end

---If the file cannot be used, the user is told once and the history is not saved.
---@param editor bs.Editor
---@return fun(line: string) remember
function history.attach(editor)
  local home = os.getenv "HOME"
  local default = home and home .. "/.bpfscript_history" or ""
  local path = os.getenv "BPFSCRIPT_HISTORY" or default
  local function on_file(action, ...)
    if path == "" then
      return nil
    end
    local result, failure = errors.try(action, path, ...)
    if failure then
      path = ""
      bs.script.note("the history is not saved: " .. failure.message)
    end
    return result
  end

  local previous
  for _, line in ipairs(on_file(load_and_trim) or {}) do
    editor:remember(line)
    previous = line
  end
  return function(line)
    if line:find "%S" and line ~= previous then
      previous = line
      editor:remember(line)
      on_file(write, line .. "\n", true)
    end
  end
end

return history
