local counting = require "tests.support.counting"
local support = require "tests.support"
local trees = require "tests.support.sysfs_trees"

local function loop(turns)
  return "luajit", "-joff", "-e", ("for _ = 1, %d do end"):format(turns)
end

describe("stat.lua on a PMU", function()
  it("counts the instructions that perf counts", function()
    local argv = counting.argv("-x, -e instructions:u", loop(1e7))
    argv[1], argv[2] = os.getenv "BPFSCRIPT_PEERS" .. "/perf", "stat"
    local theirs = tonumber(support.run(argv).stderr:match "^%d+")
    assert.near(1, counting.rows("-e instructions:u", loop(1e7))[1].value / theirs, 0.001)
  end)

  it("counts a whole number of instructions for each turn of a loop", function()
    local function count(turns)
      return counting.rows("-e instructions:u", loop(turns))[1].value
    end
    local per_turn = (count(2e7) - count(1e7)) / 1e7
    assert.is_true(per_turn > 1)
    assert.near(math.floor(per_turn + 0.5), per_turn, 0.005)
  end)

  it("gives the same count under a generic, a raw and the PMU's own name", function()
    local found = counting.rows("-e {instructions,r8,inst_retired,cycles}:u", loop(1e6))
    assert.is_true(found[1].value > 1e6)
    assert.same({ found[1].value, found[1].value }, { found[2].value, found[3].value })
    assert.equal("insn per cycle", found[1]["metric-unit"])
    assert.near(found[1].value / found[4].value, found[1]["metric-value"], 1e-6)
  end)

  local truth
  local function assert_scaled(flags, event)
    truth = truth or counting.rows("-e instructions:u", loop(3e7))[1].value
    local found = counting.rows(flags .. " -e " .. event:rep(12, ","), loop(3e7))
    assert.equal(12, #found)
    for _, row in ipairs(found) do
      assert.is_true(row["pcnt-running"] < 80)
      assert.near(1, row.value / truth, 0.05)
    end
  end

  for _, event in ipairs { "instructions:u", "inst_retired:u" } do
    it(("makes up for multiplexing of %s, and says so"):format(event), function()
      assert_scaled("", event)
    end)
  end

  it("does so too on a PMU that only some CPUs have", function()
    local kind = support.must { "sh", "-c", "cat /sys/bus/event_source/devices/armv8*/type" }
    trees.use {
      ["devices/system/cpu/online"] = "0-1",
      ["bus/event_source/devices/little/type"] = kind:match "%d+",
      ["bus/event_source/devices/little/cpus"] = "0",
    }
    assert_scaled("", "little/config=8/u")
  end)

  it("lists the hardware events that it can count", function()
    local listed = support.must(support.bpfscript { "list.lua", "--events", "hardware" })
    assert.matches("\ninstructions +hardware", listed)
    assert.not_matches("ref-cycles", listed, 1, true)
  end)
end)
