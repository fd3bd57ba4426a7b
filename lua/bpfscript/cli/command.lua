-- The bpfscript command: picks what to run, and turns its outcome into a message and an exit status.

local bs = require "bpfscript"
local errors = require "bpfscript.util.errors"
local host_services = require "bpfscript.system.host_services"
local library = require "bpfscript.core.library"
local lists = require "bpfscript.util.lists"
local wait = require "bpfscript.system.wait"

local command = {}

local script = bs.script

---What host/cli/ offers.
---@class bs.Host: bs.HostServices
---@field catch_signals fun(): integer
---@field clear_signals fun(): integer?
---@field spend_ctrl_c fun(): boolean
---@field open_editor fun(history_size: integer): bs.Editor

local STATUS = { help = 0, usage = 2, interrupted = 130 }
local EPIPE, STATUS_BROKEN_PIPE = 32, 141
local MAX_SCRIPT_BYTES = 16 * 1024 * 1024

---The default paths start with the current folder, where anyone may have left a module for root to load.
---@param path string
---@return string
local function absolute_only(path)
  local kept = {}
  for entry in path:gmatch "[^;]+" do
    if entry:find "^/" then
      kept[#kept + 1] = entry
    end
  end
  return table.concat(kept, ";")
end

---A shipped script's name always means that script, whatever the current folder holds.
---@param name string
---@return string source
local function find_script(name)
  local source = script.source(name)
  if source then
    return source
  end
  local file, failure = require("bpfscript.core.files").read(name, MAX_SCRIPT_BYTES)
  if errors.is(failure, "not_found") and not name:find "/" then
    local hint = require("bpfscript.util.suggest").hint(name:gsub("%.lua$", "") .. ".lua", script.shipped())
    errors.raise("usage", ("no script named %s"):format(name), hint or "bpfscript --help lists them")
  end
  return (assert(file, failure))
end

---@param source string
---@param chunk_name string
---@param arguments string[]
---@param scope? bs.Scope  gets the chunk's top-level locals
---@return fun(): integer  runs it; the status is what the chunk returns, if that is a number
local function prepare(source, chunk_name, arguments, scope)
  local chunk, complaint = load(source, chunk_name, "t")
  if not chunk then
    error(errors.new("bad_data", complaint --[[@as string]]))
  end
  local runnable = scope and scope:load(source, chunk_name, true) or chunk
  rawset(arguments, 0, chunk_name:sub(2))
  rawset(_G, "arg", arguments)
  return function()
    script.has_help = false
    -- unpack() has room for a few thousand values; `arg` holds them all.
    local status = runnable(unpack(arguments, 1, math.min(#arguments, 1000)))
    if type(status) ~= "number" then
      return 0
    end
    -- The system keeps one byte, in which a count of 256 failures would pass for success.
    local fits = status >= 0 and status <= 255
    return fits and math.ceil(status) or 255
  end
end

---@param words string[]  a script or -e with code, then the arguments
---@param scope? bs.Scope
---@return fun(): integer
local function prepare_words(words, scope)
  local first = table.remove(words, 1)
  if first == "-e" then
    if not words[1] then
      script.usage "-e needs Lua code"
    end
    local code = table.remove(words, 1)
    return prepare(code, "=(command line)", words, scope)
  elseif first:find "^%-" then
    local named = lists.filter(words, script.source)[1]
    local hint = named and ("a script's flags follow its name: bpfscript %s %s"):format(named, first)
    errors.raise("usage", ("unknown option '%s'"):format(first), hint or "see --help")
  end
  return prepare(find_script(first), "@" .. first, words, scope)
end

---@param failure any
---@return any
local function with_traceback(failure)
  if errors.is(failure) then
    return failure
  end
  -- The frames that ran the script tell its author nothing.
  local traceback = debug.traceback(tostring(failure), 2)
  return (traceback:gsub("in function 'runnable'\n\tbpfscript/cli/command%.lua.*", "in main chunk"))
end

---@param words string[]  what to run first, if anything
---@param host bs.Host
---@return integer status
local function open_repl(words, host)
  -- Ctrl-C ends a whole input here, so that the next one need not kill the REPL.
  wait.set_interrupt_source(host.catch_signals)
  local scope = require("bpfscript.cli.repl.scopes").new()
  if words[1] then
    local ok, failure = xpcall(prepare_words(words, scope), with_traceback)
    if not ok then
      command.report(failure --[[@as string]])
    end
  end
  return require("bpfscript.cli.repl").run(host, scope, command.report)
end

---@param words string[]
---@param host bs.Host
---@return integer status
local function dispatch(words, host)
  local first = words[1]
  if first == nil or first == "-i" then
    table.remove(words, 1)
    return open_repl(words, host)
  elseif first == "-h" or first == "--help" or first == "help" and not words[2] then
    print(require("bpfscript.cli.command_help").text())
  elseif first == "help" and script.source(words[2]) then
    return prepare_words { words[2], "--help" }()
  elseif first == "--version" or first == "-V" or first == "version" then
    print("bpfscript " .. bs.version)
  elseif first == "--source" then
    local source = script.source(words[2] or "")
    if not source then
      script.usage "--source needs a shipped script's name"
    end
    io.stdout:write(source)
  else
    return prepare_words(words)()
  end
  return 0
end

---@param log string
local function print_lines(log)
  for line in log:gmatch "[^\n]+" do
    io.stderr:write(bs.text.printable((line:gsub("\t", "  "))), "\n")
  end
end

---@param failure bs.Error|string
---@return integer status
function command.report(failure)
  -- A message on the alternate screen would vanish with it.
  local terminal = package.loaded["bpfscript.system.terminal"]
  if terminal then
    terminal.release()
  end
  io.stdout:flush()
  if type(failure) == "string" then
    print_lines("bpfscript: " .. failure)
    return 1
  elseif failure.errno == EPIPE then
    return STATUS_BROKEN_PIPE
  elseif failure.kind == "help" then
    print(failure.message)
  else
    if script.verbose and failure.detail then
      print_lines(failure.detail)
    end
    io.stderr:write("bpfscript: ", bs.text.printable(failure.message), "\n")
    if failure.excerpt then
      print_lines(failure.excerpt)
    end
    if failure.hint then
      print_lines("hint: " .. failure.hint)
    end
  end
  return failure.status or STATUS[failure.kind] or 1
end

---@param words string[]
---@param host bs.Host
---@return integer status
function command.main(words, host)
  package.path, package.cpath = absolute_only(package.path), absolute_only(package.cpath)
  wait.set_interrupt_source(host.catch_signals, host.spend_ctrl_c)
  host_services.raise_priority = host.raise_priority
  host_services.trim_heap = host.trim_heap
  host_services.catch_user_signal = host.catch_user_signal
  host_services.take_user_signal = host.take_user_signal
  rawset(_G, "bs", bs)

  local ok, outcome = xpcall(dispatch, with_traceback, words, host)
  if script.verbose then
    print_lines(library.take_libbpf_log() or "")
  end
  return ok and outcome or command.report(outcome --[[@as string]])
end

return command
