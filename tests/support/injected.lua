-- Runs the scripts that need tests/workloads/injector.c, on one of the kinds in session_kinds.lua.

local bs = require "bpfscript"
local support = require "tests.support"

local injected = {}

-- A session on programs starts a thread if any process is in another network namespace, and the first thread
-- leaves memory behind for the next. So those kinds are kept from seeing the processes of other specs.
local APART = support.guest and {} or { "unshare", "--pid", "--kill-child", "--mount-proc" }

-- Gives the script's output.
function injected.run(script, name, ...)
  local words = bs.lists.extend({}, (name == "stats" or name == "probe") and APART or {})
  local preload = "LD_PRELOAD=" .. support.workload "injector"
  local command = support.start(bs.lists.extend(words, { "env", preload, support.binary, script, name, ... }))
  -- On a slow machine this can outlast the patience of `finish`. The job has a time limit of its own.
  command.child:wait()
  local result = command:finish()
  assert(result.status == 0, ("%s %s: status %d\n%s"):format(script, name, result.status, result.stderr))
  return result.stdout
end

-- Raises unless each failing step gives a clear error or a right result, and no leak.
function injected.fail_each_step(name)
  local output = injected.run("tests/support/failing_steps.lua", name)
  local complaints, tally = output:match "^(.-)([^\n]*)\n$"
  assert(complaints == "", complaints)
  assert(bs.json.decode(tally).refused >= 30, tally)
end

return injected
