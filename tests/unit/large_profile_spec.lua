local bs = require "bpfscript"
local gzip = require "tests.support.gzip"
local support = require "tests.support"

-- Runs Lua code in a process of its own. Returns what it printed, and the most memory that it held, in MB.
local function run_measured(code, ...)
  local peak = '; print(bs.files.read("/proc/self/status", 2 ^ 16):match "VmHWM:%s*(%d+)")'
  local printed, kilobytes =
    support.must(support.bpfscript { "-e", code .. peak, ... }):match "^(.*)\n(%d+)\n$"
  return printed, kilobytes / 1000
end

local function it_measuring(name, spec)
  it(name, function()
    if os.getenv "BPFSCRIPT_SANITIZED" then
      pending "the sanitizers hold on to freed memory"
    end
    spec()
  end)
end

local function varint(value)
  return value < 128 and string.char(value)
    or string.char(value % 128 + 128) .. varint(math.floor(value / 128))
end

local function field(number, bytes)
  return varint(number * 8 + 2) .. varint(#bytes) .. bytes
end

describe("a large profile", function()
  it_measuring("takes memory for its distinct stacks, not for each line of text", function()
    for line, total in pairs {
      [("frame;"):rep(160) .. "leaf 2\n"] = "200000",
      ["app 7 1.000001: 3 cycles:\n" .. ("\t4011 " .. ("f"):rep(200) .. " (/bin/a)\n"):rep(4) .. "\n"] = "300000",
    } do
      local path = support.write(support.folder() .. "/equal.gz", gzip.pack(line:rep(1000)):rep(100))
      local printed, megabytes = run_measured("print(bs.load(arg[1]).total)", path)
      assert.equal(total, printed)
      assert.is_true(megabytes < 50, megabytes)
    end
  end)

  it_measuring("is collected, although Lua sees only its handle", function()
    local content = ("f;"):rep(1e5) .. "g 1\n"
    local path = support.folder() .. "/deep.pb.gz"
    bs.load("deep", { content = content }):save(path)
    local code = [[
      local ballast = {}
      for index = 1, 1e5 do ballast[index] = {} end
      local total = 0
      for _ = 1, 200 do total = total + bs.load(arg[1]).total end
      print(total + #ballast)]]
    local printed, megabytes = run_measured(code, path)
    assert.equal("100200", printed)
    assert.is_true(megabytes < 80, megabytes)
  end)

  it("has whole rows, however many stacks there are", function()
    local lines = {}
    for index = 1, 100001 do
      lines[index] = ("main;f%d %d\n"):format(index, index)
    end
    local profile = bs.load("many", { content = table.concat(lines) })
    local rows = profile:group "stack"
    assert.same(
      { 100001, 1, nil, "main;f1" },
      { #rows, rows[#rows].total, rows[#rows].longest, rows[#rows].key }
    )
    assert.equal("f100001", rows[1].stack[2].name)
    assert.same(profile:top(1)[1], rows[1])
    assert.equal(profile:top(3):json(), rows:top(3):json())
    local change = profile:diff(profile:filter { frame = "^f1$" }):group("stack")[2]
    assert.same({ 100000, 0, "main;f100000" }, { change.change, change.before, change.key })
  end)

  it_measuring(
    "is refused before it takes memory, if a small file holds too many stacks or frames",
    function()
      local start = gzip.pack(field(6, ""))
      for _, samples in ipairs {
        gzip.pack(field(2, ""):rep(1e6)):rep(6),
        gzip.pack(field(2, field(1, ("\1"):rep(1e7)))):rep(21),
      } do
        local path = support.write(support.folder() .. "/bomb.pb.gz", start .. samples)
        local printed, megabytes = run_measured("print(select(2, pcall(bs.load, arg[1])).message)", path)
        assert.matches("more than the limit of 5 million stacks, or of 200 million frames", printed)
        assert.is_true(megabytes < 80, megabytes)
      end
    end
  )

  it("is read from a pipe, which cannot be read twice", function()
    local profile = require("tests.support.example_profiles").large(20000)
    for _, name in ipairs { "a.pb.gz", "a.folded" } do
      local path = support.folder() .. "/" .. name
      profile:save(path)
      local command = 'cat "$1" | "$0" -e "print(bs.load(\'-\').total)"'
      assert.equal(20000e6, tonumber(support.must { "sh", "-c", command, support.binary, path }))
    end
  end)

  it("keeps its frames apart when the writer has forgotten the earlier ones", function()
    local function named(letter)
      local frame = { name = letter:rep(9e6), mapping = { path = "/" .. letter }, file = letter, line = 1 }
      return bs.profile { { stack = { "main", frame }, total = 1, comm = "", state = "running" } }
    end
    local merged = named("a"):merge(named "b", named "c", named "a")
    local loaded = bs.load("merged", { content = merged:render "pprof" })
    assert.equal(3, #support.all(loaded:samples()))
    assert.is_true(merged:render "folded" == loaded:render "folded")
    assert.equal("/c", support.all(loaded:samples())[3].stack[2].mapping.path)
  end)
end)

describe("samples that differ only in being estimated", function()
  it("are one sample, within a profile and across a merge", function()
    local exact = { stack = { "f" }, total = 1, pid = 0 }
    local estimated = { stack = { "f" }, total = 2, pid = 0, estimated = true }
    local sum = { stack = { { name = "f", kind = "user" } }, total = 3, count = 2, pid = 0, estimated = true }
    assert.same({ sum }, support.all(bs.profile({ exact, estimated }):samples()))
    assert.same({ sum }, support.all(bs.profile({ estimated }):merge(bs.profile { exact }):samples()))
  end)
end)
