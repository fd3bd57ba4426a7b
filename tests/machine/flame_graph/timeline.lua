local browser = require "tests.support.browser"
local example_profiles = require "tests.support.example_profiles"
local explained_profiles = require "tests.support.explained_profiles"

local KEYS = browser.KEYS

-- From a copy, since Chromium complains of a canvas that is read twice.
local READ_PIXEL = [[((share, y) => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d"), canvas = $("canvas")[0];
  pen.drawImage(canvas, -Math.floor(canvas.width * share), -y);
  return [...pen.getImageData(0, 0, 1, 1).data];
})(...arguments)]]

return function(page)
  describe("of a timeline", function()
    -- The colour of the canvas at a share of its width, some pixels down a lane. Alpha is last.
    local function pixel(share, lane, down)
      return page:value(READ_PIXEL, share, (lane - 1) * 20 + down)
    end

    local function is_marked(share, lane)
      return pixel(share, lane, 15)[4] == 255
    end

    local function hash()
      return page:value "decodeURIComponent(location.hash)"
    end

    it("paints each thread's states over time, and marks the critical path", function()
      page:show(explained_profiles.build())
      assert.same({ "make/1 6.00 ms", "slow/2 94.0 ms", "quick/3" }, page:texts "#chart-names > *")
      assert.same({ 0x7c, 0xc9, 0x8f, 255 }, pixel(0.25, 2, 8))
      assert.same({ 0xf2, 0x9b, 0xbd, 255 }, pixel(0.97, 1, 8))
      assert.same({ 102, 0 }, { pixel(0.6, 2, 8)[4], pixel(0.6, 3, 8)[4] })
      assert.same(
        { true, true, false, false },
        { is_marked(0.6, 2), is_marked(0.99, 1), is_marked(0.6, 1), is_marked(0.2, 3) }
      )
      page:hover "canvas"
      assert.matches("^slow/2 · at [%d.]+ ms · .* · on the critical path$", page:text "#chart-detail")
      page:click("#timeline button", "Flame graph of the critical path")
      assert.same({ 94, 30 }, { page:width "slow", page:width "read" })
    end)

    it("is read and zoomed by keyboard, and keeps its range in the address", function()
      page:show(explained_profiles.build())
      page:value "$('#chart')[0].focus()"
      page:type(KEYS.right, KEYS.right)
      assert.equal("make/1 · at 4.0 ms · blocked 26.0 ms · woken by quick/3", page:text "#chart-detail")
      page:type("p", "p")
      local read = "slow/2 · at 80.0 ms · running 17.0 ms · partly on the critical path"
      assert.equal(read, page:text "#chart-detail")
      page:type(KEYS.left, "+")
      assert.matches(
        "blocked 30.0 ms · disk read, woken by %[interrupt%] · on the",
        page:text "#chart-detail"
      )
      assert.equal("#range=40000000-90000000", hash())
      page:reload()
      assert.same(
        { "40 ms", 102, 255 },
        { page:text "#chart-axis span", pixel(0.3, 2, 8)[4], pixel(0.1, 2, 8)[4] }
      )
      page:back()
      assert.equal("0 ms", page:text "#chart-axis span")
      page:value "$('#chart')[0].focus()"
      page:type(KEYS.down, KEYS.down, KEYS.enter)
      assert.same({ { "slow" }, "#show=thread:2" }, { page:row(1), hash() })
    end)

    it("zooms into what is dragged over, and ignores a range that makes no sense", function()
      page:show(explained_profiles.build(), "range=9-1")
      assert.equal("0 ms", page:text "#chart-axis span")
      local move = { type = "pointerMove", origin = "pointer", x = 200, y = 0 }
      page:mouse(
        page:element "canvas",
        { type = "pointerDown", button = 0 },
        move,
        { type = "pointerUp", button = 0 }
      )
      local from, to = hash():match "range=(%d+)%-(%d+)"
      assert.near(50e6, tonumber(from), 0.3e6)
      assert.near(100e6 * 200 / page:value "$('canvas')[0].clientWidth", to - from, 0.3e6)
      page:click("#timeline button", "All")
      assert.equal("", hash())
    end)

    it("shows a span's own path when that span is chosen", function()
      page:show(explained_profiles.build())
      page:click "#slow-spans button"
      assert.matches("^Span 1: 67.0 ms of critical path, and 2 threads", page:text "#chart-headline")
      assert.same({ "slow/2 65.0 ms", "make/1 2.00 ms" }, page:texts "#chart-names > *")
      page:back()
      assert.equal(3, #page:texts "#chart-names > *")
    end)

    it("shows names and causes as text, also at 390 px", function()
      page:resize(390)
      page:show(explained_profiles.build("<img src=x>\27", example_profiles.HOSTILE[1]))
      page:value "$('#chart')[0].focus()"
      page:type("p", "p", "p", "p")
      local detail = page:text "#chart-detail"
      assert.equal(1, detail:find("<img src=x>\\x1b/2 · ", 1, true))
      assert.matches(example_profiles.HOSTILE[1], detail, 1, true)
      assert.same({ 0, "Where the time went" }, page:value "[$('img').length, document.title]")
      assert.is_true(page:value "document.documentElement.scrollWidth <= innerWidth")
      assert.is_true(page:value "$('canvas')[0].clientWidth > 180")
    end)
  end)
end
