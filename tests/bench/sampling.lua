-- What sampling a BPF program costs it, and the whole job beside perf record and perf report.
local bench = require "tests.bench.support"
local bs = require "bpfscript"
local programs = require "tests.support.programs"
local support = require "tests.support"

local object = programs.load "known"
local program = object:program "large"

local function nanoseconds_per_run()
  return object:run({ program = "large", runs = 200000 }).nanoseconds
end

local session = support.closing(bs.oncpu { program = program })
bench.compare {
  peer = "nothing attached",
  rounds = 21,
  ours = function()
    session:start()
    local nanoseconds = nanoseconds_per_run()
    session:stop()
    return nanoseconds
  end,
  theirs = nanoseconds_per_run,
  { work = "A run of a program, sampled at 4,000 Hz", unit = "ns", target = 1.1 },
}

local data = support.folder() .. "/perf.data"
local by_perf = 'perf record -a -g -N -B -F 4000 -o "$0" -- "$@" && perf report -i "$0" --stdio --sort sym'
bench.compare {
  peer = "`perf record` and `report`",
  rounds = 7,
  ours = function()
    return bench.command(
      support.bpfscript { "profile.lua", "--prog", program.id, "--", programs.driver(program, 200000) }
    )
  end,
  theirs = function()
    return bench.command { "sh", "-c", by_perf, data, programs.driver(program, 200000) }
  end,
  { work = "`profile.lua` on 200,000 runs", unit = "ns", target = 1 },
  { work = "The same, peak memory", unit = "bytes", target = 1 },
}
