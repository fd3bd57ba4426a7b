local bs = require "bpfscript"
local integers = require "bpfscript.util.integers"
local show = require "bpfscript.cli.repl.show"

-- The digits, the high and the low half, and whether it is a Lua number.
local EDGES = {
  { "0", 0, 0, true },
  { "-1", 0xffffffff, 0xffffffff, true },
  { "9007199254740992", 0x200000, 0, true },
  { "9007199254740993", 0x200000, 1, false },
  { "-9007199254740992", 0xffe00000, 0, true },
  { "-9007199254740993", 0xffdfffff, 0xffffffff, false },
  { "9223372036854775807", 0x7fffffff, 0xffffffff, false },
  { "9223372036854775808", 0x80000000, 0, false },
  { "-9223372036854775808", 0x80000000, 0, false },
  { "18446744073709551615", 0xffffffff, 0xffffffff, false },
}

describe("a 64-bit value", function()
  it("is exact at every edge, and a number where that is exact", function()
    for _, edge in ipairs(EDGES) do
      local digits, high, low, is_number = unpack(edge)
      local value = integers.from_halves(high, low, digits:find "^-" ~= nil)
      assert.equal(digits, integers.text(value))
      assert.equal(is_number, type(value) == "number")
      assert.same({ high, low }, { integers.to_halves(value) })
      assert.is_true(rawequal(value, bs.integer(digits)), digits)
      assert.is_true(rawequal(value, bs.integer(value + 0)), digits)
    end
  end)

  it("is one table key however it was made, also in compiled loops and after collections", function()
    local seen = {}
    for round = 1, 3000 do
      local key = integers.from_bytes(string.char(round % 3) .. "\0\0\0\0\0\0\16", round % 2 == 0)
      seen[key] = (seen[key] or 0) + 1
      if round % 1000 == 0 then
        collectgarbage()
      end
    end
    assert.same({ 1000, 1000 }, { seen[bs.integer(2 ^ 60)], seen[bs.integer "0x1000000000000002"] })
    assert.equal(3, #bs.lists.sorted_keys(seen))
  end)

  it("is not kept once nothing holds it", function()
    local held = setmetatable({ bs.integer "0x7123456789abcdef" }, { __mode = "v" })
    collectgarbage()
    assert.is_nil(held[1])
  end)

  it("is read from fewer bytes with its sign", function()
    assert.same({ -2, 65534 }, { integers.from_bytes("\254\255", true), integers.from_bytes "\254\255" })
  end)

  it("is refused if it is not whole or does not fit", function()
    local wrong = { 0.5, 2 ^ 64, 0 / 0, "", "1e3", "18446744073709551616", "-9223372036854775809", {}, true }
    for _, value in ipairs(wrong) do
      assert.error_matches(function()
        bs.integer(value)
      end, "expected a whole number of at most 64 bits")
    end
  end)

  it("prints with every digit, as a value and as a key", function()
    local address = bs.integer "0xffffffff81000001"
    assert.equal("ffffffff81000001", ("%x"):format(address))
    assert.equal("[18446744071578845185]", bs.json.encode { address })
    assert.equal(
      '{"1":1,"20":2,"100000000000001":3,"18446744071578845185":4}',
      bs.json.encode { 1, [20] = 2, [1e14 + 1] = 3, [address] = 4 }
    )
    assert.equal("18446744071578845185", show.value(address))
    assert.equal("{\n  [18446744071578845185] = 18446744071578845185\n}", show.value { [address] = address })
    assert.equal(
      "18446744071578845185  100000000000001",
      bs.text.table({ "", "" }, { { address, 1e14 + 1 } })
    )
  end)
end)
