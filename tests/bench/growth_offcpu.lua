-- Recording a process with many sleeping threads, from start to the written file.
local bench = require "tests.bench.support"
local bs = require "bpfscript"
local support = require "tests.support"
local waits = require "tests.support.waits"

local SECONDS, SIGKILL = 1, 9
local path = support.folder() .. "/crowd.pb.gz"

bench.growth {
  { work = "`record.lua --off-cpu -p PID`, time beyond `--duration`", unit = "ns" },
  { work = "The same, peak memory", unit = "bytes" },
  noun = "threads",
  rounds = 3,
  sizes = { 1000, 10000 },
  measure = function(threads)
    local crowd = waits.start("crowd", threads)
    local nanoseconds, bytes = bench.command(
      support.bpfscript { "record.lua", "--off-cpu", "-p", crowd.pid, "--duration", SECONDS, "-o", path }
    )
    crowd:finish(SIGKILL)
    assert(#bs.load(path):filter({ frame = "first_sleeper" }):group "tid" == threads, "threads are missing")
    return nanoseconds - SECONDS * 1e9, bytes
  end,
}
