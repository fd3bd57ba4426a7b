-- arm64 has its own decoder and its own operands, and this is the place that runs them.
local point_sites = require "tests.support.point_sites"

describe("the sites of arm64 functions", function()
  it("see every call end, whatever its way out", function()
    assert.same(point_sites.measure_shapes())
  end)

  it("read arguments from registers, the stack and arrays", function()
    assert.same(point_sites.measure_arguments())
  end)
end)
