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

  describe("of more than 100,000 stacks", function()
    local profile, rows
    setup(function()
      local lines = {}
      for index = 1, 100001 do
        lines[index] = ("main;f%d %d\n"):format(index, index)
      end
      profile = bs.load("many", { content = table.concat(lines) })
      rows = profile:group "stack"
    end)

    it("has rows with all their fields", function()
      assert.same(
        { 100001, 1, nil, "main;f1" },
        { #rows, rows[#rows].total, rows[#rows].longest, rows[#rows].key }
      )
      assert.equal("f100001", rows[1].stack[2].name)
      assert.same(profile:top(3), rows:top(3))
      assert.equal(profile:top(3):json(), rows:top(3):json())
      local change = profile:diff(profile:filter { frame = "^f1$" }):group("stack")[2]
      assert.same({ 100000, 0, "main;f100000" }, { change.change, change.before, change.key })
    end)

    it("shows the whole of a row that was never read to whatever walks it", function()
      local whole, copy = profile:top(20), {}
      for name, value in pairs(rows[11]) do
        copy[name] = value
      end
      assert.same(whole[11], copy)
      assert.same(whole[12], bs.lists.copy(rows[12]))
      assert.equal(bs.json.encode { whole[13] }, bs.json.encode { rows[13] })
      local show = require "bpfscript.cli.repl.show"
      assert.equal(show.value(whole[14]), show.value(rows[14]))
      assert.equal(show.value { whole[15] }, show.value { rows[15] })
    end)

    it("has rows that keep what a script stores in them, and outlive their list", function()
      local row = profile:group("stack")[21]
      collectgarbage()
      collectgarbage()
      row.total, row.mine = 7, true
      assert.same({ 7, true, "main;f99981" }, { row.total, row.mine, row.key })
    end)

    it("gives the right keys while finalizers read other rows", function()
      local is_reading, wrong = true, 0
      local function read_when_collected()
        getmetatable(newproxy(true)).__gc = function()
          if is_reading and rows[#rows].key then
            read_when_collected()
          end
        end
      end
      read_when_collected()
      for _, row in ipairs(rows) do
        wrong = wrong + (row.key == "main;f" .. row.total and 0 or 1)
      end
      is_reading = false
      assert.equal(0, wrong)
    end)
  end)

  it_measuring("takes no more memory for each interval that is merged into it", function()
    local code = [[
      local function interval() return bs.profile { { stack = { ("f"):rep(1e6) }, total = 1 } } end
      local sum = interval()
      for _ = 1, 200 do sum = sum:merge(interval()) end
      print(sum.total)]]
    local printed, megabytes = run_measured(code)
    assert.equal("201", printed)
    assert.is_true(megabytes < 120, megabytes)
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

describe("a small file that repeats a long string", function()
  local function number(key, value)
    return varint(key * 8) .. varint(value)
  end

  local function many(count, make)
    local parts = {}
    for index = 1, count do
      parts[index] = make(index)
    end
    return table.concat(parts)
  end

  -- String 1 is long, and 2 is "tid". Function 1 has the long name.
  local function load(fields, long)
    local strings = field(6, "") .. field(6, (long or "x"):rep(4e6)) .. field(6, "tid") .. field(6, "comm")
    local start = strings .. field(1, "") .. field(5, number(1, 1) .. number(2, 1))
    return bs.load("bomb", { content = gzip.pack(start .. fields) })
  end

  local function location(id)
    return field(4, number(1, id) .. number(3, id) .. field(4, number(1, 1)))
  end

  local function threads(id)
    return field(
      2,
      number(2, 1) .. field(3, number(1, 3) .. number(2, 1)) .. field(3, number(1, 2) .. number(3, id))
    )
  end

  for name, case in pairs {
    comments = { field(13, ("\1"):rep(1e5)), "16 MiB of comments" },
    ["sample types"] = { field(1, number(1, 1)):rep(1e5), "16 MiB of comments and sample types" },
    frames = { many(1000, location), "1024 MiB of text in its frames and labels" },
    labels = { many(1000, threads), "1024 MiB of text in its frames and labels" },
    ["one stack"] = { location(1) .. field(2, field(1, ("\1"):rep(1e4)) .. number(2, 1)), "256 MiB" },
  } do
    it("is refused if it does so in " .. name, function()
      assert.matches("than the limit of " .. case[2], support.failure(load, case[1]).message)
    end)
  end

  it("is read if it does so in ids, which are then none", function()
    local sample = field(2, number(2, 1) .. field(3, number(1, 2) .. number(2, 1)))
    assert.same(
      { { stack = {}, total = 1e5, count = 1e5 } },
      support.all(load(sample:rep(1e5), "0"):samples())
    )
  end)
end)

describe("a small file with very many inlined frames", function()
  it("is refused before they are unpacked", function()
    local content = gzip.pack(field(6, "") .. field(1, ""))
      .. gzip.pack(field(4, field(4, ""):rep(1e6))):rep(41)
    assert.matches("more than the limit", support.failure(bs.load, "bomb", { content = content }).message)
  end)
end)

describe("frames and samples", function()
  local function waiting(comm)
    local builder = require("bpfscript.profile.builder").new()
    local main = { name = "main", kind = "user", address = "0x10", mapping = { path = "/bin/a" } }
    local wait = { stack = { main, { name = comm, kind = "kernel" } }, comm = comm, total = 1, time = 1 }
    builder:add(wait)
    builder:add_wait(wait)
    return bs.load(comm, { content = builder:finish():render "pprof" })
  end

  it("can be keys from one loop to the next, and in a filtered profile", function()
    local profile = waiting("a"):merge(waiting "b")
    local first = profile:filter({ comm = "a" }):samples()()
    local marked = { [first] = true }
    collectgarbage()
    assert.is_true(marked[profile:samples()()])
    local function is_marked(sample)
      return marked[sample]
    end
    assert.equal(1, profile:filter(is_marked).total)
    assert.equal(2, #profile:group(is_marked))
    assert.equal(first.stack[2], profile:top(1)[1].stack[2])
    assert.equal(first.stack[2], profile:waits()().stack[2])
  end)

  it("are apart if they differ in anything", function()
    local frames, seen = { { name = "f" } }, {}
    local changes =
      { kind = "bpf", address = "0x1", file = "", line = 1, source = "", program = "", program_id = 1 }
    for name, value in pairs(changes) do
      table.insert(frames, { name = "f", [name] = value })
    end
    for name, value in pairs { path = "b", build_id = "", start = "0x1", limit = "0x1", offset = "0x1" } do
      table.insert(frames, { name = "f", mapping = { path = "a" } })
      frames[#frames].mapping[name] = value
    end
    local profile = bs.profile { { stack = frames, total = 1 } }
    local sample = profile:samples()()
    for _, frame in ipairs(sample.stack) do
      assert.is_nil(seen[frame])
      seen[frame] = true
    end
    assert.equal(2, profile:merge(profile):samples()().total)
    assert.equal("g", bs.profile({ { stack = { "g" }, total = 1 } }):samples()().stack[1].name)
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
