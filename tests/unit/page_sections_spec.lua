-- The figures in the sections of the page, which must be those of the terminal.
local bs = require "bpfscript"
local explained_profiles = require "tests.support.explained_profiles"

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
      "^120 ms pay span 3 · %d%d:%d%d:40.100 %S+ · shop/7 · running 10.0 ms, runnable 0 ns, blocked 110 ms 66.7%% futex table$",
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

  it("is not in the page of a difference, or of a recording without spans", function()
    assert.is_nil(section(explained_profiles.requests():slow_against_typical(), "spans"))
    assert.is_nil(section(bs.profile {}, "spans"))
  end)
end)
