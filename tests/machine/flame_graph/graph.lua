-- What the graph draws, and its mouse and keys.
local browser = require "tests.support.browser"
local example_profiles = require "tests.support.example_profiles"

local KEYS = browser.KEYS
local BOX = "#graph div"

return function(page)
  it("says where the time went without a click, and loads nothing", function()
    page:show(example_profiles.server())
    assert.equal("10.0 s of thread time: running 40.0%, runnable 10.0%, blocked 50.0%", page:text "#headline")
    assert.equal("20.0% 2.00 s parse", page:text ".card.running li")
    assert.equal("50.0% 5.00 s fsync ← flush ← start logger", page:text ".card.blocked li")
    assert.equal("7.5% 750 ms hash = mix(hash, *word); filter  filter.bpf.c:12", page:text ".card.bpf li")
    assert.same(
      { 100, 55, 45, 30, 10 },
      { page:width "all", page:width "logger", page:width "server", page:width "parse", page:width "filter" }
    )
    assert.same({}, page:value "performance.getEntriesByType('resource')")
  end)

  it("colours user, kernel and BPF frames apart, in light and in dark", function()
    page:show(example_profiles.server())
    local seen = {}
    for _, name in ipairs { "parse", "sys_write", "filter", "server", "[uninterruptible]", "[preempted]" } do
      assert.is_nil(seen[page:colour(BOX, name)])
      seen[page:colour(BOX, name)] = true
    end
    page:prefer "dark"
    assert.equal("rgb(20, 23, 27)", page:colour "body")
    page:prefer "light"
    assert.equal("rgb(255, 255, 255)", page:colour "body")
  end)

  it("zooms in on a click, and out again", function()
    page:show(example_profiles.server())
    page:click(BOX, "reply")
    assert.same({ 100, 67 }, { page:width "reply", page:width "filter" })
    assert.same({ "server" }, page:row(1))
    page:click(BOX, "serve")
    assert.equal(67, page:width "parse")
    page:click "#reset"
    assert.same({ "logger", "server" }, page:row(1))
  end)

  it("gives a box's figures on hover", function()
    page:show(example_profiles.server())
    page:hover(BOX, "parse")
    local lines = { "parse", "3.00 s, 30.0% (user)", "running: 2.00 s, 20.0%", "runnable: 1.00 s, 10.0%" }
    lines[5] = "itself: 2.00 s, 20.0%"
    assert.same(lines, page:texts "#tip:not([hidden]) p")
  end)

  it("searches by text and by pattern, and counts each stack once", function()
    page:show(example_profiles.server())
    page:click "#search"
    page:type "FSYNC"
    assert.same({ "fsync", "sys_fsync" }, page:texts "#graph .match")
    assert.equal("Matches: 5.00 s, 50.0%", page:text "#matched")
    page:type(KEYS.escape, "/", "/^(parse|format)$/")
    assert.equal("Matches: 3.50 s, 35.0%", page:text "#matched")
    page:click "#only"
    assert.equal(86, page:width "server")
    page:type("/", "nothing")
    assert.same({ "No match", "Nothing to draw." }, { page:text "#matched", page:text "#graph" })
    page:type(KEYS.escape, KEYS.up, KEYS.down)
    assert.equal("", page:text "#matched")
  end)

  it("switches between running, runnable and blocked, and keeps the zoom", function()
    page:show(example_profiles.server())
    page:click(".switch label", "blocked")
    assert.same({ "logger" }, page:row(1))
    page:click(".switch label", "runnable")
    assert.same({ "[preempted]" }, page:row(6))
    page:click(BOX, "main")
    page:click(".switch label", "running")
    assert.same({ 100, 57 }, { page:width "main", page:width "parse" })
  end)

  it("inverts", function()
    page:show(example_profiles.server())
    page:click(".switch label", "running")
    page:click "#invert"
    assert.same({ "parse", "filter", "sys_write", "format" }, page:row(1))
    assert.same({ "serve", "sys_write", "reply", "flush" }, page:row(2))
  end)

  it("works with the keyboard alone", function()
    page:show(example_profiles.server())
    page:type(KEYS.down, KEYS.right, KEYS.down)
    assert.matches("^main · 4.50 s, 45.0%%", page:text "#detail")
    page:type(KEYS.enter)
    assert.same({ 100, "main" }, { page:width "main", page:text "#graph .current" })
    page:type(KEYS.backspace, KEYS.backspace)
    assert.equal(45, page:width "main")
    page:type("/", "filter", KEYS.enter, KEYS.enter)
    assert.equal(100, page:width "filter")
    page:type(KEYS.escape, "4", "i")
    assert.same({ "[uninterruptible]" }, page:row(1))
  end)

  it("draws a difference per second, with what is gone", function()
    page:show(
      example_profiles.server({ parse = 1.5, format = 0, seconds = 20 }):diff(example_profiles.server())
    )
    assert.equal("+50.0% +200 ms/s parse", page:text ".card.running li")
    assert.equal("rgb(246, 165, 150)", page:colour(BOX, "parse"))
    assert.equal("rgb(223, 225, 228)", page:colour(BOX, "fsync"))
    assert.equal("rgb(98, 163, 238)", page:colour(BOX, "format"))
    page:hover(BOX, "format")
    assert.equal("100 ms/s → 0 ns/s, -100.0% (user)", page:texts("#tip p")[2])
  end)

  it("shows hostile names as text", function()
    page:show(example_profiles.hostile())
    local title = page:value "document.title"
    for _, name in ipairs(example_profiles.HOSTILE) do
      page:hover(BOX, require("bpfscript").text.printable(name))
    end
    assert.matches(example_profiles.HOSTILE[2], page:text "#causes button", 1, true)
    page:click ".card.bpf button"
    assert.matches("11.1%", page:text "#detail", 1, true)
    assert.equal(title, page:value "document.title")
    assert.same(
      { 1, 0 },
      page:value "[$('script:not([type])').length, $('img, [onmouseover], [onerror]').length]"
    )

    page:open(page:save(example_profiles.hostile(), "svg"))
    local tags = page:value "[...new Set($('*').map(found => found.localName))].sort()"
    assert.same({ "g", "rect", "svg", "text", "title" }, tags)
  end)

  it("draws an empty profile", function()
    page:show(example_profiles.server():filter { comm = "nobody" })
    page:click "#invert"
    assert.same({ "No samples", "Nothing to draw." }, { page:text "#headline", page:text "#graph" })
  end)

  it("reaches any one of 20,000 stacks", function()
    page:show(example_profiles.large(20000))
    assert.is_true(page:value "$('#graph div').length" < 16000)
    page:type "2i/"
    page:type '"leaf_19997"'
    assert.equal("Matches: 1.00 ms, 0.0%", page:text "#matched")
    page:type(KEYS.enter, KEYS.enter)
    assert.matches("^%[%d+ narrow boxes%]", page:text "#detail")
    page:type("n", KEYS.enter)
    assert.equal(100, page:width "leaf_19997")
  end)
end
