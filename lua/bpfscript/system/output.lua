-- bs.output: writes a script's results to a descriptor, or to a file that appears whole or not at all.

local check = require "bpfscript.util.check"
local core = require "bpfscript.core.output"
local errors = require "bpfscript.util.errors"

local output = {}

---@class bs.OutputOptions
---@field live? boolean  the file appears with the first write, so that it can be followed
---@field append? boolean
---@field exclusive? boolean  it fails with EEXIST rather than replace anything
---@field keep_old? boolean  an existing file becomes NAME.old
---@field owner_only? boolean
---@field inputs? table<any, string>  paths that it must not change; "-" is standard input

local OPTIONS = {
  live = "boolean",
  append = "boolean",
  exclusive = "boolean",
  keep_old = "boolean",
  owner_only = "boolean",
  inputs = "table",
}
local STANDARD_OUTPUT = 1

---@class bs.Output
---@field is_terminal boolean
---@field is_stream boolean  a descriptor, a pipe or a device
---@field shares_stdout boolean  it is the file or pipe that a command would write to
---@field colour boolean  a terminal, and NO_COLOR is not set
---@field package handle? core.Output
---@field package name string
---@field package live? boolean
local Output = {}
Output.__index = Output

function Output:__tostring()
  return ("output to %s%s"):format(self.name, self.handle and "" or " (closed)")
end

---@param self bs.Output
local function check_open(self)
  check.self(self, Output, "bs.output")
  if not self.handle then
    errors.misuse "the output is closed"
  end
end

---@return number bytes  that may still be written and leave the disk room
function Output:room()
  check_open(self)
  return self.handle:room()
end

---Writes at once, in one piece, and raises if that fails.
---@param ... string
function Output:write(...)
  check_open(self)
  io.stdout:flush()
  self.handle:write(table.concat { ... })
  if self.live then
    self.handle:publish()
  end
end

---Writes text and a newline; empty text writes nothing.
---@param text string
function Output:print(text)
  if text ~= "" then
    self:write(text, "\n")
  end
end

---Puts the file under its name, and writing may go on.
function Output:publish()
  check_open(self)
  self.handle:publish()
end

---Waits until what was written is on the disk, with the file's name if it has appeared.
function Output:sync()
  check_open(self)
  self.handle:sync()
end

---Sends what was written on its way to the disk, and does not wait.
function Output:start_sync()
  check_open(self)
  self.handle:start_sync()
end

---Puts the file under its name. An output that is never closed leaves an existing file as it was.
function Output:close()
  check.self(self, Output, "bs.output")
  if self.handle then
    self.handle:publish()
    self:discard()
  end
end

function Output:discard()
  check.self(self, Output, "bs.output")
  if self.handle then
    self.handle:close()
    self.handle = nil
  end
end

---@param handle core.Output  is closed if it would change an input
---@param name string
---@param inputs table<any, string>
local function protect_inputs(handle, name, inputs)
  for _, input in pairs(inputs) do
    local overwritten = handle:overwrites(input == "-" and "/dev/stdin" or input)
    if overwritten then
      handle:close()
      local cause = overwritten == "file" and "it is an input"
        or "its old copy would replace the input " .. input
      errors.raise("usage", ("will not write %s: %s"):format(name, cause))
    end
  end
end

---@param target? string|integer  a path or a descriptor; standard output if nil or "-"
---@param options? bs.OutputOptions
---@return bs.Output
function output.open(target, options)
  check.type(target, "string|integer|nil", "bs.output")
  options = check.options(options, OPTIONS, "bs.output")
  if target == nil or target == "-" then
    target = STANDARD_OUTPUT
  end
  for _, input in pairs(options.inputs or {}) do
    check.type(input, "string", "bs.output: inputs")
  end
  local handle, name
  if type(target) == "string" then
    handle, name = core.open(target, options), target
  else
    handle, name = core.adopt(target), "descriptor " .. target
  end
  protect_inputs(handle, name, options.inputs or {})
  local is_terminal = handle:is_terminal()
  return setmetatable({
    handle = handle,
    name = name,
    live = options.live,
    is_terminal = is_terminal,
    is_stream = handle:is_stream(),
    shares_stdout = handle:shares_stdout(),
    colour = is_terminal and (os.getenv "NO_COLOR" or "") == "" and os.getenv "TERM" ~= "dumb",
  }, Output)
end

return output
