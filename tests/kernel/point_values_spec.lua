-- What the kernel makes of the expressions of probe points.
local bs = require "bpfscript"
local calls = require "tests.support.calls"
local support = require "tests.support"

local it = support.needing_linux("6.1", it)

describe("the expressions of a probe point", function()
  it("group by texts and exact 64-bit values, filter by the result, and sum an argument", function()
    local options = { at = calls.at "takes", by = "str(arg1), arg2, comm", value = "arg0" }
    options.where = 'retval >= 0 && tid == pid && comm != "other"'
    local result = calls.count(options, "takes", 12)
    assert.same({
      ["even, 18446744073709551615, calls"] = 2 + 4 + 8 + 10,
      ["odd, 18446744073709551614, calls"] = 1 + 5 + 7 + 11,
    }, calls.by_key(result, "value", "arg0"))
    assert.equal(bs.integer "18446744073709551615", result.rows[1].keys[2])
  end)

  it("calculate as C does #portable", function()
    -- With arg0 at 7.
    for _, cases in ipairs {
      { ["arg0 + 1"] = 8, ["3 - arg0"] = -4, ["arg0 * -3"] = -21, ["-arg0 / 2"] = -3 },
      { ["-arg0 % 4"] = -3, ["arg2 / 0x1000000000000000"] = 15, ["arg2 % 10"] = 4, ["1 / (arg0 - 7)"] = 0 },
      { ["arg0 & 5 | 8 ^ 1"] = 13, ["arg0 << 4"] = 112, ["-arg0 >> 1"] = -4, ["arg2 >> 60"] = 15 },
      { ["-arg0 < 0"] = 1, ["arg2 <= 1"] = 0, ["int8(arg0 * 32)"] = -32, ["uint16(-arg0)"] = 65529 },
      { ["uint8(*arg1)"] = ("o"):byte(), ["arg0 == 1 || arg0 >= 7"] = 1, ["!arg0"] = 0, ["arg2 > arg0"] = 1 },
    } do
      local keys, found = bs.lists.sorted_keys(cases), {}
      local result = calls.count({ at = calls.at "takes", where = "arg0 == 7", by = keys }, "takes", 8)
      for position, key in ipairs(keys) do
        found[key] = result.rows[1].keys[position]
      end
      assert.same(cases, found)
    end
  end)

  it("mark a text that is cut, and keep one that cannot be read apart from an empty one #portable", function()
    local fits, long = ("a"):rep(255), ("b"):rep(256)
    local result = calls.count({ at = calls.at "takes", by = "str(arg1)" }, "text", 0, fits, long, "x\ny")
    assert.same(
      { [fits] = 1, [long:sub(1, 252) .. "..."] = 1, ["x\ny"] = 1, [""] = 1, ["[unknown]"] = 1 },
      calls.by_key(result, "runs")
    )
  end)

  it("count a hit as lost if `where` cannot be decided #portable", function()
    local result =
      calls.count({ at = calls.at "takes", where = 'str(arg1, 2) == "ab"' }, "text", 0, "abc", "a")
    assert.same({ 1, 1, false }, { result.runs, result.lost, result.complete })
  end)

  it("read a string whose page only the call itself brings in", function()
    local path = support.folder() .. "/name"
    support.write(path, "/cold/path\0")
    local result = calls.count({ at = "syscall:faccessat", by = "str(arg1), retval" }, "cold-path", 0, path)
    assert.same({ ["/cold/path, -2"] = 1 }, calls.by_key(result, "runs"))
  end)

  it("name open files, and add no bytes for a read that fails", function()
    local folder = support.must({ "realpath", support.folder() }):match "[^\n]+"
    local long = ("%s/%s/%s"):format(folder, ("d"):rep(200), ("f"):rep(200))
    local deep = folder .. ("/d"):rep(50) .. "/f"
    for _, path in ipairs { folder .. "/plain", long, deep } do
      support.must { "mkdir", "-p", path:match "(.*)/" }
      support.write(path, ("x"):rep(#path))
    end
    local options = { at = "syscall:read", by = "file(arg0)", value = "retval" }
    local result = calls.count(options, "reads", 64, folder .. "/plain", long, deep, "/", "/dev/null")
    local bytes = {}
    for name, value in pairs(calls.by_key(result, "value", "retval")) do
      bytes[name:gsub("%[%d+%]", "[N]")] = value
    end
    assert.same({
      [folder .. "/plain"] = #folder + #"/plain",
      ["..." .. long:sub(-252)] = #long,
      ["..." .. deep:sub(-80)] = #deep,
      ["/"] = 0,
      ["/dev/null"] = 0,
      ["pipe:[N]"] = 5,
      ["socket:[N]"] = 3,
      ["anon_inode:[eventfd]"] = 8,
      ["anon_inode:[pidfd]"] = 0,
      ["namespace:[N]"] = 0,
      ["[not open]"] = 0,
    }, bytes)
  end)

  it("read a tracepoint's fields", function()
    local child = support.closing(bs.spawn { calls.path, "empty", 0 })
    local at = { "tracepoint:sched:sched_process_exec", "tracepoint:sched:sched_process_exit" }
    local result =
      support.closing(bs.counters { at = at, by = "filename, args.comm, args.pid", child = child }):run()
    assert.same({ calls.path, false, child.pid }, result.rows[1].keys)
    assert.same({ false, "calls", child.pid }, result.rows[2].keys)
  end)

  it("put what does not fit under [other], and make room for new keys #portable #long", function()
    local most = require("bpfscript.core.point_probes").max_cells
    local first, second = calls.waiting("numbers", most + 5000), calls.waiting("numbers", 10)
    local options = { at = "syscall:getpgid", by = "arg0 + pid * 0x100000", pid = { first.pid, second.pid } }
    local session = support.closing(bs.counters(options)):start()
    calls.finish(first)
    local result = session:take()
    assert.equal(most + 5000, result.runs)
    assert.is_true(calls.by_key(result, "runs")["[other]"] >= 4000)
    assert.matches("are under %[other%]", result.warnings[1])
    session:take()
    calls.finish(second)
    assert.equal(10, #session:take().rows)
  end)
end)
