-- All the CPU time that recording a command costs, beside perf built with its skeletons. Both have their default
-- settings, and their own process counts from its start to the written file.
local bench = require "tests.bench.support"
local lists = require "bpfscript.util.lists"
local support = require "tests.support"

local SWITCHES = 1000000
local folder, perf = support.folder(), bench.peers .. "/perf"

-- On one CPU, each trip of a message between the two processes takes two switches.
local cpu = support.read("/proc/self/status"):match "Cpus_allowed_list:%s*(%d+)"
local PING_PONG = { "taskset", "-c", cpu, perf, "bench", "sched", "pipe", "--loop", SWITCHES / 2 }

local function cpu_time_of_a_switch(...)
  local argv = lists.extend({ ... }, PING_PONG)
  -- perf keeps copies of binaries under HOME.
  argv.cwd, argv.env = folder, { HOME = folder }
  return function()
    return select(3, bench.command(argv)) / SWITCHES
  end
end

bench.compare {
  {
    work = "CPU time that `record.lua --off-cpu` adds to each of a million switches",
    unit = "ns",
    target = 1,
  },
  peer = "`perf record --off-cpu`",
  rounds = 5,
  ours = cpu_time_of_a_switch(support.binary, "record.lua", "--off-cpu", "--"),
  theirs = cpu_time_of_a_switch(perf, "record", "--off-cpu", "--"),
  baseline = cpu_time_of_a_switch(),
}

bench.compare {
  {
    work = "CPU time that `record.lua --off-cpu --timeline` adds to each of a million switches",
    unit = "ns",
    target = 1,
  },
  peer = "`perf sched record`",
  rounds = 5,
  ours = cpu_time_of_a_switch(support.binary, "record.lua", "--off-cpu", "--timeline", "--"),
  theirs = cpu_time_of_a_switch(perf, "sched", "record", "--"),
  baseline = cpu_time_of_a_switch(),
}
