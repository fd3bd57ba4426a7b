-- place: arm64
-- The instructions that measuring adds to each run of a program, beside bpftool's and perf's.
-- All that the machine does meanwhile counts, the tool's own process too.
local bench = require "tests.bench.support"
local bs = require "bpfscript"
local programs = require "tests.support.programs"
local support = require "tests.support"

local object = programs.load "timing"
local program = object:program "empty"
local SIGINT = 2
-- These include the first two seconds of traffic, in which we wake most often to learn its pace.
local MILLISECONDS = 5000

local function paced(runs_a_second)
  local runs = runs_a_second / 1000
  local argv = { support.workload "paced", program.id, runs, MILLISECONDS }
  return function()
    return bench.instructions(support.must, argv) / (runs * MILLISECONDS)
  end
end

local function tight_loop()
  local runs = 100000
  return bench.instructions(object.run, object, { program = "empty", runs = runs }) / runs
end

-- Several rows have a side in common, and the guest counts exactly.
local function once(measure)
  local figure
  return function()
    figure = figure or measure()
    return figure
  end
end

local function under(command, traffic)
  return function()
    local tool = support.start(command)
    support.eventually(function()
      assert(not tool.child:ended(), tool:stderr())
      return programs.is_probed(program)
    end, "the probes")
    bs.sleep(0.5)
    local figure = traffic()
    assert(not tool.child:ended(), tool:stderr())
    tool:finish(SIGINT)
    return figure
  end
end

local function stat(...)
  return support.bpfscript { "stat.lua", "--prog", program.id, "--method", "probe", ... }
end

local function bpftool(...)
  return { bench.peers .. "/bpftool", "prog", "profile", "id", program.id, ... }
end

local function compare(about, peer, ours, theirs, baseline, rounds)
  about.work, about.unit = "Instructions added to a probed run, " .. about.work, "instructions"
  bench.compare { about, peer = peer, rounds = rounds or 1, ours = ours, theirs = theirs, baseline = baseline }
end

local BPFTOOL = "`bpftool prog profile`"

-- The peers have no default that is like ours, so they are asked for the events that we count.
local function compare_paced(runs_a_second, by_default, with_duty, beside_perf)
  local traffic, pace = paced(runs_a_second), bs.text.number(runs_a_second) .. " runs a second"
  local alone, ours = once(traffic), once(under(stat(), traffic))
  local theirs = once(under(bpftool("cycles", "instructions"), traffic))
  by_default.work, with_duty.work = pace, pace .. ", `--duty 1`"
  compare(by_default, BPFTOOL, ours, theirs, alone)
  if beside_perf then
    local perf = { bench.peers .. "/perf", "stat", "-b", program.id, "-e", "cycles,instructions" }
    beside_perf.work = pace
    compare(beside_perf, "`perf stat -b`", ours, under(perf, traffic), alone)
  end
  compare(with_duty, BPFTOOL, under(stat("--duty", 1), traffic), theirs, alone)
end

compare_paced(10000, { target = 1 }, { target = 0.05, ceiling = 0.45 }, { target = 1 })
compare_paced(100000, { target = 1 }, { target = 0.05 })

for _, events in ipairs { { "instructions" }, { "instructions", "cycles" } } do
  local list = table.concat(events, ",")
  local about = { work = ("a tight loop, `-e %s`"):format(list), target = 0.75 }
  compare(
    about,
    BPFTOOL,
    under(stat("-e", list), tight_loop),
    under(bpftool(unpack(events)), tight_loop),
    tight_loop,
    3
  )
end
