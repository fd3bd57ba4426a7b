-- Which files are opened, and which opens fail? A negative result is an error number.
--   bpfscript examples/opensnoop.lua [PID]
local bs = require "bpfscript"

local session = bs.trace {
  at = "syscall:open*",
  fields = { path = "str(filename)", result = "retval" },
  pid = arg[1] and (tonumber(arg[1]) or bs.script.usage "expected a process id"),
}
local opens = session:events()
local output, printable = bs.output(), bs.text.printable

output:print "    PID  COMM             RESULT  PATH"
for open in opens do
  local path = printable(open.path or "?")
  output:print(("%7d  %-15s  %6s  %s"):format(open.pid, printable(open.comm), open.result or "?", path))
end
bs.script.notes(session:read().warnings)
