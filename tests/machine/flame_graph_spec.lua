local browser = require "tests.support.browser"
local example_profiles = require "tests.support.example_profiles"
local support = require "tests.support"

local KEYS = browser.KEYS
local BOX = "#graph div"

describe("a flame graph in Chromium", function()
  local page

  lazy_setup(function()
    page = browser.start()
  end)

  lazy_teardown(function()
    page:close()
  end)

  after_each(function()
    assert.same({}, page:complaints())
  end)

  local function show(value, ending)
    local path = support.folder() .. "/graph." .. (ending or "html")
    value:save(path)
    page:open(path)
  end

  -- The percentage of the graph's width that the first box of that name takes on the screen.
  local function width(name)
    local share = "arguments[0].getBoundingClientRect().width / $('#graph')[0].clientWidth"
    return math.floor(page:value(share, page:element(BOX, name)) * 100 + 0.5)
  end

  local function row(number)
    return page:texts(("%s[style*='top: %dpx']"):format(BOX, number * 19))
  end

  local function colour(selector, start)
    return page:value("getComputedStyle(arguments[0]).backgroundColor", page:element(selector, start))
  end

  local function text(selector)
    return page:texts(selector)[1]
  end

  it("says where the time went without a click, and loads nothing", function()
    show(example_profiles.server())
    assert.equal("10.0 s of thread time: running 40.0%, runnable 10.0%, blocked 50.0%", text "#headline")
    assert.equal("20.0% 2.00 s parse", text ".card.running li")
    assert.equal("50.0% 5.00 s fsync ← flush ← start logger", text ".card.blocked li")
    assert.equal("7.5% 750 ms hash = mix(hash, *word); filter  filter.bpf.c:12", text ".card.bpf li")
    assert.same(
      { 100, 55, 45, 30, 10 },
      { width "all", width "logger", width "server", width "parse", width "filter" }
    )
    assert.same({}, page:value "performance.getEntriesByType('resource')")
  end)

  it("colours user, kernel and BPF frames apart, in light and in dark", function()
    show(example_profiles.server())
    local seen = {}
    for _, name in ipairs { "parse", "sys_write", "filter", "server", "[uninterruptible]", "[preempted]" } do
      assert.is_nil(seen[colour(BOX, name)])
      seen[colour(BOX, name)] = true
    end
    page:prefer "dark"
    assert.equal("rgb(20, 23, 27)", colour "body")
    page:prefer "light"
    assert.equal("rgb(255, 255, 255)", colour "body")
  end)

  it("zooms in on a click, and out again", function()
    show(example_profiles.server())
    page:click(BOX, "reply")
    assert.same({ 100, 67 }, { width "reply", width "filter" })
    assert.same({ "server" }, row(1))
    page:click(BOX, "serve")
    assert.equal(67, width "parse")
    page:click "#reset"
    assert.same({ "logger", "server" }, row(1))
  end)

  it("gives a box's figures on hover", function()
    show(example_profiles.server())
    page:hover(BOX, "parse")
    local lines = { "parse", "3.00 s, 30.0% (user)", "running: 2.00 s, 20.0%", "runnable: 1.00 s, 10.0%" }
    lines[5] = "itself: 2.00 s, 20.0%"
    assert.same(lines, page:texts "#tip:not([hidden]) p")
  end)

  it("searches by text and by pattern, and counts each stack once", function()
    show(example_profiles.server())
    page:click "#search"
    page:type "FSYNC"
    assert.same({ "fsync", "sys_fsync" }, page:texts "#graph .match")
    assert.equal("Matches: 5.00 s, 50.0%", text "#matched")
    page:type(KEYS.escape, "/", "/^(parse|format)$/")
    assert.equal("Matches: 3.50 s, 35.0%", text "#matched")
    page:click "#only"
    assert.equal(86, width "server")
    page:type("/", "/(/")
    assert.same({ "No match", "Nothing to draw." }, { text "#matched", text "#graph" })
    page:type(KEYS.escape, KEYS.up, KEYS.down)
    page:click ".card.bpf button"
    assert.equal("Matches: 1.00 s, 10.0%", text "#matched")
  end)

  it("switches between running, runnable and blocked, and keeps the zoom", function()
    show(example_profiles.server())
    page:click(".switch label", "blocked")
    assert.same({ "logger" }, row(1))
    page:click(".switch label", "runnable")
    assert.same({ "[preempted]" }, row(6))
    page:click(BOX, "main")
    page:click(".switch label", "running")
    assert.same({ 100, 57 }, { width "main", width "parse" })
  end)

  it("inverts", function()
    show(example_profiles.server())
    page:click(".switch label", "running")
    page:click "#invert"
    assert.same({ "parse", "filter", "sys_write", "format" }, row(1))
    assert.same({ "serve", "sys_write", "reply", "flush" }, row(2))
  end)

  it("works with the keyboard alone", function()
    show(example_profiles.server())
    for _ = 1, 30 do
      page:type(page:value "document.activeElement.id" ~= "graph" and KEYS.tab or "x")
    end
    page:type(KEYS.down, KEYS.right, KEYS.down)
    assert.matches("^main · 4.50 s, 45.0%%", text "#detail")
    page:type(KEYS.enter)
    assert.same({ 100, "main" }, { width "main", text "#graph .current" })
    page:type(KEYS.backspace, KEYS.backspace)
    assert.equal(45, width "main")
    page:type("/", "filter", KEYS.enter, KEYS.enter)
    assert.equal(100, width "filter")
    page:type(KEYS.escape, "4", "i")
    assert.same({ "[uninterruptible]" }, row(1))
  end)

  it("draws a difference per second, with what is gone", function()
    show(example_profiles.server({ parse = 1.5, format = 0, seconds = 20 }):diff(example_profiles.server()))
    assert.equal("+50.0% +200 ms/s parse", text ".card.running li")
    assert.equal("rgb(246, 165, 150)", colour(BOX, "parse"))
    assert.equal("rgb(223, 225, 228)", colour(BOX, "fsync"))
    assert.equal("rgb(98, 163, 238)", colour(BOX, "format"))
    page:hover(BOX, "format")
    assert.equal("100 ms/s → 0 ns/s, -100.0% (user)", page:texts("#tip p")[2])
  end)

  it("shows hostile names as text", function()
    show(example_profiles.hostile())
    local title = page:value "document.title"
    for _, name in ipairs(example_profiles.HOSTILE) do
      page:hover(BOX, require("bpfscript").text.printable(name))
    end
    assert.matches(example_profiles.HOSTILE[2], text ".card.cause li", 1, true)
    page:click ".card.bpf button"
    assert.matches("11.1%", text "#matched", 1, true)
    assert.equal(title, page:value "document.title")
    assert.same({ 5, 0 }, page:value "[$('script').length, $('img, [onmouseover], [onerror]').length]")

    show(example_profiles.hostile(), "svg")
    local tags = page:value "[...new Set($('*').map(found => found.localName))].sort()"
    assert.same({ "g", "rect", "svg", "text", "title" }, tags)
  end)

  it("draws an empty profile", function()
    show(example_profiles.server():filter { comm = "nobody" })
    page:click "#invert"
    assert.same({ "No samples", "Nothing to draw." }, { text "#headline", text "#graph" })
  end)

  it("reaches any one of 20,000 stacks", function()
    show(example_profiles.large(20000))
    assert.is_true(page:value "$('#graph div').length" < 16000)
    page:type "2i/"
    page:type '"leaf_19997"'
    assert.equal("Matches: 1.00 ms, 0.0%", text "#matched")
    page:type(KEYS.enter, KEYS.enter)
    assert.matches("^%[%d+ narrow boxes%]", text "#detail")
    page:type("n", KEYS.enter)
    assert.equal(100, width "leaf_19997")
  end)
end)
