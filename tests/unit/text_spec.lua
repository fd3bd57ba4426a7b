local bs = require "bpfscript"
local duration = require "bpfscript.util.duration"
local suggest = require "bpfscript.util.suggest"
local support = require "tests.support"

describe("text", function()
  it("spells out what a terminal would obey", function()
    assert.equal("a\\x1b[2J\\x0ab\\xc2\\x9b", bs.text.printable "a\27[2J\nb\194\155")
    assert.equal("x\\xe2\\x80\\xaey", bs.text.printable "x\226\128\174y")
  end)

  it("keeps good UTF-8 and replaces the rest", function()
    assert.equal("größe \239\191\189!", bs.text.printable "größe \255!")
  end)

  it("groups digits", function()
    assert.same({ "0", "999", "1,000", "-123,456.50" }, {
      bs.text.number(0),
      bs.text.number(999),
      bs.text.number(1000),
      bs.text.number(-123456.5, 2),
    })
  end)

  it("scales times", function()
    assert.same({ "0 ns", "43.0 ns", "1.25 ms", "120 s" }, {
      bs.text.time(0),
      bs.text.time(43),
      bs.text.time(1.25e6),
      bs.text.time(120e9),
    })
    assert.same({ "999 ms", "1.00 s" }, { bs.text.time(999.4e6), bs.text.time(999.9e6) })
    assert.same({ "312 B", "1.5 KiB", "1.0 MiB" }, bs.lists.map({ 312, 1536, 2 ^ 20 - 1 }, bs.text.bytes))
    local shares = { 0, 1e-6, 0.29, 0.9999, 1 }
    assert.same({ "0%", "<1%", "29%", "99%", "100%" }, bs.lists.map(shares, bs.text.fullness))
  end)

  it("aligns a table by columns on the screen", function()
    assert.equal(
      "NAME    N\n日本    1\nx     100",
      bs.text.table({ "NAME", ">N" }, { { "日本", 1 }, { "x", 100 } })
    )
  end)

  it("quotes a field only when it must", function()
    assert.equal("a b", bs.text.field("a b", ","))
    assert.equal('"a,""b"""', bs.text.field('a,"b"', ","))
  end)
end)

describe("JSON", function()
  it("writes large integers exactly, keys in order and empty lists as lists", function()
    assert.equal(
      '{"z":[],"a":9007199254740991,"b":0.5}',
      bs.json.encode({ b = 0.5, a = 2 ^ 53 - 1, z = {} }, { "z" })
    )
  end)

  it("keeps any name on one valid line", function()
    local rows = support.json_lines(bs.json.encode { name = 'a\n"\27\255' } .. "\n")
    assert.same({ { name = 'a\n"\27\239\191\189' } }, rows)
  end)

  it("refuses text after the value", function()
    assert.same({ nil, "more text follows the value" }, { bs.json.decode "{} x" })
  end)
end)

describe("durations", function()
  it("take a unit, and are seconds without one", function()
    for word, seconds in pairs { ["5s"] = 5, ["20ms"] = 0.02, ["2m"] = 120, ["1.5"] = 1.5, [" 3 h"] = 10800 } do
      assert.near(seconds, duration.parse(word), 1e-12)
    end
    assert.near(0.1, bs.script.milliseconds "100", 1e-12)
    assert.equal(2, bs.script.milliseconds "2s")
  end)

  it("refuse anything else", function()
    for _, word in ipairs { "", "s", "-1", "5x", "1e3", "nan", "1,5s" } do
      assert.is_nil((duration.parse(word)))
    end
  end)
end)

describe("near names", function()
  it("are found for slips and for parts, the nearest first", function()
    assert.same({ "cycles" }, suggest.near("cylces", { "instructions", "cycles" }))
    assert.same({ "xdp_lb", "xdp_lb_main" }, suggest.near("xdp_l", { "xdp_lb_main", "xdp_lb", "other" }))
    assert.same({}, suggest.near("nothing", { "cycles" }))
  end)
end)
