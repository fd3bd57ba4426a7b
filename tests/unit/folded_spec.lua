local bs = require "bpfscript"
local gzip = require "bpfscript.core.gzip"
local pictured = require "tests.support.pictured"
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
      no_last_newline = CLEAN:sub(1, -2),
      padded = "  " .. CLEAN:gsub(" ([%d.]+)\n", " \t %1  \n"),
      exponent = CLEAN:gsub(" 20", " 2e+1"),
      repeated = CLEAN:gsub(" 20", " 12\nlogger;flush 8"),
      packed = assert(gzip.pack(CLEAN)),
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
    local first, second = unpack(profile.sample_list)
    assert.same({ "nanoseconds", 2.5e9 }, { profile.unit, profile.total })
    assert.same({ "user", "kernel" }, { first.stack[2].kind, first.stack[3].kind })
    assert.same({ "gzip", "__libc_read" }, { second.waker.comm, second.waker.stack[1].name })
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
    local hostile = pictured.hostile()
    local written = hostile:render "folded"
    assert.is_nil(written:find "[%z\1-\9\11-\31\255]")
    local loaded = load(written)
    assert.same({ hostile.total, #hostile.sample_list }, { loaded.total, #loaded.sample_list })
    for sample in loaded:samples() do
      assert.equal(1, #sample.stack)
    end
  end)
end)
