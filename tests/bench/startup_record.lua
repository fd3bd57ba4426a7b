-- From start to end of the shortest off-CPU recording, beside perf built with its skeletons.
local bench = require "tests.bench.support"
local support = require "tests.support"

local folder = support.folder()

bench.compare {
  { work = "Time of `record.lua --off-cpu -- true`", unit = "ns", target = 0.5, ceiling = 1.25 },
  { work = "The same, peak memory", unit = "bytes", target = 1, ceiling = 1.4 },
  peer = "`perf record --off-cpu`",
  ours = function()
    return bench.command(support.bpfscript { "record.lua", "--off-cpu", "--", "true", cwd = folder })
  end,
  theirs = function()
    -- perf keeps copies of binaries under HOME.
    local perf = bench.peers .. "/perf"
    return bench.command { perf, "record", "--off-cpu", "--", "true", cwd = folder, env = { HOME = folder } }
  end,
}
