-- How late record.lua begins and ends on a machine whose CPUs are all taken.
local bench = require "tests.bench.support"
local bs = require "bpfscript"
local support = require "tests.support"

local BUSY_THREADS, SECONDS = 64, 1

local path = support.folder() .. "/a.pb.gz"
for _ = 1, BUSY_THREADS do
  support.closing(bs.spawn { "sh", "-c", "while :; do :; done" }):start()
end

bench.limit {
  {
    work = "Time until `record.lua --off-cpu -a` records, beside 64 busy threads",
    unit = "ns",
    target = 2e9,
  },
  { work = "The same, from the end of `--duration` until the file is there", unit = "ns", target = 1e9 },
  rounds = 7,
  measure = function()
    local words = { support.binary, "record.lua", "-q", "--off-cpu", "-a", "--duration", SECONDS, "-o", path }
    local child = support.closing(bs.spawn(words))
    local launched = bs.wall_clock()
    assert(child:wait() == 0)
    local ended = bs.wall_clock()
    local began = bs.load(path).window.start
    return (began - launched) * 1e9, (ended - began - SECONDS) * 1e9
  end,
}
