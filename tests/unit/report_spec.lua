local bs = require "bpfscript"
local builder = require "bpfscript.profile.builder"
local example_profiles = require "tests.support.example_profiles"
local support = require "tests.support"

-- Five seconds of two threads, from 2026-01-01 00:00:00 UTC.
local STORED = support.root .. "/tests/unit/fixtures/format-1.pb.gz"

local function run(words, cwd)
  return support.run(support.bpfscript { "report.lua", cwd = cwd, env = { TZ = "EST5" }, unpack(words) })
end

local function report(...)
  local result = run { "-i", STORED, ... }
  assert.equal(0, result.status, result.stderr)
  return result.stdout
end

local function seconds(...)
  local total = 0
  for _, row in ipairs(support.json_lines(report("-j", ...))) do
    total = total + row.total
  end
  return math.floor(total / 1e6 + 0.5) / 1e3
end

describe("report.lua", function()
  it("opens bpfscript.pb.gz with the split of wall time and the largest waits", function()
    local folder = support.folder()
    support.write(folder .. "/bpfscript.pb.gz", support.read(STORED))
    local result = run({}, folder)
    assert.equal("note: 2 stacks found the ring full\n", result.stderr)
    assert.equal(support.read "tests/unit/fixtures/format-1.txt", result.stdout)
  end)

  it("says how to make a recording when there is none", function()
    local result = run({}, support.folder())
    assert.equal(1, result.status)
    assert.matches("^bpfscript: [^\n]*bpfscript.pb.gz[^\n]*\nhint: [^\n]*record.lua", result.stderr)
  end)

  it("prints only the keys' rows under -j", function()
    assert.equal(
      '{"state":"uninterruptible","total":4750000000,"share":0.475,"samples":8,"longest":2000000000}\n',
      report("--by", "state", "-j", "--top", "1")
    )
    for by in ("comm pid tid cgroup state stack"):gmatch "%S+" do
      assert.equal(10, seconds("--by", by))
    end
    assert.matches('^{"frame":"main","total":9750000000,', report("--by", "frame", "-j"))
  end)

  it("filters", function()
    assert.equal(5, seconds("--comm", "logger"))
    assert.equal(10, seconds("--comm", "logger, server", "-p", "100", "-G", "shop"))
    assert.equal(2, seconds("-t", "100", "--state", "blocked"))
    assert.equal(2.5, seconds("--state", "queued,sleeping", "--state", "preempted", "-G", "/shop/web"))
    assert.equal(4.75, seconds("--frame", "^f.ync"))
    assert.equal(0.5, seconds("--prog", "42"))
    assert.matches("nothing in .* passes the filters", run({ STORED, "--comm", "nobody" }).stderr)
  end)

  it("drops what --exclude names, and filters by waker", function()
    assert.equal(5, seconds("--exclude", "comm=logger"))
    assert.equal(2.5, seconds("--exclude", "state=blocked,runnable"))
    assert.equal(
      2.5,
      seconds("--exclude", "frame=^f.ync", "--exclude", "frame=parse", "--exclude", "state=queued")
    )
    for _, waker in ipairs { "logger", "101", "logger/101", "nobody,logger" } do
      assert.same({ 2, 8 }, { seconds("--waker", waker), seconds("--exclude", "waker=" .. waker) }, waker)
    end
  end)

  it("groups by several keys", function()
    assert.matches(
      '^{"comm":"logger","state":"uninterruptible","total":4750000000,',
      report("--by", "comm,state", "-j")
    )
    assert.equal(report("--by", "comm,state"), report("--by", "comm", "--by", "state"))
    assert.equal(10, seconds("--by", "tid,stack,func"))
  end)

  it("lists long waits by time", function()
    assert.matches(
      "\n2025%-12%-31 19:00:01.250 +1.50 s +sleeping +100 +server .*\n +woken by logger/101: unlock[^\n]*\n"
        .. "2025%-12%-31 19:00:03.000 +>2.00 s +uninterruptible",
      report "--waits"
    )
    local longest = support.json_lines(report("--waits", "-j", "--top", "1"))
    assert.same({ 1, 1767225603, true }, { #longest, longest[1].time, longest[1].unfinished })
  end)

  it("takes times as logs write them", function()
    for _, time in ipairs {
      "2.9",
      "+2900ms",
      "19:00:02.9",
      "00:00:02,900Z",
      "2025-12-31 19:00:02.9",
      "2026-01-01T01:00:02.900+01:00",
      "1767225602.9",
    } do
      assert.same({ 2, 1.5 }, { seconds("--from", time), seconds("--waits", "--to", time) }, time)
    end
  end)

  it("shows trees", function()
    assert.matches("4.75 s +47.5%%  flush\n4.75 s +47.5%%    main\n$", report("--callers", "fsync"))
    assert.matches("CALLER\n4.75 s +47.5%%  io_schedule\n", report "--tree")
    assert.equal(5, seconds("--callees", "serve"))
    assert.equal("no function matches 'zip'\n", report("--callers", "zip"))
  end)

  it("merges its inputs, and compares", function()
    assert.equal(30, seconds("-i", STORED, STORED))
    local folder = support.folder()
    example_profiles.server():save(folder .. "/before")
    example_profiles.server({ parse = 2 }):save(folder .. "/after")
    local words = { "after", "--diff", "before" }
    assert.matches("%+400 ms/s +%+100.0%%  parse", run(words, folder).stdout)
    run({ "-o", "change.svg", unpack(words) }, folder)
    assert.matches("<svg.*2.00 s/s before", support.read(folder .. "/change.svg"))
  end)

  it("keeps apart equal ids from two hosts", function()
    local folder = support.folder()
    for host, total in pairs { web1 = 1e9, web2 = 3e9 } do
      local sums = builder.new()
      local stack = { { name = "main", kind = "user" } }
      sums:add { stack = stack, total = total, comm = "app", pid = 7, tid = 7, state = "sleeping" }
      sums:add_wait {
        stack = stack,
        total = total,
        comm = "app",
        pid = 7,
        tid = 7,
        state = "sleeping",
        time = 9,
      }
      sums:finish({ host = host }):save(folder .. "/" .. host)
    end
    run({ "web1", "web2", "-o", "both.pb.gz" }, folder)
    local both = bs.load(folder .. "/both.pb.gz")
    for _, profile in ipairs {
      bs.load { folder .. "/web1", folder .. "/web2" },
      both,
      both:map {},
      both:filter { from = 0 },
    } do
      for _, by in ipairs { "pid", "tid" } do
        local first, second = unpack(profile:group(by))
        assert.same(
          { 7, "web2", 3e9, 7, "web1", 1e9 },
          { first.key, first.host, first.total, second.key, second.host, second.total }
        )
      end
      assert.matches("in 2 threads", profile:summary())
      assert.equal(4e9, profile:group("comm")[1].total)
    end
    assert.matches("7  app on web2\n.* 7  app on web1", run({ "both.pb.gz", "--by", "pid" }, folder).stdout)
    assert.matches(
      '^{"host":"web1","total":4000000000,.*\n{"host":"web2",',
      run({ "both.pb.gz", "web1", "web1", "web1", "--by", "host", "-j" }, folder).stdout
    )
    assert.matches(
      '^{"host":"web1","total":1000000000,',
      run({ "web1", "--by", "host", "-j" }, folder).stdout
    )
    assert.equal(2, #both:diff(both):group "pid")
  end)

  it("marks the totals of events that were scaled up from samples, in every view", function()
    local path = support.folder() .. "/events.pb.gz"
    for estimated, mark in pairs { [true] = "~", [false] = "" } do
      local sums = builder.new()
      local stack = { { name = "main", kind = "user" } }
      sums:add { stack = stack, total = 980, count = 7, estimated = estimated, comm = "app", state = "running" }
      sums:finish({ unit = "events", event = "page-faults" }):save(path)
      for _, view in ipairs { "--top=5", "--by=frame", "--tree", "--format=svg", "--diff=" .. path } do
        local shown = run({ path, view }).stdout
        assert.matches(mark .. "980", shown, 1, true)
        for found in shown:gmatch "(~?)980[ ,]" do
          assert.equal(mark, found, view)
        end
        assert.is_nil(shown:find "~7")
      end
    end
  end)

  it("writes the format that is named, or that the ending stands for", function()
    local folder = support.folder()
    assert.matches("^server;main;serve;parse 2499999999.75\n", report("--format", "folded"))
    for name, start in pairs { ["x.html"] = "^<!", ["perf.data"] = "^PERFILE2", ["x.txt"] = "^5.00 s of wall" } do
      assert.equal("", report("--comm", "logger", "-o", folder .. "/" .. name))
      assert.matches(start, support.read(folder .. "/" .. name))
    end
    report("--state", "running", "-o", folder .. "/part.pb.gz")
    assert.equal(2500000000.25, bs.load(folder .. "/part.pb.gz").total)
  end)

  it("never writes over an input", function()
    local folder, recording = support.folder(), support.read(STORED)
    local names = { "a.pb.gz", "a.pb.gz.old", "b.pb.gz", "bpfscript.pb.gz" }
    for _, name in ipairs(names) do
      support.write(folder .. "/" .. name, recording)
    end
    for _, words in ipairs {
      "-i a.pb.gz -o a.pb.gz",
      "b.pb.gz a.pb.gz -o ./a.pb.gz --format svg",
      "a.pb.gz.old -o a.pb.gz",
      "-o bpfscript.pb.gz",
      "--diff a.pb.gz --diff b.pb.gz -o b.pb.gz --format html",
      "--diff a.pb.gz --diff a.pb.gz.old -o a.pb.gz.old",
      "-i - -o a.pb.gz < a.pb.gz",
      "a.pb.gz --format pprof >> a.pb.gz",
    } do
      local result =
        support.run { "sh", "-c", '"$0" report.lua --comm logger ' .. words, support.binary, cwd = folder }
      assert.equal(2, result.status, words)
      assert.matches("will not write .*input", result.stderr)
    end
    for _, name in ipairs(names) do
      assert.equal(recording, support.read(folder .. "/" .. name))
    end
  end)

  it("writes no file whose ending would promise another format", function()
    local folder = support.folder()
    for name, advice in pairs {
      ["x.png"] = ".svg or .html",
      ["x.PDF"] = ".svg or .html",
      ["x.folded.gz"] = "compress the file afterwards",
      ["x.pb.zst"] = "compress the file afterwards",
      ["x.json"] = "add -j",
    } do
      local result = run({ STORED, "-o", name }, folder)
      assert.same({ 2, false }, { result.status, support.exists(folder .. "/" .. name) })
      assert.matches(advice, result.stderr, 1, true)
    end
    assert.equal("usage", support.failure(bs.load(STORED).save, bs.load(STORED), folder .. "/x.png").kind)
    report("-o", folder .. "/cpu.prof")
    assert.equal(10e9, bs.load(folder .. "/cpu.prof").total)
  end)

  it("reads other values than the default", function()
    assert.matches("^10 samples in 1 thread", report("--values", "samples", "--comm", "logger"))
  end)

  it("reads standard input", function()
    local line = 'printf "a;b 3\\n" | "$0" report.lua -i - --unit ms --format folded'
    assert.equal("a;b 3000000\n", support.must { "sh", "-c", line, support.binary })
  end)

  it("explains flags that are wrong", function()
    for cause, words in pairs {
      ["'thread' is not one of comm"] = { "--by", "thread" },
      ["'asleep' is not one of running"] = { "--state", "asleep" },
      ["'2026-02-30 10:00' is not a time"] = { "--from", "2026-02-30 10:00" },
      ["ends before it begins"] = { "--from", "3", "--to", "1" },
      ["holds the whole profile"] = { "--format", "folded", "--top", "3" },
      ["--diff goes with"] = { "--diff", STORED, "--waits" },
      ["--exclude: 'gc' is neither idle nor KEY=VALUE"] = { "--exclude", "gc" },
      ["--exclude pid: 'x' is not a whole number"] = { "--exclude", "pid=x" },
      ["--idle is for the summary"] = { "--idle", "--by", "comm" },
      ["--comm has an empty item"] = { "--comm", "" },
    } do
      local result = run { STORED, unpack(words) }
      assert.same({ 2, "" }, { result.status, result.stdout })
      assert.matches(cause, result.stderr, 1, true)
    end
  end)

  it("keeps other people's names harmless in every view", function()
    local path = support.folder() .. "/hostile.pb.gz"
    example_profiles.hostile():save(path)
    for _, view in ipairs { "--top=50", "--tree", "--by=comm", "--by=line", "--by=waker", "-j" } do
      local result = run { path, view }
      assert.matches("owned", result.stdout)
      assert.is_nil((result.stdout .. result.stderr):find "[%z\1-\9\11-\31\255]", view)
    end
    assert.equal(#example_profiles.HOSTILE, #support.json_lines(run({ path, "-j" }).stdout))
  end)
end)
