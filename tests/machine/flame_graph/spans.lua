local browser = require "tests.support.browser"
local example_profiles = require "tests.support.example_profiles"
local explained_profiles = require "tests.support.explained_profiles"

local KEYS = browser.KEYS

return function(page)
  describe("of spans", function()
    local function total()
      return page:text("#detail"):match " · ([^,]*,[^·]*%%)"
    end

    it("opens a span's own flame graph, with those inside it, and keeps it in the address", function()
      page:show(explained_profiles.requests())
      assert.same({ "pay", "query", "cart" }, page:texts "#slow-spans code")
      page:click("#slow-spans button", "120 ms")
      assert.same({ "120 ms, 100.0%", { "lock", "save", "parse" } }, { total(), page:row(3) })
      page:reload()
      assert.same({ "span 3, pay", "120 ms, 100.0%" }, { page:text "#subject-label", total() })
      assert.same({ "pay" }, page:texts "#slow-spans [aria-pressed=true] code")
      page:click("#spans button", "Still waiting")
      assert.same({ "900 ms, 100.0%", { "connect" } }, { total(), page:row(3) })
      page:click("#spans button", "Slow against typical")
      assert.matches("1.00 ms/span → 60.0 ms/span", page:text "#detail", 1, true)
    end)

    it("has one stop for Tab in a long list, in which the arrow keys move", function()
      page:show(explained_profiles.many_requests(300))
      assert.equal(1, page:value "$('#slow-spans button').filter(button => button.tabIndex == 0).length")
      page:value "$('#slow-spans button')[0].focus()"
      page:type(KEYS.down, KEYS.down, KEYS.down, KEYS.up, KEYS.enter)
      assert.same({ "348 ms, 100.0%", { "step_298" } }, { total(), page:row(3) })
      page:show(explained_profiles.many_requests(300), "show=span:101")
      local in_list = "$('#slow-spans [aria-pressed=true]')[0].offsetTop - $('#slow-spans')[0].scrollTop"
      assert.near(130, page:value(in_list), 130)
    end)

    it("shows labels as text, also at 390 px", function()
      page:resize(390)
      local label = table.concat(example_profiles.HOSTILE, "", 1, 5) .. ("x"):rep(100)
      page:show(explained_profiles.requests(label), "show=span:1")
      assert.equal(label, page:texts("#slow-spans code")[3])
      assert.same({ 0, "Where the time went" }, page:value "[$('img').length, document.title]")
      assert.is_true(page:value "document.documentElement.scrollWidth <= innerWidth")
    end)
  end)
end
