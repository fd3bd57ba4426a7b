-- place: arm64
-- What causes add to the cost of recording a switch. All that the machine does counts, the recorder's threads too.
local bench = require "tests.bench.support"
local lists = require "bpfscript.util.lists"
local support = require "tests.support"

local perf = bench.peers .. "/perf"
local record = { support.binary, "record.lua", "--off-cpu", "-q", "-o", support.folder() .. "/out.pb.gz" }

local function ping_pong(tool, turns)
  local argv = lists.extend({ unpack(tool) }, { perf, "bench", "sched", "pipe", "--loop", turns })
  return bench.instructions(support.must, argv)
end

-- Two lengths, so that starting drops out. The first run reads the files from the machine.
local function instructions_per_switch(tool)
  ping_pong(tool, 1)
  local few_instructions, few_switches = ping_pong(tool, 5000)
  local instructions, switches = ping_pong(tool, 45000)
  return (instructions - few_instructions) / (switches - few_switches)
end

local unmeasured = instructions_per_switch {}

local function added_with(...)
  return instructions_per_switch(lists.extend({ unpack(record) }, { ... })) - unmeasured
end

bench.compare {
  {
    work = "Instructions added to a switch by `record.lua --off-cpu`",
    unit = "instructions",
    target = 1.1,
    ceiling = 1.25,
  },
  peer = "with `--no-causes`",
  rounds = 1,
  ours = function()
    return added_with "--"
  end,
  theirs = function()
    return added_with("--no-causes", "--")
  end,
}
