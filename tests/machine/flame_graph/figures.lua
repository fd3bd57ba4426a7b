-- The figures that the page gives must be those of what it says that it shows.
local browser = require "tests.support.browser"
local bs = require "bpfscript"
local example_profiles = require "tests.support.example_profiles"
local timed_threads = require "tests.support.timed_threads"

local KEYS = browser.KEYS
local BOX = "#graph div"

-- `make` waits in wait4 under two callers, and `cc` under a third. `changes` replace the fields of each wait.
local function build(reaping, changes)
  local samples = {}
  for _, wait in ipairs {
    { "make", "main;reap_children;wait4", reaping },
    { "make", "main;finish;wait4", 3 },
    { "cc", "main;run;wait4", 6 },
  } do
    local sample = { comm = wait[1], stack = example_profiles.stack(wait[2]), total = wait[3] * 1e9 }
    sample.state = "sleeping"
    for name, value in pairs(changes or {}) do
      sample[name] = value or nil
    end
    samples[#samples + 1] = sample
  end
  local stack = example_profiles.stack "main;compile"
  local like = samples[1]
  samples[#samples + 1] =
    { comm = like.comm and "cc", stack = stack, total = 1e9, state = like.state and "running" }
  return bs.profile(samples, { unit = "ns" })
end

return function(page)
  it("compares only what both sides of a difference recorded", function()
    local with_all = build(5, { waker = { comm = "cc1", stack = {} }, cause = "child cc1" })
    page:show(with_all:diff(build(1)), "time=blocked&inverted=1")
    assert.same({ "[sleeping]" }, page:row(1))
    page:hover(BOX, "[sleeping]")
    assert.equal("10.0 s → 14.0 s, +40.0% (blocked)", page:texts("#tip p")[2])
    assert.same({}, page:texts ".card.cause")

    page:show(build(1, { state = false, comm = false }):diff(with_all))
    assert.same({ { "main" }, {} }, { page:row(1), page:texts ".switch label" })
    assert.same({ "-28.6% -4.00 s wait4" }, page:texts ".card li")
  end)

  it("shows exactly the stacks of each row of the summary, whatever was chosen before", function()
    page:show(example_profiles.server())
    local each_row = [[$('.card button').map(row => {
      row.click();
      const [share, amount] = [...row.querySelectorAll('b')].map(cell => cell.textContent);
      return $('#detail')[0].textContent.includes(` · ${amount}, ${share}`) ? 'same' : row.textContent;
    })]]
    assert.equal(("same"):rep(10), table.concat(page:value(each_row)))

    page:show(build(0.402), "time=running&search=compile&only=1")
    page:click(BOX, "compile")
    page:click(".card.blocked button", "3.9%")
    assert.matches("reap_children.* · 402 ms, 3.9%%$", page:text "#detail")
    assert.same({ { "make" }, { "reap_children" } }, { page:row(1), page:row(3) })
    assert.same({ "all", "running 0 ns", "blocked 402 ms" }, page:texts ".switch label")
    page:click "#everything"
    assert.matches("^all · 10.4 s", page:text "#detail")

    page:show(build(2):diff(build(1)))
    page:click(".card.blocked button", "+100.0%")
    assert.matches(" · 1.00 s → 2.00 s, %+100.0%%$", page:text "#detail")
  end)

  it("folds idle threads into one line, whose buttons take them out of the graph", function()
    page:show(timed_threads.profile {
      { "worker/1/1", 9, "running" },
      { "worker/1/1", 1, "fsync /wal", state = "uninterruptible" },
      timed_threads.hung("pool-1/1/2", "futex 0x1"),
      timed_threads.hung("pool-2/1/3", "futex 0x2"),
    })
    assert.same(
      { { "worker" }, { "worker" } },
      { page:texts ".card.blocked small", page:texts ".card.thread span" }
    )
    assert.matches("20.0 s (66.7%) in 2 idle threads: pool-* (2)", page:text "#idle", 1, true)
    page:click("#idle button", "Graph without")
    assert.same({ "worker" }, page:row(1))
    page:click("#idle button", "Graph of")
    assert.matches(" · 20.0 s, 66.7%%$", page:text "#detail")
  end)

  it("counts the matches of the view alone", function()
    page:show(build(1))
    page:click(BOX, "make")
    page:type "/compile"
    assert.equal("No match in this view", page:text "#matched")
    page:type(KEYS.escape, "/wait4")
    assert.equal("Matches in this view: 4.00 s, 36.4%", page:text "#matched")
    page:click "#invert"
    assert.equal("Matches in this view: 4.00 s, 36.4%", page:text "#matched")
    page:click "#reset"
    assert.equal("Matches: 10.0 s, 90.9%", page:text "#matched")
    page:click(".switch label", "running")
    assert.equal("No match in this view", page:text "#matched")
  end)

  it("writes amounts as the summary does", function()
    page:show(build(1))
    local times = { 0, 999.4, 999.6, 12345, 999.7e6, 1.5e9, 4321e9, -2.5e6 }
    assert.same(bs.lists.map(times, bs.text.time), page:value("arguments[0].map(duration)", times))
  end)

  it("says that it was filtered, and what the names in brackets mean", function()
    local sample = { comm = "app", state = "running", total = 1e9 }
    sample.stack = { { name = "[running]", kind = "marker" } }
    page:show(bs.profile({ sample }, { unit = "ns" }):filter { comm = "app" })
    assert.equal('Filtered by keeping only threads named "app"', page:text "#filters")
    assert.same({ "[running]" }, page:texts "#glossary dt")
    local meaning = page:text "#glossary dd"
    assert.matches("^The thread ran", meaning)
    page:hover(BOX, "[running]")
    assert.same({ meaning, meaning }, { page:texts("#tip p")[3], page:text ".card.running small" })
  end)
end
