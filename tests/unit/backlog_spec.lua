local support = require "tests.support"

describe("a recorder's backlog", function()
  it("keeps its memory through a burst, and gives it back afterwards", function()
    local text = support.must { support.workload "backlog_model" }
    local full, emptied, later = text:match "^(%d+) (%d+) (%-?%d+)\n$"
    assert.is_true(tonumber(full) > 20000, text)
    assert.is_true(tonumber(emptied) > 20000, text)
    assert.is_true(tonumber(later) < 8000, text)
  end)
end)
