local bs = require "bpfscript"
local btf_values = require "bpfscript.bpf.btf_values"
local ffi = require "ffi"
local support = require "tests.support"

local function integer(size, is_signed)
  return { kind = "integer", size = size, is_signed = is_signed }
end

local function array(element, count)
  return { kind = "array", size = element.size * count, element = element, count = count }
end

-- Each member is a name, a type, an offset in bits and, for a bit field, its width.
local function struct(size, members)
  return {
    kind = "struct",
    size = size,
    members = bs.lists.map(members, function(member)
      return { name = member[1], type = member[2], bit_offset = member[3], bits = member[4] }
    end),
  }
end

local function bytes_of(declaration, ...)
  local value = ffi.new(declaration, ...)
  return ffi.string(value, ffi.sizeof(value))
end

local function round_trip(shape, bytes, expected)
  local codec = btf_values.codec(shape, nil, "value")
  assert.same(expected, codec.decode("pad" .. bytes, 3))
  assert.equal(bytes, codec.encode(expected))
end

describe("a BTF value", function()
  it("has integers of every size and sign as C lays them out", function()
    for _, case in ipairs {
      { "int8_t", "-128", "127" },
      { "uint8_t", "0", "255" },
      { "int16_t", "-32768", "-1" },
      { "uint16_t", "258", "65535" },
      { "int32_t", "-2147483648", "2147483647" },
      { "uint32_t", "16909060", "4294967295" },
      { "int64_t", "-9223372036854775808", "-9007199254740993" },
      { "uint64_t", "9007199254740993", "18446744073709551615" },
    } do
      local pair = { bs.integer(case[2]), bs.integer(case[3]) }
      local shape = integer(ffi.sizeof(case[1]), not case[1]:find "^u")
      round_trip(shape, bytes_of(case[1] .. "[1]", pair[1]), pair[1])
      round_trip(shape, bytes_of(case[1] .. "[1]", pair[2]), pair[2])
    end
    local big_endian = { kind = "integer", size = 8, is_big_endian = true }
    round_trip(big_endian, "\255\1\2\3\4\5\6\7", bs.integer "0xff01020304050607")
  end)

  it("has bit fields of up to 64 bits", function()
    local shape =
      struct(9, { { "a", integer(1, true), 0, 3 }, { "b", integer(8), 3, 64 }, { "", integer(1), 67, 5 } })
    round_trip(shape, "\13\0\0\0\0\0\0\0\4", { a = -3, b = bs.integer "0x8000000000000001" })
    local widest = struct(8, { { "a", integer(8), 0, 63 } })
    round_trip(widest, ("\255"):rep(7) .. "\127", { a = bs.integer "0x7fffffffffffffff" })
    local signed = struct(8, { { "a", integer(8, true), 4, 60 } })
    round_trip(signed, "\16\0\0\0\0\0\0\128", { a = bs.integer "-0x7ffffffffffffff" })
    assert.error_matches(function()
      btf_values.codec(signed, nil, "value").encode { a = bs.integer "0xffffffffffffffff" }
    end, "18446744073709551615 does not fit in 60 bits")
  end)

  it("has floats, and takes any NaN for a plain one", function()
    for size, name in pairs { [4] = "float[1]", [8] = "double[1]" } do
      local shape = { kind = "float", size = size }
      for _, value in ipairs { 0, -1.5, 2 ^ 100, 2 ^ -140, size == 8 and 2 ^ -1070 or 3, -math.huge } do
        round_trip(shape, bytes_of(name, value), value)
      end
      assert.equal("nan", tostring(btf_values.decoder(shape)(("\255"):rep(8))))
    end
  end)

  it(
    "ends an event's text at its NUL, keeps a map's text but for its padding, and keeps bytes whole",
    function()
      local shape =
        struct(10, { { "comm", { kind = "text", size = 6 }, 0 }, { "address", array(integer(1), 4), 48 } })
      local decode = btf_values.decoder(shape)
      assert.same({ comm = "ls", address = "\10\0\0\0" }, decode "ls\0sh\0\10\0\0\0")
      assert.same(
        { "ls", "python", "" },
        { decode("ls\0shx").comm, decode("python3\0\0\0").comm, decode("").comm }
      )
      round_trip(shape, "ls\0sh\0\10\0\0\0", { comm = "ls\0sh", address = "\10\0\0\0" })
    end
  )

  it("gives the rest of a record to an array without a size, and zeros for what a record lacks", function()
    local decode =
      btf_values.decoder(struct(2, { { "n", integer(2), 0 }, { "rest", array(integer(2), 0), 16 } }))
    local records = "\1\0\2\0\3\0\4\4"
    assert.same({ n = 1, rest = { 2, 3 } }, decode(records, 0, 7))
    assert.same({ n = 4, rest = {} }, decode(records, 6, 1))
    assert.same({ n = 3, rest = { 1028 } }, decode(records, 4, math.huge))
    assert.same({ n = 0, rest = {} }, decode(records, 2 ^ 40))
    for _, offset in ipairs { -1, 0 / 0 } do
      assert.matches("must be 0 or more", support.failure(decode, records, offset))
    end
  end)

  it("takes any name of a member as text", function()
    for _, name in ipairs { '"] = os.exit(3), ["', "end", "a\nb\\", "%s\0\r\255]]" } do
      round_trip(struct(1, { { name, integer(1), 0 } }), "\7", { [name] = 7 })
    end
  end)

  it("is refused at once if its type cannot be right, or is enormous", function()
    local cycle = struct(8, { { "self", integer(8), 0 } })
    cycle.members[1].type = cycle
    local doubled = integer(1)
    for _ = 1, 30 do
      doubled = struct(1, { { "a", doubled, 0 }, { "b", doubled, 0 } })
    end
    for complaint, shape in pairs {
      ["nested too deeply"] = cycle,
      ["too large"] = doubled,
      ["no room for its member 'late'"] = struct(4, { { "late", integer(4), 8 } }),
      ["smaller than its elements"] = { kind = "array", size = 4, element = integer(4), count = 2 },
    } do
      assert.matches(complaint, support.failure(btf_values.decoder, shape).message)
    end
  end)
end)
