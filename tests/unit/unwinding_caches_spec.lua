local support = require "tests.support"

describe("the cache of names and unwinding rules", function()
  -- The workload fails if an answer is wrong.
  local function look_up(addresses, rules, changes)
    local text = support.must { support.workload "code_cache_model", addresses, rules, changes }
    local first, second, after_change, bytes = text:match "^(%d+) (%d+) (%d+) (%d+)\n$"
    return { tonumber(first), tonumber(second), tonumber(after_change) }, tonumber(bytes)
  end

  it("asks about each of 120,000 addresses once, and again only when its module changes", function()
    assert.same({ 120000, 0, 60000 }, (look_up(60000, 500)))
  end)

  it("is small for a small program", function()
    assert.is_true(select(2, look_up(50, 10)) < 16384)
  end)

  it("does not grow as modules come and go, and keeps what it knows of one that stays", function()
    local questions, bytes = look_up(100, 10, 3000)
    assert.same({ 200, 0, 100 }, questions)
    assert.is_true(bytes < 65536)
  end)

  it("stays right and bounded with more addresses than it holds", function()
    local questions, bytes = look_up(300000, 500)
    assert.is_true(questions[2] > 0)
    assert.is_true(bytes < 10e6)
  end)

  it("stays right and bounded with more rules than it holds", function()
    local questions, bytes = look_up(50000, 50000)
    assert.is_true(questions[2] > 0)
    assert.is_true(bytes < 10e6)
  end)
end)

describe("the index of a process's regions", function()
  it("finds the newest region that holds an address at a time", function()
    assert.equal("same\n", support.must { support.workload "region_index_model", 10 })
    assert.equal("same, indexed\n", support.must { support.workload "region_index_model", 2000 })
  end)
end)
