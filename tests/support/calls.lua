-- Counts the calls of tests/workloads/calls.c.

local bs = require "bpfscript"
local support = require "tests.support"

local calls = { path = support.workload "calls" }

local SIGUSR1 = 10

function calls.at(name)
  return ("uprobe:%s:%s"):format(calls.path, name)
end

-- Starts the workload, and returns once it waits for `calls.go`.
function calls.waiting(...)
  local command = support.start { calls.path, "wait", ... }
  support.eventually(function()
    return command:stdout():find "ready"
  end, "the workload")
  return command
end

function calls.go(command)
  command.child:kill(SIGUSR1)
end

-- Lets a waiting workload run to its end, and returns what it printed as a number.
function calls.finish(command)
  calls.go(command)
  local ended = command:finish()
  assert(ended.status == 0, ended.stderr)
  return tonumber(ended.stdout:match "ready\n(%d*)")
end

-- Counts what the workload does once it has started up. Returns the counts, and the number that it printed.
function calls.count(options, ...)
  local command = calls.waiting(...)
  options.pid = command.pid
  local session = support.closing(bs.counters(options)):start()
  local printed = calls.finish(command)
  return session:stop():read(), printed
end

-- A field of the rows of one event, by their keys.
function calls.by_key(result, field, event)
  local found = {}
  for _, row in ipairs(result.rows) do
    if row.key and row.event == (event or result.rows[1].event) then
      found[row.key] = row[field]
    end
  end
  return found
end

return calls
