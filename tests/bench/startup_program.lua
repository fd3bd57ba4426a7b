-- From start to end of a measurement of one program, beside the time that bpftrace takes to start and stop.
local bench = require "tests.bench.support"
local bs = require "bpfscript"
local support = require "tests.support"

local program = support.closing(bs.object(support.workload "known.bpf.o")):program "small"

bench.compare {
  { work = "Time of `stat.lua --prog ID -- true`", unit = "ns", target = 0.2 },
  rounds = 7,
  peer = "bpftrace starting",
  ours = function()
    return (bench.command(support.bpfscript { "stat.lua", "--prog", program.id, "--", "true" }))
  end,
  theirs = function()
    return (bench.command { "bpftrace", "-e", "BEGIN { exit(); }" })
  end,
}
