-- place: arm64
-- The instructions from start to end of the shortest count, less those of a command that does nothing.
local bench = require "tests.bench.support"
local programs = require "tests.support.programs"
local support = require "tests.support"

local id = programs.load("known"):program("small").id
local perf, bpftool = bench.peers .. "/perf", bench.peers .. "/bpftool"

local function counted(argv)
  -- The first run reads the files from the machine.
  support.must(argv)
  return function()
    return (bench.instructions(support.must, argv))
  end
end

local function compare(flags, peer, ceiling, theirs)
  local work = ("Instructions from start to end of `stat.lua %s-- true`"):format(flags)
  local ours = { support.binary, "stat.lua" }
  for word in (flags .. "-- true"):gmatch "%S+" do
    ours[#ours + 1] = word == "ID" and id or word
  end
  bench.compare {
    { work = work, unit = "instructions", target = 1, ceiling = ceiling },
    peer = ("`%s`"):format(peer),
    rounds = 3,
    ours = counted(ours),
    theirs = counted(theirs),
    baseline = counted { "true" },
  }
end

local profile = { bpftool, "prog", "profile", "id", id, "duration", 0, "cycles", "instructions" }
compare("--prog ID ", "bpftool prog profile", 3.9, profile)
compare("--prog ID ", "perf stat -b", 16, { perf, "stat", "-b", id, "-e", "cycles,instructions", "true" })
compare("", "perf stat", 5.2, { perf, "stat", "true" })
compare("--bpf-counters ", "perf stat --bpf-counters", 14, { perf, "stat", "--bpf-counters", "true" })
