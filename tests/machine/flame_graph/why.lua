local browser = require "tests.support.browser"
local example_profiles = require "tests.support.example_profiles"
local explained_profiles = require "tests.support.explained_profiles"

return function(page)
  describe("with a diagnosis", function()
    local function total()
      return page:text("#detail"):match " · ([^,]*),"
    end

    it("draws exactly the time of a finding, a cause or a waker", function()
      page:show(explained_profiles.shop())
      page:click("#why li button", "1.")
      assert.same({ "11.0 s", { "reserve" } }, { total(), page:row(4) })
      page:click("#why li button", "6.00 s → journal/4")
      assert.equal("7.00 s", total())
      assert.equal("journal/4: fsync /shop/journal (all of that time)", page:text "#subject-label")
      page:click("#causes button", "7.1%")
      assert.same({ "2.85 s", { "nap" } }, { total(), page:row(3) })
      page:value "$('#wakers button')[1].focus()"
      page:type(browser.KEYS.enter)
      page:reload()
      assert.same({ "4.00 s", "Woken by client/9" }, { total(), page:text "#subject-label" })
    end)

    it("tells a wait for a lock from an idle one with the same cause", function()
      page:show(explained_profiles.of {
        { "db/2", 3000, "main;LockAcquire;wait", "epoll", count = 30 },
        { "db/2", 7000, "main;read_query;wait", "epoll", count = 30 },
      })
      page:click("#why li button", "1. 3.00 s")
      assert.same({ "3.00 s", { "LockAcquire" } }, { total(), page:row(3) })
    end)

    it("shows other people's text as text, and cuts off no figure at 390 px", function()
      local list = {}
      for index, name in ipairs(example_profiles.HOSTILE) do
        local thread, long = name .. "/" .. index, name .. ("x"):rep(300)
        list[index] = { thread, 1e6 / index, long, "disk " .. long, count = 1e7, waker = { thread, long } }
      end
      page:resize(390)
      page:show(explained_profiles.of(list))
      for _, part in ipairs { "#why li", "#causes button", "#wakers button" } do
        assert.matches(example_profiles.HOSTILE[1], page:text(part), 1, true)
      end
      assert.same({ 0, "Where the time went" }, page:value "[$('img').length, document.title]")
      assert.is_true(page:value "document.documentElement.scrollWidth <= innerWidth")
      assert.is_true(
        page:value "$('.panel b').every(cell => cell.getBoundingClientRect().right < innerWidth - 20)"
      )
      page:click "#to-graph"
      assert.is_true(page:value "$('#graph')[0].getBoundingClientRect().top < innerHeight")
    end)
  end)
end
