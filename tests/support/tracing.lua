-- Runs commands under traces.

local bs = require "bpfscript"
local support = require "tests.support"

local tracing = {}

tracing.CALLS, tracing.TRACED = support.workload "calls", support.workload "traced"

function tracing.open(options, argv)
  options.child = support.closing(bs.spawn(bs.lists.map(argv, tostring)))
  return support.closing(bs.trace(options))
end

-- Gives all the events of a command, and the result.
function tracing.events(options, argv)
  local session = tracing.open(options, argv)
  local events = support.all(session:events())
  assert(options.child:wait() == 0, "the workload failed")
  return events, session:read()
end

-- One field of each event, with false for nil.
function tracing.column(events, name)
  return bs.lists.map(events, function(event)
    return event[name] or false
  end)
end

-- The names of a stack, root first.
function tracing.names(stack)
  return table.concat(tracing.column(stack, "name"), ";")
end

-- Lets a command run from its start to its end while this process is stopped. Gives the session, stopped.
function tracing.unattended(options, argv)
  local gate = support.folder() .. "/gate"
  support.must { "mkfifo", gate, gate .. ".back" }
  local session = tracing.open(options, { "sh", "-c", ': < "$0"; "$@"; : > "$0.back"', gate, unpack(argv) })
  session:start()
  support.stopped_during((": > %s; : < %s.back"):format(gate, gate))
  options.child:wait()
  return session:stop()
end

return tracing
