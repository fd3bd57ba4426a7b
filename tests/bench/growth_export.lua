-- What one read of export.lua costs, with 200 and 2,000 programs and with 50 and 500 cgroups.
local bench = require "tests.bench.support"
local bs = require "bpfscript"
local counting = require "tests.support.counting"
local support = require "tests.support"

local PROGRAMS_IN_OBJECT, READS = 5, 10

local function cpu_time_of_a_read(options)
  local session = support.closing(bs.metrics(options)):start()
  local began = os.clock()
  for _ = 1, READS do
    session:take()
  end
  local nanoseconds = (os.clock() - began) / READS * 1e9
  support.clean_up()
  return nanoseconds
end

bench.growth {
  { work = "CPU time of a read by `export.lua`", unit = "ns", ceiling = 12 },
  noun = "programs",
  rounds = 5,
  sizes = { 200, 2000 },
  measure = function(size)
    for _ = 1, size / PROGRAMS_IN_OBJECT do
      support.closing(bs.object(support.workload "lookup.bpf.o"))
    end
    return cpu_time_of_a_read { program = "all" }
  end,
}

bench.growth {
  { work = "CPU time of a read by `export.lua`", unit = "ns" },
  noun = "cgroups",
  rounds = 5,
  sizes = { 50, 500 },
  measure = function(size)
    local top = counting.cgroup(counting.unique_name()).name
    for index = 2, size do
      counting.cgroup(top .. "/" .. index)
    end
    return cpu_time_of_a_read { cgroup = "^" .. top }
  end,
}
