local bs = require "bpfscript"
local support = require "tests.support"
local waits = require "tests.support.waits"

local total = waits.total

local function recorded(folder, ...)
  support.must(support.bpfscript { "record.lua", "--off-cpu", cwd = folder, ... })
  local report = support.must(support.bpfscript { "report.lua", "--idle", "--top", 30, cwd = folder })
  return bs.load(folder .. "/bpfscript.pb.gz"), report
end

-- Tries ports until the server that answers is ours.
local function start_redis(folder)
  for port = 21000 + os.time() % 9000, 30100 do
    local server = support.start {
      "redis-server",
      "--bind",
      "127.0.0.1",
      "--port",
      port,
      "--dir",
      folder,
      "--appendonly",
      "yes",
      "--appendfsync",
      "always",
    }
    support.eventually(function()
      return server:stdout():find "Ready to accept" or server.child:ended()
    end, "Redis")
    if not server.child:ended() then
      return server, port
    end
    assert.matches("Address already in use", server:stdout())
  end
end

describe("record.lua on real programs", function()
  it("names what Redis waits for under its benchmark", function()
    local folder = support.folder()
    local server, port = start_redis(folder)
    support.eventually(function()
      return waits.asleep(server.pid)
    end, "its threads to start")
    local load =
      { "redis-benchmark", "-h", "127.0.0.1", "-p", port, "-q", "-t", "set,get", "-n", 2000, "-c", 4 }
    local profile, report = recorded(folder, "-p", server.pid, unpack(load))

    waits.add_up(
      profile,
      tonumber(support.read(("/proc/%d/status"):format(server.pid)):match "Threads:%s*(%d+)")
    )
    local main = profile:filter { tid = server.pid }
    assert.is_true(total(main:filter { frame = "aeMain" }, { frame = "epoll_wait", state = "sleeping" }) > 0)
    assert.is_true(total(main, { frame = "flushAppendOnlyFile" }) > 0)
    assert.is_true(total(main, { frame = { "aeMain", "[running]" } }) > 0.95 * main.total)
    waits.near(3 * profile.window.length, total(profile, { frame = "bioProcessBackgroundJobs" }), 0.01)
    assert.matches("bioProcessBackgroundJobs", report)
  end)

  it("names what a parallel make waits for", function()
    local folder = support.folder()
    support.write(
      folder .. "/Makefile",
      ".PHONY: all\nall: 1.o 2.o 3.o 4.o 5.o 6.o\n%.o:\n\tgcc -O2 -w -D_GNU_SOURCE -c $(C) -o $@\n"
    )
    local source = support.root .. "/tests/workloads/waits.c"
    -- A compiler cache on the user's PATH would run no compiler.
    local profile, report =
      recorded(folder, "env", "-u", "MAKEFLAGS", "PATH=/usr/bin:/bin", "make", "-s", "-j3", "C=" .. source)

    assert.equal(6, #profile:filter({ comm = "cc1" }):group "pid")
    local drivers = profile:filter { comm = "gcc", state = "sleeping" }
    assert.is_true(
      total(drivers:filter { frame = "do_wait" }, { frame = "_start_main" }) > 0.9 * drivers.total,
      tostring(drivers) .. table.concat(profile.notes, "\n")
    )
    local make = profile:filter { comm = "make", state = "sleeping" }
    assert.is_true(total(make, { frame = { "reap_children", "jobserver_acquire" } }) > 0.9 * make.total)
    assert.is_true(total(profile, { comm = "cc1", state = "running", frame = "toplev::main" }) > 0)
    assert.matches("gcc%s+[%w_]*wait4 <%- ", report)
  end)

  it("shows progress on a terminal, and takes it away", function()
    local folder, sleepers = support.folder(), waits.start "sleepers"
    local line = ("%s record.lua --off-cpu -p %d --duration 0.3"):format(support.binary, sleepers.pid)
    local shown = support.must { "script", "-qec", line, "/dev/null", cwd = folder, env = { TERM = "xterm" } }
    assert.matches("Recording wall time of process %d+: 0 of 0.3 s.*\r\27%[KRecorded ", shown)
  end)
end)
