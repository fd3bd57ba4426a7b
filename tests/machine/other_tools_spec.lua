local bs = require "bpfscript"
local builder = require "bpfscript.profile.builder"
local example_profiles = require "tests.support.example_profiles"
local random_profiles = require "tests.support.random_profiles"
local support = require "tests.support"

local STORED = support.root .. "/tests/unit/fixtures/format-1.pb.gz"

local function pprof(...)
  return support.must { "go", "tool", "pprof", "-symbolize=none", ... }
end

-- The flat and cumulative figures of each function, and the total.
local function pprof_top(...)
  local listing, figures = pprof("-top", "-nodefraction=0", "-unit=ns", ...), {}
  for flat, cumulative, name in listing:gmatch "\n *(%d+)%a* +%S+%% +%S+%% +(%d+)%a* +%S+%% +([^\n]+)" do
    figures[name:gsub(" %(.*inline%)$", "")] = { tonumber(flat), tonumber(cumulative) }
  end
  return figures, tonumber(listing:match "of (%d+)%a* total"), listing
end

local function our_top(profile)
  local figures = {}
  for _, group in ipairs(profile:group "frame") do
    figures[group.key] = { math.floor(group.self + 0.5), math.floor(group.total + 0.5) }
  end
  return figures
end

describe("go tool pprof", function()
  it("shows wall time by default, with no wait counted twice", function()
    local figures, total, listing = pprof_top(STORED)
    assert.matches("Type: wall", listing)
    assert.equal(10e9, total)
    assert.same(our_top(bs.load(STORED)), figures)
  end)

  it("reads a recording that grew, as the sum of its parts", function()
    local path, server = support.folder() .. "/grown.pb.gz", example_profiles.server()
    bs.with(bs.output(path), function(output)
      local appender = support.closing(bs.appender(output))
      server.window.start = 1.7e9
      appender:append(server)
      appender:append(server:map { rename = { main = "begin" } })
    end)
    local figures, total, listing = pprof_top(path)
    assert.equal(20e9, total)
    assert.matches("Duration: 10s", listing)
    assert.same(our_top(bs.load(path)), figures)
  end)

  it("filters by our labels, and sees BPF source lines", function()
    assert.same({ 0, 2e9 }, pprof_top("-tagfocus=state=sleeping", STORED).main)
    assert.same({ 0, 4.75e9 }, pprof_top("-tagfocus=tid=101", STORED).main)
    assert.matches("filter filter.bpf.c:12", pprof("-top", "-lines", STORED))
  end)

  it("shows causes as a label", function()
    local path, cause = support.folder() .. "/causes.pb.gz", "futex lock, held by w/12"
    local holder = { pid = 10, tid = 12 }
    local profile = bs.profile({
      { stack = { "a" }, total = 3e9, cause = cause, holder = holder },
      { stack = { "a" }, total = 1e9 },
    })
    profile:save(path)
    assert.matches("cause: Total [^\n]*\n[^\n]*" .. cause, pprof("-tags", path))
    assert.same({ 3e9, 3e9 }, pprof_top("-tagfocus=cause=futex", path).a)
  end)

  it("is told the sampling period, and merges recordings that have none with those that do", function()
    local folder, busy = support.folder(), "i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done"
    bs.oncpu({ child = bs.spawn { "sh", "-c", busy }, frequency = 500 }):run():save(folder .. "/cpu.pb.gz")
    local period = pprof("-raw", folder .. "/cpu.pb.gz"):match "PeriodType: wall nanoseconds\nPeriod: (%d+)"
    -- The timer's period is 1.6% longer than the frequency says.
    assert.near(2.032e6, tonumber(period), 1e3)
    bs.load(STORED):filter({ state = "blocked" }):save(folder .. "/waits.pb.gz")
    assert.equal(
      period,
      pprof("-raw", folder .. "/waits.pb.gz", folder .. "/cpu.pb.gz"):match "Period: (%d+)"
    )
  end)

  it("reads any names, and writes a file that we read back", function()
    local folder = support.folder()
    example_profiles.hostile():save(folder .. "/hostile.pb.gz")
    pprof("-proto", "-output", folder .. "/again.pb.gz", folder .. "/hostile.pb.gz")
    assert.equal(example_profiles.hostile().total, bs.load(folder .. "/again.pb.gz").total)
    pprof("-proto", "-output", folder .. "/twice.pb.gz", STORED, STORED)
    assert.equal(13.5e9, bs.load(folder .. "/twice.pb.gz"):filter({ state = "blocked" }).total)
  end)

  it("agrees with us about the profiles of a Go program", function()
    local folder = support.folder()
    local source = support.root .. "/tests/machine/fixtures/profiled.go"
    support.must {
      "go",
      "build",
      source,
      cwd = folder,
      env = { GOCACHE = folder .. "/cache", GOPROXY = "off" },
    }
    support.must { "./profiled", cwd = folder }
    local cpu = bs.load(folder .. "/cpu.pprof")
    assert.is_true(cpu:filter({ frame = "main.spin" }).total > cpu.total / 2)
    assert.same(pprof_top(folder .. "/cpu.pprof"), our_top(cpu))
    local heap = bs.load(folder .. "/heap.pprof", { values = "alloc_space" })
      :filter { frame = "main.allocate" }
    assert.equal("bytes", heap.unit)
    -- Go's collector allocates a little under the same function.
    assert.near(8 * 2 ^ 20, heap.total, 2 ^ 16)
    assert.matches(
      "only alloc_objects",
      support.failure(bs.load, folder .. "/heap.pprof", { values = "x" }).message
    )
    for _, name in ipairs { "heap", "goroutine", "threadcreate", "block", "mutex" } do
      assert.matches("legacy formats", support.failure(bs.load, ("%s/%s.txt"):format(folder, name)).message)
    end
    local command = support.failure(bs.load, folder .. "/heap.txt").hint:match "convert it: (.*)"
    support.must { "sh", "-c", (command:gsub("PROGRAM", "profiled")), cwd = folder }
    local converted = bs.load(folder .. "/converted.pb.gz", { values = "alloc_space" })
    assert.near(heap.total, converted:filter({ frame = "main.allocate" }).total, 2 ^ 16)
  end)
end)

