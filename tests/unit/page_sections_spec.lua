-- The figures in the sections of the page, which must be those of the terminal.
local bs = require "bpfscript"
local example_profiles = require "tests.support.example_profiles"
local explained_profiles = require "tests.support.explained_profiles"
local typical = require "bpfscript.profile.typical"

-- The text of each element with that tag, with one space between its parts.
local function texts(html, tag)
  local found = {}
  for inside in html:gmatch(("<%s%%f[ >][^>]*>(.-)</%s>"):format(tag, tag)) do
    found[#found + 1] = inside:gsub("<[^>]*>", " "):gsub("%s+", " "):match "^ ?(.-) ?$"
  end
  return found
end

local function section(profile, id)
  return profile:render("html"):match(('<section [^>]*id="%s".-</section>'):format(id))
end

local function squeezed(lines)
  local found = {}
  for line in lines:gmatch "[^\n]+" do
    found[#found + 1] = line:gsub("%s+", " "):match "^ ?(.-) ?$"
  end
  return found
end

describe("the page's diagnosis", function()
  it("comes first, and has the lines of why.lua", function()
    local profile = explained_profiles.shop()
    assert.equal("why", profile:render("html"):match '<section [^>]*id="(%l+)"')
    local printed = profile:why():text({ columns = 200 }):match "^Largest causes\n(.-)\n\n"
    local listed = texts(section(profile, "why"):match "^(.-)<details", "li")
    assert.equal(
      table.concat(squeezed(printed), " "),
      (table.concat(listed, " "):gsub("←", "<-"):gsub("→", "->"))
    )
    assert.matches("^1. 11.0 s worker/2 and 1 more futex stock, held by journal/4 reserve ← ", listed[1])
    assert.matches("^6.00 s → journal/4 fsync /shop/journal ", listed[2])
    assert.matches("10.0 s spare/5 futex pool", table.concat(texts(section(profile, "why"), "details")))
  end)

  it("leads with a deadlock", function()
    local why = section(
      explained_profiles.of {
        { "left/2", 10000, "main;take", "futex b, held by right/3", holder = 3, at = 0 },
        { "right/3", 10000, "main;take", "futex a, held by left/2", holder = 2, at = 0 },
      },
      "why"
    )
    assert.same({ "Deadlock of 2 threads" }, texts(why, "h2"))
    assert.same({
      "10.0 s left/2 futex b, held by right/3 take ← main",
      "10.0 s → right/3 futex a, held by left/2 take ← main",
    }, texts(why, "li"))
  end)

  it("cuts a very long circle short, and says so", function()
    local list = {}
    for tid = 1, 50 do
      local cause = ("futex %d, held by t/%d"):format(tid, tid % 50 + 1)
      list[tid] = { "t/" .. tid, 10000, "main;take", cause, holder = tid % 50 + 1, at = 0 }
    end
    local listed = texts(section(explained_profiles.of(list), "why"), "li")
    assert.same({ 21, "and 30 more, which why.lua lists" }, { #listed, listed[21] })
  end)

  it("follows the threads that a filter kept to the others, and does not judge parts of threads", function()
    local why = section(explained_profiles.shop():filter { comm = "worker" }, "why")
    assert.matches("^6.00 s → journal/4 fsync /shop/journal ", texts(why, "li")[2])
    why = section(explained_profiles.shop():filter { cause = "futex" }, "why")
    assert.same({}, texts(why, "li"))
    assert.matches("No diagnosis: ", why)
  end)

  it("is only in the page of a recording with waits", function()
    local shop = explained_profiles.shop()
    assert.is_nil(section(shop:diff(shop), "why"))
    assert.is_nil(section(shop:filter { state = "running" }, "why"))
    assert.is_nil(section(example_profiles.server(), "why"))
  end)
end)

describe("the page's tables of waits", function()
  -- Each row of a terminal's table as its first four cells, with the share first.
  local function printed_figures(listing)
    return bs.lists.map(squeezed(listing), function(line)
      local time, share, rest = line:match "^(%S+ %l?s) (%S+%%) (%S+ %S+ %l?s)"
      return time and not line:find "%[none%]" and ("%s %s %s"):format(share, time, rest) or nil
    end)
  end

  local function figures(listed)
    return bs.lists.map(listed, function(line)
      return line:match "^%S+%% %S+ %S+ %S+ %S+ %S+"
    end)
  end

  it("give each cause the terminal's figures, and its waker's stack", function()
    local profile = explained_profiles.shop()
    local causes = section(profile, "causes")
    local listed = texts(causes, "button")
    assert.same(printed_figures(profile:summary():match "Largest causes\n(.-)\n\n"), figures(listed))
    assert.equal(
      "27.5% 11.0 s 100 300 ms futex stock, held by journal/4 worker 100.0% woken by journal/4: unlock ← commit ← main",
      listed[1]
    )
    assert.same({ "Left out of this table: 10.0 s (25.0%) in 1 idle thread: spare." }, texts(causes, "p"))
  end)

  it("give each waker the terminal's figures, and its stack", function()
    local profile = explained_profiles.shop()
    local listed = texts(section(profile, "wakers"), "button")
    assert.same(printed_figures(tostring(profile:group "waker")), figures(listed))
    assert.equal("10.0% 4.00 s 7 900 ms client/9 worker 100.0% from: send ← main", listed[2])
  end)
end)

describe("the page's section on spans", function()
  it("has the counts and the histogram of report.lua --spans", function()
    local profile = explained_profiles.requests()
    local spans, printed =
      section(profile, "spans"), squeezed((tostring(profile:span_counts()):gsub("#", "")))
    assert.same({ printed[1], printed[2] }, { unpack(texts(spans, "p"), 1, 2) })
    assert.same({ unpack(printed, 4) }, { unpack(texts(spans, "tr"), 2) })
    assert.is_true(#printed > 6)
  end)

  it("lists the slowest first, with their times and main causes", function()
    local listed = texts(section(explained_profiles.requests(), "spans"), "li")
    assert.matches(
      "^120 ms pay span 3 · %d%d:%d%d:40.100 %S+ · shop/7 · "
        .. "running 10.0 ms, runnable 0 ns, blocked 110 ms 66.7%% futex table$",
      listed[1]
    )
    assert.matches("^60.0 ms cart span 1 · .* blocked 0 ns$", listed[3])
  end)

  it("holds only the slowest of many, and says so", function()
    local spans = section(explained_profiles.many_requests(1500), "spans")
    local listed = texts(spans, "code")
    assert.same({ 200, "request 1500", "request 1301" }, { #listed, listed[1], listed[200] })
    assert.matches(
      "These are the 200 slowest; report.lua --spans --top N lists the other 1,300",
      spans,
      1,
      true
    )
  end)

  it("leaves out a further graph of very many stacks, and says so", function()
    local profile, samples = explained_profiles.requests(), {}
    for index = 1, 20000 do
      samples[index] = { stack = { { name = "f" .. index } }, total = 1, state = "running" }
    end
    profile.extras.typical = { typical.record(bs.profile(samples).tables) }
    local html = profile:render "html"
    assert.matches("The 20,004 stacks of slow spans against typical ones are left out", html, 1, true)
    assert.is_nil(html:find "f19999")
  end)

  it("is not in the page of a difference, or of a recording without spans", function()
    assert.is_nil(section(explained_profiles.requests():slow_against_typical(), "spans"))
    assert.is_nil(section(bs.profile {}, "spans"))
  end)
end)
