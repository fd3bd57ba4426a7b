local bs = require "bpfscript"
local example_profiles = require "tests.support.example_profiles"
local gzip = require "tests.support.gzip"
local support = require "tests.support"

local CLEAN = "web worker;main;operator new(unsigned long);sys_brk_[k] 1.5\nlogger;flush 20\n"
local MARK = "\239\187\191"

local function load(content, options)
  return bs.load(support.write(support.folder() .. "/stacks.txt", content), options)
end

describe("folded stacks", function()
  it("have the thread first, and marks on kernel frames", function()
    local sample = load(CLEAN):samples()()
    assert.same({ "web worker", 1.5 }, { sample.comm, sample.total })
    assert.same({
      { name = "main", kind = "user" },
      { name = "operator new(unsigned long)", kind = "user" },
      { name = "sys_brk", kind = "kernel" },
    }, sample.stack)
  end)

  it("read alike however they were saved", function()
    for name, content in pairs {
      crlf = CLEAN:gsub("\n", "\r\n"),
      cr = CLEAN:gsub("\n", "\r"),
      mark = MARK .. CLEAN,
      joined = MARK .. CLEAN:gsub("\n", "\n" .. MARK, 1),
      blank_lines = "\n \t\n" .. CLEAN:gsub("\n", "\n\n"),
      comments = MARK .. "# taken on web 1\n" .. CLEAN .. "#end\n",
      banner = "# ========\n" .. CLEAN,
      no_last_newline = CLEAN:sub(1, -2),
      padded = "  " .. CLEAN:gsub(" ([%d.]+)\n", " \t %1  \n"),
      exponent = CLEAN:gsub(" 20", " 2e+1"),
      repeated = CLEAN:gsub(" 20", " 12\nlogger;flush 8"),
      packed = gzip.pack(CLEAN),
    } do
      assert.equal(CLEAN, load(content):render "folded", name)
    end
  end)

  it("are read as BCC's offcputime and offwaketime write them", function()
    local profile = load(
      "mysqld;start_thread;fsync;-;do_syscall_64;schedule 2000000\n"
        .. "tar;[Missed User Stack];pipe_write;--;pipe_read;__libc_read;gzip 500000\n",
      { unit = "us" }
    )
    local first, second = unpack(support.all(profile:samples()))
    assert.same({ "nanoseconds", 2.5e9 }, { profile.unit, profile.total })
    assert.same({ "user", "kernel" }, { first.stack[2].kind, first.stack[3].kind })
    assert.same({ "gzip", "__libc_read" }, { second.waker.comm, second.waker.stack[1].name })
  end)

  it("are read as py-spy writes them", function()
    local profile = load " 2\nmain (app.py:9);work (app.py:4) 83\n 1\nmain (app.py:9) 14\n"
    assert.same({ 100, 3 }, { profile.total, profile:top(3, "func")[3].total })
    assert.equal("[none] 3\n", profile:render("folded"):match "^.-\n")
    local command = 'process 7:"python -c print("a")\nn = 1\nf(n)"'
    profile = load(("%s;f (<string>:3) 68\n%s 1\n"):format(command, command))
    assert.equal(69, profile:filter({ comm = 'process 7:"python -c print("a") n = 1 f(n)"' }).total)
  end)

  describe("that name no thread", function()
    local ROOTED = "main;a 10\nmain;b 5\nmain 5\nother;a 1\n"

    local function totals(rows, field)
      local found = {}
      for _, row in ipairs(rows) do
        found[row.key] = row[field or "total"]
      end
      return found
    end

    it("have their first name in every view of frames, also as a recording", function()
      for _, profile in ipairs { load(ROOTED), load(load(ROOTED):render "pprof"), load(ROOTED):merge() } do
        assert.same({ main = 20, other = 1 }, totals(profile:group "comm"))
        assert.equal(20, profile:filter({ frame = "main" }).total)
        assert.same({ main = 20, a = 11, b = 5, other = 1 }, totals(profile:group "frame"))
        assert.same({ main = 5, a = 11, b = 5, other = 0 }, totals(profile:group "frame", "self"))
        assert.same({ main = 5, a = 11, b = 5 }, totals(profile:group "func"))
        assert.same(
          { ["main;a"] = 10, ["main;b"] = 5, main = 5, ["other;a"] = 1 },
          totals(profile:group "stack")
        )
        assert.same({ main = 10, other = 1 }, totals(profile:callers "a"))
        assert.same({ a = 10, b = 5, ["[self]"] = 5 }, totals(profile:callees "main"))
        assert.same({ main = 20, other = 1 }, totals(profile:callees()))
        assert.same({ main = 5, a = 11, b = 5 }, totals(profile:callers()))
        assert.is_nil(profile:summary():find("[none]", 1, true))
        assert.equal(ROOTED, profile:render "folded")
        assert.equal(1, select(2, profile:render("svg"):gsub("<title>main", "")))
      end
    end)

    it("have it changed by map like any frame", function()
      local profile = load(ROOTED)
      assert.equal("main 20\nother;a 1\n", profile:map({ fold = "main" }):render "folded")
      assert.equal(
        "x;a 10\nx;b 5\nx 5\nother;a 1\n",
        profile:map({ rename = { main = "x" } }):render "folded"
      )
      assert.same(
        { a = 11, b = 5, other = 1, ["[none]"] = 5 },
        totals(profile:map({ drop = "main" }):group "frame")
      )
    end)

    it("are compared by it, except with a recording, whose threads it names", function()
      assert.equal(-1, totals(load("main;a 10\n"):diff(load(ROOTED)):group "stack", "change")["other;a"])
      local recording = example_profiles.server():filter { state = "running" }
      recording.window = nil
      local changes = load(recording:render "folded", { unit = "ns" }):diff(recording):group "stack"
      assert.same({ #recording:group "stack", 0 }, { #changes, changes[1].change })
    end)
  end)

  it("name the line that cannot be read", function()
    for _, line in ipairs { "a;b", "a;b 1,5", "a;b -3", "a;b nan", "a;b 1e999", "a;b 0x10", "12" } do
      local failure = support.failure(load, CLEAN .. "\r\n" .. line .. "\n")
      assert.matches("stacks.txt is damaged: line 4 ", failure.message, 1, true)
    end
  end)

  it("are refused with two weights a line, or a line past the limit", function()
    assert.matches("two numbers", support.failure(load, "a;b 10 20\na;c 5 0\n").message)
    assert.equal(25, load("a;worker 10 20\na;c 5\n").total)
    assert.equal("limit", support.failure(load, ("a;"):rep(2 ^ 23) .. " 1").kind)
  end)

  it("keep other people's names to one harmless frame each", function()
    local hostile = example_profiles.hostile()
    local written = hostile:render "folded"
    assert.is_nil(written:find "[%z\1-\9\11-\31\255]")
    local loaded = load(written)
    assert.same(
      { hostile.total, #support.all(hostile:samples()) },
      { loaded.total, #support.all(loaded:samples()) }
    )
    for sample in loaded:samples() do
      assert.equal(1, #sample.stack)
    end
  end)
end)
