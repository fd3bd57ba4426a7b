-- How much time an off-CPU recording with the default settings leaves under [lost], on workloads that flood it.
local bench = require "tests.bench.support"
local lists = require "bpfscript.util.lists"
local postgres = require "tests.support.postgres"
local recordings = require "tests.bench.support.recordings"
local support = require "tests.support"
local waits = require "tests.support.waits"

local SECONDS, SIGINT = 4, 2

local function percent_lost(profile)
  return 100 * profile:filter({ frame = { "[lost]", "[unreadable]" } }).total / profile.total
end

-- `words` gives the rest of record.lua's command line.
local function measure(workload, words)
  bench.limit {
    { work = ("Time lost by `record.lua --off-cpu` of %s"):format(workload), unit = "%", target = 0.1 },
    { work = "The same, of the blocked time", unit = "%", target = 0.1 },
    rounds = 3,
    measure = function()
      local profile = recordings.of(words())
      return percent_lost(profile), percent_lost(profile:filter { state = "blocked" })
    end,
  }
end

measure("`make -j2`", function()
  return recordings.build(SECONDS)
end)

measure("10,000 new threads", function()
  return lists.extend({ "--" }, waits.argv("crowd", 10000, 2000))
end)

local server = postgres.start()
local function pgbench(...)
  return server.client("pgbench", ...)
end
support.must(pgbench("-i", "postgres"))
measure("PostgreSQL under `pgbench -c3`, with `--wakers`", function()
  return lists.extend({ "--wakers", "-p", server.pid, "--" }, pgbench("-c3", "-T", SECONDS, "postgres"))
end)
server:finish(SIGINT)
