-- For specs of counters: stat.lua's rows, processes that fault a known number of times, and cgroups.

local bs = require "bpfscript"
local cgroups = require "bpfscript.system.cgroups"
local lfs = require "lfs"
local support = require "tests.support"

local counting = { faults = support.workload "faulting" }

local SIGUSR1 = 10

-- The command line of stat.lua with flags that are split at spaces, and then whole words.
function counting.argv(flags, ...)
  local argv = { support.binary, "stat.lua", env = { LC_ALL = "C", PERF_CONFIG = "/dev/null" } }
  for word in flags:gmatch "%S+" do
    argv[#argv + 1] = word
  end
  for _, word in ipairs { ... } do
    argv[#argv + 1] = word
  end
  return argv
end

function counting.stat(flags, ...)
  return support.run(counting.argv(flags, ...))
end

-- The objects of a run with -j that must succeed and print nothing else. `value` is a number, if counted.
function counting.rows(flags, ...)
  local result = counting.stat("-j " .. flags, ...)
  assert(result.status == 0, result.stderr)
  local rows = support.json_lines(result.stderr)
  for _, row in ipairs(rows) do
    row.value = tonumber(row["counter-value"])
  end
  return rows
end

-- A shell command that ends once the stat.lua that started it has printed an interval, and so is counting.
counting.AWAIT_INTERVAL = "until [ -s /dev/stderr ]; do :; done"

function counting.column(rows, key)
  local values = {}
  for index, row in ipairs(rows) do
    values[index] = row[key]
  end
  return values
end

-- A process with `count` threads besides its first. In each `round()`, each of them faults `pages` times.
-- `round_command` does the same from a shell.
function counting.workers(count, pages)
  local process = support.start { counting.faults, "threads", count, pages }
  support.eventually(function()
    return process:stdout() ~= ""
  end, "the workers")
  function process.round()
    local before = process:stdout()
    process.child:kill(SIGUSR1)
    support.eventually(function()
      return process:stdout() ~= before
    end, "a round")
  end
  local script = 'f=%s; n=$(wc -l <$f); kill -USR1 %d; while [ "$(wc -l <$f)" = "$n" ]; do sleep 0.02; done'
  process.round_command = script:format(process.out, process.pid)
  -- The first round also faults in the code.
  process.round()
  return process
end

-- A new cgroup, which goes when the spec ends. `run(pages)` is a shell command that faults in it.
function counting.cgroup(name)
  local path = cgroups.hierarchy().path .. "/" .. name
  assert(lfs.mkdir(path))
  support.defer(function()
    support.eventually(function()
      return lfs.rmdir(path) or not support.exists(path)
    end, "the cgroup to empty")
  end)
  local function run(pages)
    return ("sh -c 'echo $$ >%s/cgroup.procs; exec %s now %d'"):format(path, counting.faults, pages)
  end
  return { name = name, path = path, run = run }
end

function counting.unique_name()
  return ("bpfscript-stat-%.0f"):format(bs.now() * 1e6)
end

-- Starting a process costs some faults of its own.
function counting.assert_faults(expected, actual, slack)
  assert(
    actual and actual >= expected and actual <= expected + (slack or 400),
    ("expected %d faults, not %s"):format(expected, tostring(actual))
  )
end

return counting