describe("perf", function()
  local function exported(profile)
    local path = support.folder() .. "/perf.data"
    profile:save(path)
    return function(command, ...)
      local result = support.run { "perf", command, "-i", path, env = { DEBUGINFOD_URLS = "" }, ... }
      assert.same({ 0, "" }, { result.status, result.stderr })
      return result.stdout
    end
  end

  local function periods(perf)
    local totals = {}
    for period, event in perf("script", "-F", "period,event"):gmatch "(%d+) +(%S+):" do
      totals[event] = (totals[event] or 0) + period
    end
    return totals
  end

  it("lists the events, and reports their time under our names", function()
    local perf = exported(bs.load(STORED))
    assert.equal("offcpu-time\ncpu-clock\n", perf "evlist")
    local report = perf("report", "--stdio", "--no-children", "-g", "none", "-F", "period,comm,sym,cgroup")
    assert.matches("'offcpu%-time'\n# Event count %(approx.%): 7500000000\n", report)
    assert.matches("4750000000 +logger +%[k%] io_schedule +/shop/log", report)
    assert.matches("500000000 +server +%[k%] filter +/shop/web", report)
  end)

  it("prints a long wait with its time, and its stack", function()
    local script = exported(bs.load(STORED))("script", "-F", "comm,pid,tid,time,period,ip,sym")
    local expected = "server 100/100 1767225601.250000: 1500000000 futex_wait lock serve main"
    assert.matches(expected, script:gsub("ffffe%x+", ""):gsub("%s+", " "), 1, true)
  end)

  it("finds the total of any profile", function()
    for seed = 1, 8 do
      local profile = random_profiles.make(seed)
      local totals = periods(exported(profile))
      assert.near(profile.total, (totals["cpu-clock"] or 0) + (totals["offcpu-time"] or 0), 0.5)
    end
  end)

  it("keeps apart equal ids from two hosts", function()
    local first, second = bs.load(STORED), bs.load(STORED)
    second.host = "shop2"
    local threads = {}
    for ids in exported(first:merge(second))("script", "-F", "pid,tid"):gmatch "%d+/%d+" do
      threads[ids] = true
    end
    assert.same(
      { ["100/100"] = true, ["100/101"] = true, ["4194305/4194305"] = true, ["4194305/4194306"] = true },
      threads
    )
  end)

  it("prints any names as harmless text", function()
    local script = exported(example_profiles.hostile())("script", "-F", "comm,ip,sym")
    assert.matches("line\\x0abreak", script, 1, true)
    assert.is_nil(script:find "[\27\255]")
  end)

  it("tells apart two files that a process had at one address", function()
    local profile = builder.new()
    for index, path in ipairs { "/usr/bin/env", "/usr/bin/stat", "/usr/bin/env" } do
      local mapping = { path = path, start = "0x400000", limit = "0x404000", offset = "0x0" }
      local frame = { name = "f", kind = "user", address = "0x40010" .. index, mapping = mapping }
      profile:add { stack = { frame }, total = 1, comm = "app", pid = 7, tid = 8, state = "sleeping" }
    end
    local script = exported(profile:finish())("script", "-F", "ip,dso")
    -- perf 6.1 prints the offset in the file, and 6.12 the address.
    assert.matches(
      "101 %(/usr/bin/env%)%s+102 %(/usr/bin/stat%)%s+103 %(/usr/bin/env%)",
      (script:gsub(" 400", " "))
    )
  end)

  it("names the user frames of a real recording from their binaries", function()
    local profile = bs.offcpu({ child = bs.spawn { "sleep", "0.2" } }):run()
    local perf = exported(profile)
    assert.matches("clock_nanosleep[^\n]*/libc%.so", perf "script")
    assert.near(
      profile:filter({ state = { "blocked", "runnable" } }).total,
      periods(perf)["offcpu-time"],
      100
    )
  end)
end)
