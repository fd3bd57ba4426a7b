-- Where the REPL's lines come from: the line editor, or a pipe or file.

local keyboard = require "bpfscript.system.keyboard"
local terminal = require "bpfscript.core.terminal"

local input = {}

local STANDARD_INPUT = 0

---What host/cli/editor.c offers. `next_byte` gives nil to end the input.
---@class bs.Editor
---@field read fun(self: any, prompt: string, next_byte: function, complete: function): string?, boolean
---@field remember fun(self: any, line: string)

---Gives no line at the end of the input, nor when the user gave it up with Ctrl-C.
---@alias bs.LineReader fun(prompt: string): line: string?, cancelled: boolean?

---One at a time, so that what was typed ahead stays for whoever reads next.
---@return integer?
local function next_byte()
  local byte = keyboard.read(1)
  return byte and byte:byte()
end

---@param host bs.Host
---@return fun(): integer?  like `next_byte`, but leaves running sessions alone
local function without_polling(host)
  return function()
    local ready = require("bpfscript.core.wait").poll({ STANDARD_INPUT, host.catch_signals() }, math.huge)
    local byte = ready[STANDARD_INPUT] and terminal.read(1)
    return byte and byte:byte() or nil
  end
end

---@param host bs.Host
---@param scope bs.Scope
---@return bs.LineReader
function input.edited(host, scope)
  local history = require "bpfscript.cli.repl.history"
  local editor = host.open_editor(history.SIZE)
  local remember = history.attach(editor)
  local function complete(line)
    return require("bpfscript.cli.repl.complete").line(scope, line, (terminal.size()))
  end
  -- A session that keeps failing must not keep the user from typing the line that closes it.
  local failed = false
  return function(prompt)
    local source = failed and without_polling(host) or next_byte
    failed = true
    local line, cancelled = editor:read(prompt, source, complete)
    failed = false
    if line then
      line = line:gsub("\n$", "")
      remember(line)
    else
      io.stdout:write(cancelled and "^C\n" or "\n")
    end
    return line, cancelled
  end
end

---@return bs.LineReader
function input.plain()
  local pending, ended = "", false
  return function()
    local pieces = {}
    while not ended and not pending:find("\n", 1, true) do
      local more = keyboard.read(4096)
      pieces[#pieces + 1] = pending
      pending = more or ""
      ended = not more
    end
    local piece, rest = pending:match "^([^\n]*)\n?(.*)"
    local line = table.concat(pieces) .. piece
    pending = rest
    if ended and line == "" then
      return nil, false
    end
    return line:gsub("^\239\187\191", ""):gsub("^#!.*", ""), false
  end
end

return input
