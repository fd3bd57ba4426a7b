-- Chromium is slow to start, so the files in flame_graph/ share one. Each returns a function that has its specs.
local flame_page = require "tests.support.flame_page"

local PARTS = {
  "graph",
  "why",
  "spans",
  "timeline",
  "figures",
  "use",
}

describe("a flame graph in Chromium", function()
  local page = flame_page.new()

  lazy_setup(function()
    page:start()
  end)

  lazy_teardown(function()
    page:close()
  end)

  after_each(function()
    page:resize()
    assert.same({}, page:complaints())
  end)

  for _, part in ipairs(PARTS) do
    -- busted gives `it` and `assert` to this file's environment alone.
    local chunk = assert(loadfile(("tests/machine/flame_graph/%s.lua"):format(part)))
    setfenv(chunk, getfenv(1))()(page)
  end
end)
