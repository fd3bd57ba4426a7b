-- How long Chromium takes to open the page of a large recording, from asking for it until it is painted.
local bench = require "tests.bench.support"
local example_profiles = require "tests.support.example_profiles"
local explained_profiles = require "tests.support.explained_profiles"
local flame_page = require "tests.support.flame_page"
local support = require "tests.support"

local page = support.closing(flame_page.new():start())

for _, case in ipairs {
  { "each with a function of its own", example_profiles.large },
  { "that branch like a compiler's", example_profiles.branching },
  { "with 20,000 spans and a million switches", explained_profiles.large },
} do
  local path = page:save(case[2](1e5))
  bench.limit {
    { work = "Open the page of 100,000 stacks, " .. case[1], unit = "ns", target = 2e9 },
    rounds = 5,
    measure = function()
      page:call("POST", "/url", { url = "about:blank" })
      page:open(path)
      page:settle()
      local milliseconds = page:value "performance.now()"
      assert(page:value "$('#graph div').length" > 100)
      return milliseconds * 1e6
    end,
  }
end
