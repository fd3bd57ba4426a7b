local bs = require "bpfscript"
local builder = require "bpfscript.profile.builder"
local example_profiles = require "tests.support.example_profiles"
local gzip = require "tests.support.gzip"
local support = require "tests.support"

-- Never write this file again: it stands for the recordings that people have kept.
local STORED = "tests/unit/fixtures/format-1.pb.gz"

local function file_of(content)
  return support.write(support.folder() .. "/in.pb.gz", content)
end

local function unpacked()
  return gzip.unpack(support.read(STORED))
end

describe("a stored recording of format 1", function()
  it("says how it was obtained", function()
    local p = bs.load(STORED)
    assert.same({ 1, "shop1", "off-cpu", "cpu-clock" }, { p.version, p.host, p.method, p.event })
    assert.same({ start = 1767225600, length = 5e9 }, p.window)
    assert.same({ { ring = 2 }, { "2 stacks found the ring full" } }, { p.lost, p.notes })
    assert.same({ "nanoseconds", 10e9, 383.5 }, { p.unit, p.total, p.count })
  end)

  it("keeps its samples, frames and wakers", function()
    local p = bs.load(STORED)
    local s = p:filter({ state = "sleeping" }):samples()()
    assert.same({ "server", 100, 100, "/shop/web" }, { s.comm, s.pid, s.tid, s.cgroup })
    assert.same({ 2e9, 3, 1.5e9 }, { s.total, s.count, s.longest })
    assert.same({ "logger", 101, "unlock" }, { s.waker.comm, s.waker.tid, s.waker.stack[3].name })
    assert.same({
      name = "main",
      kind = "user",
      address = "0x55d000001010",
      mapping = {
        path = "/opt/shop/server",
        build_id = "0123456789abcdef0123456789abcdef01234567",
        start = "0x55d000001000",
        limit = "0x55d000009000",
        offset = "0x1000",
      },
    }, s.stack[1])
    assert.same({
      name = "filter",
      kind = "bpf",
      address = "0xffffffffc0001234",
      file = "filter.bpf.c",
      line = 12,
      source = "return hash < limit;",
      program = "filter",
      program_id = 42,
    }, p:filter({ prog = 42 }):samples()().stack[4])
    local preempted = p:filter({ state = "preempted" }):samples()()
    assert.same({ 499999999.75, 120.5, true }, { preempted.total, preempted.count, preempted.estimated })
  end)

  it("keeps its long waits", function()
    local first, second = unpack(bs.load(STORED):timeline())
    assert.same({ 1767225601.25, 1.5e9 }, { first.time, first.total, first.unfinished })
    assert.same({ 1767225603, 2e9, true }, { second.time, second.total, second.unfinished })
  end)
end)

describe("profile:save", function()
  it("writes for the owner alone, and keeps the old file", function()
    local path = support.write(support.folder() .. "/x.pb.gz", "old")
    example_profiles.server():save(path)
    assert.equal("600\n", support.must { "stat", "-c", "%a", path })
    assert.equal("old", support.read(path .. ".old"))
    assert.equal(10e9, bs.load(path).total)
  end)

  it("leaves the old file in place when it fails", function()
    local folder, server = support.folder(), example_profiles.server()
    local path = support.write(folder .. "/x.pb.gz", "old")
    assert.equal("unsupported", support.failure(server:diff(server).save, server:diff(server), path).kind)
    assert.matches("unknown option 'title'", support.failure(server.save, server, path, { title = "x" }))
    assert.equal("old", support.read(path))
    assert.equal("x.pb.gz\n", support.must { "ls", "-A", folder })
  end)

  it("writes a profile that has no samples", function()
    local loaded = bs.load(file_of(builder.new():finish():render "pprof"))
    assert.same({ 0, "no samples" }, { loaded.total, loaded:summary() })
  end)
end)

describe("bs.load", function()
  local function refused(content, kind, cause)
    local path = file_of(content)
    local failure = support.failure(bs.load, path)
    assert.same({ kind, path }, { failure.kind, failure.message:sub(1, #path) })
    assert.matches(cause, failure.message)
    assert.is_nil(failure.message:find "%c")
    return failure
  end

  it("reads a recording that was unpacked, whatever its name", function()
    assert.equal(10e9, bs.load(file_of(unpacked())).total)
  end)

  it("says that a recording is cut short, wherever it ends", function()
    local whole, path = support.read(STORED), file_of ""
    for length = 1, #whole - 1 do
      support.write(path, whole:sub(1, length))
      assert.equal(path .. " is cut short", support.failure(bs.load, path).message)
    end
  end)

  it("says that a recording is damaged", function()
    local whole = support.read(STORED)
    refused(whole:sub(1, -7) .. "XX" .. whole:sub(-4), "bad_data", "is damaged")
    refused(gzip.pack(unpacked():sub(1, 100)), "bad_data", "damaged")
  end)

  it("refuses a newer format", function()
    local newer = unpacked():gsub("bpfscript format: 1", "bpfscript format: 2")
    assert.equal("use a newer bpfscript", refused(newer, "unsupported", "format 2, .* up to format 1").hint)
  end)

  it("names the kind of a file that is no recording", function()
    refused("", "bad_data", "is empty")
    refused('{"event":"cycles"}\n', "bad_data", "is JSON")
    refused("\255\254a\0 \0001\0", "bad_data", "is UTF%-16")
    refused("Dear diary,\n", "bad_data", "neither a recording nor folded stacks: line 1")
    refused(support.read(support.binary), "bad_data", "is not a recording")
    refused("\127ELF\2\1\1\0\0\0 8\r\0\0\n", "bad_data", "is not a recording")
    assert.matches(
      "perf script",
      refused(example_profiles.server():render "perf", "unsupported", "perf.data").hint
    )
    refused("\40\181\47\253\4\88", "unsupported", "is compressed or archived, by zstd")
    refused("\n\n@[\n\t50bb2a main+4 (/bin/a)\n]: 3\n", "unsupported", "bpftrace's output")
    -- gperftools' CPU profile, and jemalloc's heap profile.
    refused(("\0"):rep(8) .. "\3" .. ("\0"):rep(15) .. "\16\39", "unsupported", "legacy formats")
    refused("heap_v2/524288\n  t*: 1: 8 [0: 0]\n", "unsupported", "legacy formats")
    local folder = support.folder()
    assert.matches(folder, support.failure(bs.load, folder).message, 1, true)
    assert.equal("not_found", support.failure(bs.load, folder .. "/none").kind)
  end)

  it("refuses a file that unpacks past the limit", function()
    refused(gzip.pack("\122\252\255\63" .. ("\0"):rep(2 ^ 20 - 4)):rep(1025), "limit", "limit of 1024 MiB")
  end)

  it("gives a profile that can be shown, or names the file, whichever bytes are wrong", function()
    local whole, path, opened = unpacked(), file_of "", 0
    math.randomseed(1)
    for _ = 1, 600 do
      local at = math.random(#whole)
      support.write(path, whole:sub(1, at - 1) .. string.char(math.random(0, 255)) .. whole:sub(at + 1))
      local ok, result = pcall(bs.load, path)
      if ok then
        opened = opened + 1
        local shown = result:summary() .. tostring(result:timeline()) .. tostring(result:callers())
        assert.is_nil((shown .. result:render "folded"):find "[%z\1-\9\11-\31]")
        assert.equal(result.total, bs.load(support.write(path, result:render "pprof")).total)
        assert.matches("^PERFILE2", result:render "perf")
      else
        assert.equal(path, (result.message or result):sub(1, #path), result)
      end
    end
    assert.is_true(opened > 60 and opened < 540)
  end)
end)
