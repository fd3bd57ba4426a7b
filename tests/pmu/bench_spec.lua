-- This guest's clock advances by a nanosecond for each instruction, so times are exact.
local bs = require "bpfscript"
local support = require "tests.support"

local BENCHED = support.workload "benched.bpf.o"
local STEPS = 100

-- The change from the program to a copy that takes so many steps, and the report.
local function compare(steps)
  local copy = support.write(support.folder() .. "/copy.bpf.o", support.read(BENCHED))
  local result = bs.bench({ BENCHED, copy }, {
    program = "tunable",
    -- Enough rounds that the median of each load leaves out those with an interrupt.
    runs = 15000,
    setup = function(object)
      object:set("steps", object.path == copy and steps or STEPS)
    end,
  })
  return result.rows[2].change, tostring(result)
end

describe("bs.bench on two objects", function()
  it("finds no difference between two copies", function()
    local change, report = compare(STEPS)
    assert.is_false(change.differs)
    assert.near(0, change.nanoseconds / change.before.per_run, 0.005)
    assert.matches("no difference beyond noise", report)
  end)

  it("takes 1% more work for noise", function()
    assert.is_false(compare(STEPS + 1).differs)
  end)

  for word, more in pairs { slower = 4, faster = -4 } do
    it(("tells one that is 4%% %s, and by how much"):format(word), function()
      local change, report = compare(STEPS + more)
      assert.is_true(change.differs)
      assert.near(more / STEPS, change.nanoseconds / change.before.per_run, 0.005)
      assert.matches("copy.bpf.o is " .. word .. " by", report)
    end)
  end
end)
