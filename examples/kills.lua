-- Who sends which signal to whom? It attaches an object of its own, and prints each event until Ctrl-C.
--   make examples && bpfscript examples/kills.lua build/examples/kills.bpf.o
local bs = require "bpfscript"

if not arg[1] then
  bs.script.usage "expected OBJECT"
end

bs.with(bs.object(arg[1]), function(object)
  local session = object:attach():start()
  io.stderr:write "waiting for signals\n"
  for kill in session:events("kills", "struct event") do
    print(
      ("%s(%d) sent signal %d to %d"):format(
        bs.text.printable(kill.comm),
        kill.sender,
        kill.signal,
        kill.target
      )
    )
  end
  for _, warning in ipairs(session:read().warnings) do
    io.stderr:write(warning, "\n")
  end
end)
