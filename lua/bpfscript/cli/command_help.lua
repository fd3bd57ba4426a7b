-- The text of `bpfscript --help`, in a file of its own so that other runs do not compile it.

local bs = require "bpfscript"

local command_help = {}

local HELP = [[
Measure BPF programs, processes and waits, from the shell or from Lua.

Usage: bpfscript SCRIPT [ARGS]    run a shipped script by name, or a file of your own by path
       bpfscript -e CODE [ARGS]   run Lua code, with the module as `bs`
       bpfscript [-i SCRIPT ...]  open a Lua REPL, after the script if one is given
       bpfscript --source SCRIPT  print a shipped script, to copy and change
       bpfscript --version

Shipped scripts (each has a --help):
%s

Examples:
   bpfscript list.lua
   bpfscript stat.lua --prog 42 --duration 5s
   bpfscript -e 'print(bs.programs { type = "xdp" })']]

---@return string
function command_help.text()
  local rows = bs.lists.map(bs.script.shipped(), function(name)
    return { " ", name, assert(bs.script.source(name)):match "^%-%- ([^\n]*)" }
  end)
  return HELP:format(bs.text.table({ "", "", "" }, rows))
end

return command_help
