local rate = require "bpfscript.measure.sampling.rate"

describe("the default frequency", function()
  it(
    "falls on large machines, so that all CPUs together give no more than the recorder can unwind",
    function()
      assert.same(
        { 1000, 1000, 195 },
        { rate.default_frequency(2), rate.default_frequency(50), rate.default_frequency(256) }
      )
      assert.same({ 4000, 781 }, { rate.default_frequency(2, true), rate.default_frequency(256, true) })
      assert.equal(49, rate.default_frequency(8192))
    end
  )
end)
