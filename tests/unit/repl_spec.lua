local support = require "tests.support"

-- Runs the REPL with `lines` on a pipe.
local function feed(lines, ...)
  local file = support.write(support.folder() .. "/input", lines)
  return support.run { "sh", "-c", 'file=$1; shift; cat "$file" | "$@"', "sh", file, support.binary, ... }
end

local function printed(lines, ...)
  local result = feed(lines, ...)
  assert.same({ 0, "" }, { result.status, result.stderr })
  return result.stdout
end

describe("the REPL", function()
  it("prints the values of expressions, and keeps the last as _", function()
    assert.equal("3\ta\tnil\n6\nnil\n7\n", printed "1 + 2, 'a', nil\nx = 1\n_ * 2\nnil\n_ + x")
  end)

  it("reads input with a byte-order mark, CRLF, comments and long lines", function()
    assert.equal(
      "1\n10000\n",
      printed("\239\187\1911 -- one\r\n\r\n-- nothing\r\n#'" .. ("x"):rep(10000) .. "'\r\n")
    )
  end)

  it("joins the lines of an unfinished statement, expression or long string", function()
    assert.equal("3\n5\na\nb\n", printed "function f()\n  return 3\nend\nf()\n2 +\n3\n[[a\nb]]\n")
    local result = feed "if true then\n"
    assert.same(
      { 1, "bpfscript: the input ended in the middle of a statement\n" },
      { result.status, result.stderr }
    )
  end)

  it("keeps top-level locals as the same variables, and no others", function()
    local lines = {
      "local n, unset = 0; local function step() n = n + 1 end; do local inner = 1 end",
      "step(); n = n + 10; step()",
      "n, unset, _G.n",
      "local n = n * 2 return 'return' -- return",
      "step() return n",
      "inner",
    }
    local result = feed(table.concat(lines, "\n"))
    assert.equal("12\tnil\tnil\nreturn\n24\n", result.stdout)
    assert.matches("^bpfscript: 'inner' is not defined", result.stderr)
  end)

  it("takes a mistyped name for an error, and one that was set to nil for none", function()
    assert.equal(
      "bpfscript: 'totl' is not defined (did you mean total?)\n",
      feed("local total = 1\nprint(totl)").stderr
    )
    assert.matches("'bs.countres' is not defined %(did you mean counters", feed("x = bs.countres").stderr)
    assert.equal("nil\n", printed "gone = 1\ngone = nil\ngone")
  end)

  it("stops at the first error of input that is not typed", function()
    local result = feed "1\n1 + + 2\n3"
    assert.same(
      { 1, "1\n", "bpfscript: unexpected symbol near '+'\n" },
      { result.status, result.stdout, result.stderr }
    )
  end)

  it("prints tables with exact numbers and with values in their own words", function()
    assert.equal("9007199254740991\n", printed "2^53 - 1")
    assert.equal(
      "{ 1234567890123456, <output to descriptor 1> }\n",
      printed "{ 1234567890123456, bs.output() }"
    )
    assert.equal("{\n  self = {}\n}\n", printed "{ self = setmetatable({}, { __index = table }) }")
    assert.matches("self = <table 1>", printed "t = {}\nt.self = t\nt")
    assert.matches("\nand 102 more lines\n$", printed "t = {}\nfor i = 1, 300 do t['k' .. i] = i end\nt")
  end)

  it("spells out control characters", function()
    assert.equal("\\x1b[2Ja\tb\nc\n", printed [["\27[2Ja\tb\nc"]])
    assert.not_matches("[\27\155]", printed [[{ "\27[2J\194\155" }]])
  end)

  it("opens after a script that returns or fails, but not after one that is missing", function()
    local folder = support.folder()
    local many = {}
    for index = 1, 100 do
      many[index] = ("local v%d = %d"):format(index, index)
    end
    support.write(
      folder .. "/a.lua",
      "#!/bin/x\n" .. table.concat(many, "\n") .. "\nif unknown then return 1 end return 7"
    )
    assert.equal("101\tword\n", printed("v1 + v100, arg[1]", "-i", folder .. "/a.lua", "word"))
    local failed = feed("kept", "-i", "-e", "kept = 5; error 'oops'")
    assert.same({ 0, "5\n" }, { failed.status, failed.stdout })
    assert.matches("oops", failed.stderr)
    local missing = feed("1", "-i", folder .. "/missing.lua")
    assert.same({ 1, "" }, { missing.status, missing.stdout })
  end)
end)

describe("help", function()
  it("shows a function's section of the reference, by value or by name", function()
    local opening = support.read("docs/api/top.md"):match "## `bs.top%(options%)`\n\n([^`]+)"
    local shown = printed "help(bs.top)"
    assert.equal("bs.top(options)\n\n" .. opening, shown:sub(1, 17 + #opening))
    assert.matches("\n  by_name +adds up the programs", shown)
    assert.not_matches("top:show%(", shown)
    assert.equal(shown, printed "help 'bs.top'")
  end)

  it("finds a method's own section, and lists a value's methods", function()
    local lines = "local class = getmetatable(require('bpfscript.tools.top.snapshot').new {})\n"
    assert.matches("^snapshot:json%(%)\n\nReturns the snapshot", printed(lines .. "help(class.json)"))
    assert.matches("^snapshot:json%(%) +Returns the snapshot[^\n]*\n$", printed(lines .. "help(class)"))
  end)

  it("has a section for every function of the module", function()
    local documented = require("bpfscript.util.lists").set(require("bpfscript.cli.repl.help").topics())
    local missing = {}
    for key, value in pairs(require "bpfscript") do
      missing[#missing + 1] = type(value) == "function" and not documented["bs." .. key] and key or nil
    end
    assert.same({}, missing)
  end)

  it("lists everything, and suggests what was meant", function()
    assert.matches("\nbs.object%(.*\nbs.top%(options%) +Opens a session that measures what", printed "help()")
    assert.matches("nothing on 'objcet'\nhint: did you mean bs.object", feed("help 'objcet'").stderr)
  end)

  it("cuts a page into the sections of its functions", function()
    local page =
      "# Title\n\n## `a.f(x)`, `a:g()`\n\nText.\n```sh\n# no heading\n```\n### More\nOn.\n## Limits\nNone.\n"
    local lines = { "", "Text.", "    # no heading", "More", "On." }
    local expected = { { names = { "a.f", "a:g" }, heading = "a.f(x), a:g()", lines = lines } }
    assert.same(expected, require("bpfscript.cli.repl.help").parse(page))
  end)
end)
