-- Which commands start, and with which arguments? Until Ctrl-C:
--   bpfscript examples/execsnoop.lua
local bs = require "bpfscript"

-- This tracepoint comes once the exec has succeeded, so the command line is that of the new program.
local session = bs.trace { at = "tracepoint:sched:sched_process_exec", fields = "uid, filename, cmdline" }
local execs = session:events()
local output, printable = bs.output(), bs.text.printable

output:print "    PID    UID  FILE                      COMMAND"
for exec in execs do
  local file, command = printable(exec.filename), printable(exec.cmdline or "?")
  output:print(("%7d  %5d  %-24s  %s"):format(exec.pid, exec.uid, file, command))
end
bs.script.notes(session:read().warnings)
