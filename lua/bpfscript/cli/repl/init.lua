-- The REPL: reads Lua, runs it and prints its values.

local bs = require "bpfscript"
local errors = require "bpfscript.util.errors"
local input = require "bpfscript.cli.repl.input"
local poll = require("bpfscript.core.wait").poll
local scopes = require "bpfscript.cli.repl.scopes"
local show = require "bpfscript.cli.repl.show"
local terminal = require "bpfscript.core.terminal"
local wait = require "bpfscript.system.wait"

local repl = {}

local CHUNK_NAME = "=prompt"
local SIGINT, SIGNAL_STATUS = 2, 128
local INSTRUCTIONS_PER_CHECK = 20000
-- A loop that measures comes to a wait within this time, and ends there with its results.
local GRACE_SECONDS = 0.2

---@param scope bs.Scope
---@param source string
---@return function? chunk
---@return string? complaint  neither, if more lines may complete it
local function compile(scope, source)
  local expression, first_complaint = scope:load("return " .. source, CHUNK_NAME)
  if expression then
    return expression
  end
  local statement, complaint = scope:load(source, CHUNK_NAME)
  if statement or (first_complaint .. "\n" .. complaint .. "\n"):find "near '<eof>'\n" then
    return statement
  end
  -- `1 + + 2` is a faulty expression rather than a statement that starts badly.
  local as_expression = not source:find "^%s*[%a_]"
  return nil, as_expression and first_complaint or complaint
end

---Lets Ctrl-C end code that never waits. Only the user's own code is cut short, never the library's.
---@param interrupts integer
local function watch_for_interrupt(interrupts)
  local seen
  local function stop_in_users_code()
    if not wait.interrupted() and not debug.getinfo(2, "S").source:find "^@bpfscript/" then
      errors.raise("interrupted", "interrupted")
    end
  end
  debug.sethook(function()
    seen = seen or poll({ interrupts }, 0)[interrupts] and wait.now()
    if seen and wait.now() > seen + GRACE_SECONDS and not wait.interrupted() then
      debug.sethook(stop_in_users_code, "", 1)
    end
  end, "", INSTRUCTIONS_PER_CHECK)
end

---A mistake in what was just typed needs no traceback; one in a file does.
---@param failure any
---@return bs.Error|string
local function explain(failure)
  if errors.is(failure) then
    return failure
  end
  local message = tostring(failure)
  return message:find "^%S+%.lua:%d+:" and debug.traceback(message, 2) or (message:gsub("^prompt:1: ", ""))
end

---A terminal echoes "^C" where the next line would start.
---@param interrupted boolean
local function newline_after_ctrl_c(interrupted)
  if interrupted and terminal.present() then
    io.stdout:write "\n"
  end
end

---@param scope bs.Scope
local function print_values(scope, ...)
  newline_after_ctrl_c(wait.interrupted())
  if select("#", ...) > 0 then
    io.stdout:write(show.values(...), "\n")
    rawset(_G, "_", (...) == nil and scope:get "_" or (...))
  end
end

---@param scope bs.Scope
---@param read bs.LineReader
---@return function? chunk  nil at the end of the input
local function read_chunk(scope, read)
  local source
  while true do
    local line, cancelled = read(source and ">> " or "> ")
    if wait.interrupted() or not (line or cancelled or source) then
      return nil
    elseif not line and not cancelled then
      error(errors.new("bad_data", "the input ended in the middle of a statement"))
    end
    if source and line then
      source = source .. "\n" .. line
    else
      -- Ctrl-C gives no line, and so drops the unfinished statement.
      source = line
    end
    local chunk, complaint = compile(scope, source or "")
    if chunk then
      return chunk
    elseif complaint then
      error(complaint, 0)
    end
  end
end

---@param subject any
local function help(subject)
  print(require("bpfscript.cli.repl.help").about(subject))
end

---@param host bs.Host
---@param scope bs.Scope
---@param report fun(failure: bs.Error|string): integer
---@return integer status  where the input is not typed, that of its first error, at which it stops
function repl.run(host, scope, report)
  local typed, interrupts = terminal.present(), host.catch_signals()
  local read = typed and input.edited(host, scope) or input.plain()
  -- A compiled loop runs no hooks.
  jit.off()
  jit.flush()
  scopes.guard(bs, "bs")
  rawset(_G, "help", rawget(_G, "help") or help)
  if typed then
    print(("bpfscript %s. The module is `bs`; help() shows the reference; Ctrl-D leaves."):format(bs.version))
  end

  local function step()
    local chunk = read_chunk(scope, read)
    if chunk then
      watch_for_interrupt(interrupts)
      print_values(scope, chunk())
    end
    return chunk ~= nil or wait.interrupted()
  end

  local more = true
  while true do
    local signal = host.clear_signals()
    wait.clear_interrupt()
    if signal and (signal ~= SIGINT or not typed) then
      return SIGNAL_STATUS + signal
    elseif not more then
      return 0
    end
    local ok, outcome = xpcall(step, explain)
    debug.sethook()
    newline_after_ctrl_c(errors.is(outcome, "interrupted"))
    io.stdout:flush()
    more = not ok or outcome
    local status = not ok and report(outcome --[[@as string]])
    if status and not typed then
      return status
    end
  end
end

return repl
