-- The other specs here rely on exact counts, and on peers to compare with.
local support = require "tests.support"

local function output(command)
  return support.must { "sh", "-c", command .. " 2>&1" }
end

local function instructions(options, turns)
  local perf = ('"$BPFSCRIPT_PEERS/perf" stat -x, %s -e instructions:u '):format(options)
  local row = output(perf .. ("luajit -joff -e 'for _ = 1, %d do end'"):format(turns))
  return assert(tonumber(row:match "^%d+"), row)
end

describe("the arm64 guest", function()
  it("counts a whole number of instructions for each turn of a loop", function()
    local per_turn = (instructions("", 2e7) - instructions("", 1e7)) / 1e7
    assert.is_true(per_turn > 1)
    assert.near(math.floor(per_turn + 0.5), per_turn, 0.02)
  end)

  it("has a perf that counts through BPF", function()
    assert.near(1, instructions("--bpf-counters", 1e7) / instructions("", 1e7), 0.05)
  end)

  it("has a bpftool with skeletons", function()
    assert.matches("skeletons", output '"$BPFSCRIPT_PEERS/bpftool" version')
  end)
end)
