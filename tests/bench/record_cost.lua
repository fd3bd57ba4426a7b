-- What recording a compiler costs. Its stacks are deep, few of them repeat, and it has no frame pointers.
local bench = require "tests.bench.support"
local bs = require "bpfscript"
local compiler = require "tests.bench.support.compiler"
local lists = require "bpfscript.util.lists"
local support = require "tests.support"

local FREQUENCY = 5000
local COMPILE = compiler.COMMAND
local folder = compiler.folder()

-- It covers all threads, and all the processes that were waited for.
local function cpu_time(argv)
  -- perf keeps copies of binaries under HOME.
  argv.cwd, argv.env = folder, { HOME = folder }
  return (select(3, bench.command(argv)))
end

-- The CPU time of a tool that runs a shell script, without the script's own.
local function cpu_time_of_tool(tool, script)
  local both = cpu_time(lists.extend(tool, { "--", support.workload "timed", "inner", "sh", "-ec", script }))
  return both - tonumber(support.read(folder .. "/inner"):match "(%d+)\n")
end

local function record(script, ...)
  local nanoseconds = cpu_time_of_tool({ support.binary, "record.lua", "-o", "ours.pb.gz", ... }, script)
  return nanoseconds, bs.load(folder .. "/ours.pb.gz")
end

bench.compare {
  { work = "CPU time of `record.lua` on a compiler, at 5,000 Hz", unit = "ns", target = 0.2 },
  peer = "`perf record --call-graph dwarf` and `perf script --no-inline`",
  rounds = 5,
  ours = function()
    return (record(COMPILE, "-F", FREQUENCY))
  end,
  theirs = function()
    return cpu_time_of_tool({ "perf", "record", "--call-graph", "dwarf", "-F", FREQUENCY }, COMPILE)
      + cpu_time { "sh", "-c", "exec perf script --no-inline >/dev/null" }
  end,
}

-- What two more compilations add is free of the costs of starting. It includes saving their stacks.
bench.limit {
  {
    work = "CPU time of `record.lua` for each further sample of a compiler",
    unit = "ns",
    target = 10e3,
    ceiling = 22e3,
  },
  rounds = 3,
  measure = function()
    local short_time, short = record(COMPILE, "-F", FREQUENCY)
    local long_time, long = record((COMPILE .. "\n"):rep(3), "-F", FREQUENCY)
    return (long_time - short_time) / (long.count - short.count)
  end,
}

bench.limit {
  { work = "Time lost of compilers, at 50,000 samples a second", unit = "%", target = 1 },
  rounds = 3,
  measure = function()
    local _, profile = record(compiler.on_all_cpus(COMPILE))
    return compiler.percent_lost(profile)
  end,
}
