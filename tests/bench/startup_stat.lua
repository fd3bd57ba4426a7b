-- From start to end of counting a command that does nothing, beside the installed perf.
local bench = require "tests.bench.support"
local support = require "tests.support"

bench.compare {
  { work = "Time of `stat.lua -- true`", unit = "ns", target = 1, ceiling = 1.15 },
  peer = "Debian's `perf stat`",
  rounds = 101,
  ours = function()
    return (bench.command(support.bpfscript { "stat.lua", "--", "true" }))
  end,
  theirs = function()
    return (bench.command { "perf", "stat", "--", "true" })
  end,
}
