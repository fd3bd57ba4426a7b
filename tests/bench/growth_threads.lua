-- Counting every thread of a process, and printing a row for each.
local bench = require "tests.bench.support"
local support = require "tests.support"

local processes = {}

local function start(threads)
  local process = support.start { support.workload "faulting", "idle", threads }
  support.eventually(function()
    return process:stdout() ~= ""
  end, "the threads")
  return process
end

bench.growth {
  { work = "`stat.lua -p PID --per-thread`, time", unit = "ns" },
  { work = "The same, memory", unit = "bytes" },
  noun = "threads",
  sizes = { 1000, 10000 },
  measure = function(threads)
    processes[threads] = processes[threads] or start(threads)
    local pid = processes[threads].pid
    return bench.command(support.bpfscript { "stat.lua", "-e", "cs", "--per-thread", "-p", pid, "true" })
  end,
}
