local example_profiles = require "tests.support.example_profiles"
local support = require "tests.support"

describe("a still flame graph, read by xmllint", function()
  local function query(value, expression, options)
    local path = support.write(support.folder() .. "/graph.svg", value:render("svg", options))
    return (support.must({ "xmllint", "--xpath", ("string(%s)"):format(expression), path }):gsub("\n$", ""))
  end

  local function box(value, name, part)
    return query(value, ("//*[starts-with(*[1], '%s (')]/%s"):format(name, part))
  end

  it("makes boxes as wide as their time", function()
    local server = example_profiles.server()
    assert.equal("parse (3.00 s, 30.0%)", box(server, "parse", "*[1]"))
    assert.near(0.3 * 1176, tonumber(box(server, "parse", "*[2]/@width")), 1)
    assert.near(12 + 0.55 * 1176, tonumber(box(server, "parse", "*[2]/@x")), 1)
    assert.equal("A <title>", query(server, "/*/*[2]", { title = "A <title>" }))
  end)

  it("draws a difference per second, with what is gone", function()
    local diff =
      example_profiles.server({ parse = 4, format = 0, seconds = 1 }):diff(example_profiles.server())
    assert.equal("parse (600 ms/s → 1.80 s/s, +200.0%)", box(diff, "parse", "*[1]"))
    assert.equal("#f07a66", box(diff, "parse", "*[2]/@fill"))
    assert.equal("#62a3ee", box(diff, "format", "*[2]/@fill"))
  end)

  it("stays well formed with hostile names", function()
    local hostile = example_profiles.hostile()
    assert.equal(
      tostring(1 + 4 * #example_profiles.HOSTILE),
      query(hostile, "count(/*/*[local-name() = 'g'])")
    )
    assert.equal("0", query(hostile:diff(hostile), "count(//*[local-name() = 'script'] | //@onmouseover)"))
  end)

  it("gathers boxes that are too narrow to see", function()
    assert.equal(
      "[8 narrow boxes] (8.00 ms, 0.2%)",
      box(example_profiles.large(4096), "[8 narrow boxes]", "*[1]")
    )
  end)

  it("says so when it is empty or cut short", function()
    assert.equal("No samples", query(example_profiles.server():filter { comm = "nobody" }, "/*/*[3]"))
    local deep = require("bpfscript.profile.builder").new()
    deep:add { stack = example_profiles.stack(("recurse;"):rep(50000)), total = 1 }
    assert.equal("Any deeper frames are left out.", query(deep:finish(), "/*/*[last()]"))
  end)
end)
