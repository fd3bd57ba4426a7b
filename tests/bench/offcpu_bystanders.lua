-- Recording one process beside many idle threads. Its waits are too frequent to be all sampled, so scans never rest.
-- None is long, so no reader process works, and our own CPU time is the whole cost.
local bench = require "tests.bench.support"
local bs = require "bpfscript"
local support = require "tests.support"
local waits = require "tests.support.waits"

local CROWDS, THREADS, SECONDS = 3, 10000, 2

local target = support.start(waits.argv("hot", 1000000000, 0))
for _ = 1, CROWDS do
  waits.ready(support.start(waits.argv("crowd", THREADS)))
end

bench.limit {
  {
    work = "Share of a CPU for `bs.offcpu` of one process, beside 30,000 idle threads",
    unit = "%",
    target = 2,
  },
  rounds = 3,
  measure = function()
    return bs.with(bs.offcpu { pid = target.pid }, function(session)
      session:start()
      bs.sleep(0.5)
      local before, began = os.clock(), bs.now()
      bs.sleep(SECONDS)
      assert(session:take().total > 0)
      return 100 * (os.clock() - before) / (bs.now() - began)
    end)
  end,
}
