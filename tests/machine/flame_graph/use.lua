-- Getting a view back, searching, the keyboard, and narrow screens.
local browser = require "tests.support.browser"
local example_profiles = require "tests.support.example_profiles"
local support = require "tests.support"

local KEYS = browser.KEYS
local BOX = "#graph div"

local CONTROLS = [[{
  time: $('.switch :checked')[0].value, inverted: $('#invert')[0].checked, only: $('#only')[0].checked,
  search: $('#search')[0].value,
}]]

-- The elements, of those that a selector finds, whose content does not fit in them or that leave the window.
local CUT_OFF = [[$(arguments[0]).filter(found => {
  const box = found.getBoundingClientRect(), around = found.parentElement.getBoundingClientRect();
  return found.scrollWidth > found.clientWidth || found.scrollHeight > found.clientHeight + 1 ||
      box.left < around.left || box.right > Math.min(around.right + 1, innerWidth);
}).map(found => found.textContent)]]

return function(page)
  local function seen()
    return { controls = page:value(CONTROLS), boxes = page:texts(BOX), root = page:text "#detail" }
  end

  it("brings a view back by Back, Forward, reloading and a link, with controls that agree", function()
    page:show(example_profiles.server())
    local start = seen()
    page:click(".switch label", "blocked")
    page:click "#invert"
    local inverted = seen()
    assert.same({ { "[uninterruptible]" }, "blocked" }, { page:row(1), inverted.controls.time })
    page:click(BOX, "fsync")
    page:type "/flush"
    page:click "#only"
    local last, link = seen(), page:value "location.hash"

    for _ = 1, 3 do
      page:back()
    end
    assert.same(inverted, seen())
    page:back()
    page:back()
    assert.same(start, seen())
    for _ = 1, 5 do
      page:forward()
    end
    page:reload()
    assert.same(last, seen())

    -- Another page, with other positions for its frames.
    page:show(example_profiles.server():filter { state = { "blocked", "runnable" } }, link)
    assert.same(last, seen())
    page:back()
    assert.same(last, seen())
  end)

  it("ignores what it does not know in its address, and follows when that is edited", function()
    page:show(example_profiles.server(), "show=__proto__&time=x&zoom=a-9..-&leafzoom=%&other=1")
    assert.same({ "logger", "server" }, page:row(1))
    page:open(page:value "location.pathname" .. "#time=blocked")
    support.eventually(function()
      return page:text ".switch :has(:checked)" == "blocked 5.00 s"
    end, "the edited address")
    assert.same({ "logger" }, page:row(1))
  end)

  it("keeps the zoom while it is inverted, and while a search is typed", function()
    page:show(example_profiles.server(), "only=1")
    page:click(BOX, "reply")
    page:type "i"
    assert.same({ { "[zoomed to reply]" }, { "filter", "sys_write" } }, { page:row(1), page:row(2) })
    page:type("i/", '"filt')
    assert.same({ "all", "server", "main", "serve", "reply" }, page:texts(BOX))
    page:type 'er"'
    assert.same({ "all", "server", "main", "serve", "reply", "sys_write", "filter" }, page:texts(BOX))
    page:type(KEYS.escape)
    assert.same({ 100, 67 }, { page:width "reply", page:width "filter" })
  end)

  it("says what is wrong with an expression, and takes flags and stray spaces", function()
    page:show(example_profiles.server(), "only=1")
    page:type "//(/"
    assert.matches("^Not a regular expression: .*group", page:text "#matched")
    assert.same({ "logger", "server" }, page:row(1))
    for _, query in ipairs { "/^PARSE$/i", "/parse/g", " parse ", '"parse" ' } do
      page:type(KEYS.escape, "/", query)
      assert.equal("Matches: 3.00 s, 30.0%", page:text "#matched", query)
    end
  end)

  it("holds a link's expression that may be slow until Enter, and not again after that", function()
    local HELD, FOUND = "^This expression from a link may be slow", "Matches: 3.00 s, 30.0%"
    page:show(example_profiles.server(), "search=/^(pars.*|none)$/")
    assert.equal(FOUND, page:text "#matched")
    page:show(example_profiles.server(), "search=/^(p|a|r)*se$/")
    page:click "#invert"
    page:reload()
    assert.matches(HELD, page:text "#matched")
    assert.equal("/^(p|a|r)*se$/", page:value "search.value")
    page:type("/", KEYS.enter)
    page:reload()
    assert.equal(FOUND, page:text "#matched")
    page:open(page:value "location.pathname" .. "#search=/.*.*parse/")
    support.eventually(function()
      return page:text("#matched"):find(HELD)
    end, "the edited address")
    page:back()
    assert.equal(FOUND, page:text "#matched")
  end)

  it("numbers the matches, and steps both ways", function()
    page:show(example_profiles.server(), "search=s")
    local function current()
      return page:text "#match-number" .. ": " .. page:text "#graph .current"
    end
    assert.equal("9 boxes: all", current())
    page:type "nn"
    assert.equal("2 of 9: start", current())
    page:type "N"
    assert.equal("1 of 9: server", current())
    page:click "#previous"
    assert.equal("9 of 9: schedule", current())
  end)

  it("moves by the arrow keys without a Tab, also after a click on a control", function()
    page:show(example_profiles.server())
    page:type(KEYS.down)
    assert.equal("logger", page:text "#graph .current")
    page:click(".switch label", "running")
    page:type(KEYS.down, KEYS.right)
    assert.matches("^logger · 500 ms", page:text "#detail")
    page:click(".card.running button")
    page:type(KEYS.down, KEYS.enter)
    assert.same({ "server", "all" }, { page:text "#graph .current", page:text ".switch :has(:checked)" })
  end)

  it("cuts no figure off and covers no row on a phone", function()
    page:resize(390, 600)
    page:show(example_profiles.server())
    page:click(BOX, "parse")
    assert.matches("itself: 2.00 s, 20.0%%$", page:text "#detail")
    assert.same({}, page:value(CUT_OFF, "body, #detail, .card b, .bar:not([hidden])"))
    local on_top = [[(box => document.elementFromPoint(box.x + 5, box.y + 9).textContent)
      (arguments[0].getBoundingClientRect())]]
    page:value "$('#graph')[0].scrollIntoView()"
    assert.equal("all", page:value(on_top, page:element(BOX, "all")))
    page:type(KEYS.down, KEYS.down)
    assert.equal("[preempted]", page:value(on_top, page:element "#graph .current"))
  end)

  it("keeps large percentages inside their cards", function()
    page:show(example_profiles.server({ parse = 123456 }):diff(example_profiles.server()))
    assert.matches("^%+12345500.0%%", page:text ".card.running li")
    assert.same({}, page:value(CUT_OFF, ".card, .card b"))
    page:resize(390)
    assert.same({}, page:value(CUT_OFF, ".card, .card b"))
  end)
end
