local support = require "tests.support"

describe("a reader process", function()
  local function check(scenario)
    assert.equal("ok\n", support.must { support.workload "reader_jobs", scenario, support.folder() })
  end

  it("has only the descriptors that a job is lent, has our nice value, and is hidden from wait", function()
    check "lends"
  end)

  it("is waited for as long as it computes", function()
    check "works"
  end)

  it("is given up on when it blocks, up to a limit, and its answer is picked up later", function()
    check "blocks"
  end)

  it("that is stuck at the close frees its job and ends when it returns", function()
    check "outlives"
  end)

  it("is left alone by a fork that closes it, and is replaced when it is killed", function()
    check "survives"
  end)
end)
