local bs = require "bpfscript"
local counting = require "tests.support.counting"
local exported = require "tests.support.exported"
local lfs = require "lfs"
local lists = require "bpfscript.util.lists"
local programs = require "tests.support.programs"
local support = require "tests.support"

local SIGTERM = 15
local GATED = '{prog="gated",type="xdp"'
local RUNS, INSTANCES = "program_runs_total" .. GATED .. "}", "program_instances" .. GATED .. "}"

local function faults_of(cgroup)
  return ('cgroup_events_total{cgroup="%s",event="page-faults"}'):format(cgroup.name)
end

local function fault(cgroup, pages)
  support.must { "sh", "-c", cgroup.run(pages) }
end

local function export(...)
  return support.run(support.bpfscript { "export.lua", ... })
end

local function read(session)
  return exported.parse(session:take().text)
end

describe("the metrics of programs", function()
  it("keep their labels and totals across a reload", function()
    local old = programs.load "gated"
    local server = exported.start("--prog", exported.OURS, "--no-maps")
    old:run { runs = 1000 }
    local before = server.await(RUNS, 1000)
    assert.equal(1000, before[RUNS])
    assert.is_true(before["program_run_seconds_total" .. GATED .. "}"] > 0)
    assert.equal(1, before["program_counted_ratio" .. GATED .. ',event="run-time"}'])
    assert.near(os.time(), before['last_read_timestamp_seconds{source="programs"}'], 120)

    local id = old:program().id
    old:close()
    support.eventually(function()
      return server.scrape()[INSTANCES] == 0 and not programs.is_loaded(id)
    end, "the exporter to let go of the program")
    assert.equal(1000, server.scrape()[RUNS])

    local new = programs.load "gated_slower"
    server.await(INSTANCES, 1)
    new:run { runs = 500 }
    local after = server.await(RUNS, 1500)
    assert.equal(1500, after[RUNS])
    assert.same(lists.sorted_keys(before), lists.sorted_keys(after))
    assert.equal(0, server:finish(SIGTERM).status)
  end)

  it("add up programs of one name, and count an event that is named twice once", function()
    local first, second = programs.load "gated", programs.load "gated"
    local session = support.closing(bs.metrics { program = exported.OURS, events = "run-time,run-time" })
    session:start()
    first:run { runs = 30 }
    second:run { runs = 12 }
    local values = read(session)
    assert.same({ 42, 2 }, { values[RUNS], values[INSTANCES] })
    session:stop()
    first:run { runs = 1000 }
    session:start()
    first:run { runs = 1 }
    assert.equal(43, read(session)[RUNS])
  end)

  it("forget a program some time after it was unloaded", function()
    local object = programs.load "gated"
    local session = support.closing(bs.metrics { program = exported.OURS, forget = "10ms" }):start()
    assert.equal(0, read(session)[RUNS])
    object:close()
    support.eventually(function()
      return read(session)[RUNS] == nil
    end, "the series to go")
  end)

  it("leave out an event that cannot be counted, and say why", function()
    local object = programs.load "gated"
    local options = { program = object:program(), events = "page-faults", method = "stats" }
    local metrics = support.closing(bs.metrics(options)):run(0)
    assert.is_nil(metrics.text:find("page-faults", 1, true))
    assert.equal(0, exported.parse(metrics.text)[RUNS])
    assert.matches("^page%-faults is left out: ", metrics.notes[1])
  end)

  it("come from probes where those work, with the machine's statistics off", function()
    local object = programs.load "gated"
    if not support.guest or not programs.can_probe(object:program()) then
      return pending "needs probes, and a machine on which nobody else turns statistics on"
    end
    local session =
      support.closing(bs.metrics { program = "gated", events = "cpu-clock,page-faults" }):start()
    object:run { runs = 200 }
    local values = read(session)
    assert.equal(200, values[RUNS])
    assert.equal(1, values["program_method_info" .. GATED .. ',event="run-time",method="probe"}'])
    assert.equal(0, values["program_events_total" .. GATED .. ',event="page-faults"}'])
    assert.is_true(values["program_clock_seconds_total" .. GATED .. ',event="cpu-clock"}'] < 10)
    local held = support.closing(require("bpfscript.core.statistics").hold(object:program().id))
    assert.equal(0, (held:read()))
  end)

  it("show the share of time that bursts covered", function()
    local object = programs.load "gated"
    if not programs.can_probe(object:program()) then
      return pending "needs probes"
    end
    local session = support.closing(bs.metrics { program = object:program(), duty = 10 }):start()
    local values = support.eventually(function()
      object:run { runs = 100 }
      local found = read(session)
      return found[RUNS] > 0 and found
    end, "a run in a burst")
    local share = values["program_counted_ratio" .. GATED .. ',event="run-time"}']
    assert.is_true(share > 0 and share < 1, share)
  end)

  it("wait for a program only when told to", function()
    assert.equal(
      "not_found",
      support.failure(function()
        support.closing(bs.metrics { program = exported.OURS }):start()
      end).kind
    )
    local session = support.closing(bs.metrics { program = exported.OURS, wait = true }):start()
    local before = read(session)
    assert.same({ 0 }, { before['read_errors_total{source="programs"}'], before[RUNS], before[INSTANCES] })
    local object = programs.load "gated"
    read(session)
    object:run { runs = 7 }
    assert.equal(7, read(session)[RUNS])
  end)
end)

describe("the metrics of cgroups", function()
  it("follow cgroups that come, go and come back", function()
    local stem = counting.unique_name()
    local first = counting.cgroup(stem .. "-a")
    local server = exported.start("--for-each-cgroup", "^" .. stem, "-e", "page-faults,cpu-clock,page-faults")
    assert.equal(0, server.scrape()[faults_of(first)])
    fault(first, 2000)

    local second = counting.cgroup(stem .. "-b")
    server.await(faults_of(second), 0)
    fault(second, 3000)
    local values = server.await(faults_of(second), 3000)
    counting.assert_faults(2000, values[faults_of(first)])
    counting.assert_faults(3000, values[faults_of(second)])
    assert.is_true(
      values[('cgroup_clock_seconds_total{cgroup="%s",event="cpu-clock"}'):format(first.name)] > 0
    )

    support.eventually(function()
      return lfs.rmdir(first.path)
    end)
    counting.cgroup(first.name)
    -- When this one shows, the exporter has seen the one before it.
    server.await(faults_of(counting.cgroup(stem .. "-c")), 0)
    fault(first, 1000)
    values = server.await(faults_of(first), 3000)
    counting.assert_faults(3000, values[faults_of(first)], 800)
    assert.equal(0, values['read_errors_total{source="cgroups"}'])
  end)

  it("drop what has been gone for long, and nothing that is only idle", function()
    local idle, gone = counting.cgroup(counting.unique_name()), counting.cgroup(counting.unique_name())
    local options = { cgroup = { idle.name, gone.name }, events = "page-faults", forget = "50ms" }
    local session = support.closing(bs.metrics(options)):start()
    assert.equal(0, read(session)[faults_of(gone)])
    assert(lfs.rmdir(gone.path))
    bs.sleep "60ms"
    local values = read(session)
    assert.same({ 0 }, { values[faults_of(idle)], values[faults_of(gone)] })
  end)

  it("count a failure, keep their totals and recover", function()
    local stem, folder = counting.unique_name(), "/sys/fs/bpf/" .. counting.unique_name()
    local first = counting.cgroup(stem .. "-a")
    assert(lfs.mkdir(folder))
    -- With so many events, a new cgroup takes a new session.
    local options =
      { cgroup = "^" .. stem, events = ("page-faults"):rep(17, ","), attr_map = folder .. "/registry" }
    -- A task that is preempted as it enters the cgroup would make the counts incomplete.
    local workers = counting.workers(1, 1000)
    support.write(first.path .. "/cgroup.procs", workers.pid)
    local session = support.closing(bs.metrics(options)):start()
    workers.round()
    assert.is_true(session:read().complete)
    support.must { "rm", "-r", folder }
    local second = counting.cgroup(stem .. "-b")
    local metrics = session:take()
    local values = exported.parse(metrics.text)
    assert.same({ 1 }, { values['read_errors_total{source="cgroups"}'], values[faults_of(second)] })
    assert.matches("cannot be a registry", metrics.notes[1])
    assert.same(
      { false, metrics.notes[1], "shared" },
      { metrics.complete, metrics.warnings[1], metrics.method }
    )
    assert(lfs.mkdir(folder))
    support.defer(function()
      session:close()
      support.must { "rm", "-r", folder }
    end)
    values = read(session)
    assert.equal(0, values[faults_of(second)])
    counting.assert_faults(1000, values[faults_of(first)])
  end)
end)

describe("export.lua", function()
  it("serves on loopback, and nothing but its page #portable", function()
    local server = exported.start("--prog", programs.load("gated"):program().id)
    local port = assert(server.url:match "^http://127%.0%.0%.1:(%d+)/metrics$")
    local function status(...)
      return exported.curl("-o", "/dev/null", "-w", "%{http_code}", ...)
    end
    assert.same({ "200", "200", "404", "405" }, {
      status("-I", server.url),
      status(server.url .. "?a=b"),
      status(server.url .. "/x"),
      status("-dx", server.url),
    })
    local second = export("--listen", port)
    assert.equal(1, second.status)
    assert.matches("port " .. port .. " of 127.0.0.1: Address already in use", second.stderr, 1, true)

    local stall = 'exec 3<>/dev/tcp/127.0.0.1/$0; printf "GET /met" >&3; echo sent; exec sleep 600'
    local slow_client = support.start { "bash", "-c", stall, port }
    support.eventually(function()
      return slow_client:stdout() ~= ""
    end)
    assert.equal(0, server.scrape()[RUNS])
  end)

  it("keeps a file up to date, also after it could not for a while #portable", function()
    local object, parent = programs.load "gated", support.folder()
    local folder, path = parent .. "/in", parent .. "/in/bpf.prom"
    assert(lfs.mkdir(folder))
    local words = { "export.lua", "--prog", object:program().id, "--textfile", path, "--interval", "50ms" }
    local running = support.start(support.bpfscript(words))
    support.eventually(function()
      return support.exists(path)
    end)
    assert(os.rename(folder, parent .. "/away"))
    support.eventually(function()
      return running:stderr() ~= ""
    end)
    object:run { runs = 99 }
    assert(lfs.mkdir(folder))
    local result = running:finish(SIGTERM)
    assert.same(
      { 0, ("note: cannot write %s: No such file or directory\n"):format(path) },
      { result.status, result.stderr }
    )
    assert.equal(99, exported.parse(support.read(path))[RUNS])
    assert.equal("bpf.prom\n", support.must { "ls", "-A", folder })
  end)

  it("works with the capabilities of its systemd unit, and not without", function()
    local granted =
      support.read("host/packaging/bpfscript-export.service"):match "\nCapabilityBoundingSet=([^\n]+)"
    local object, cgroup = programs.load "gated", counting.cgroup(counting.unique_name())
    -- It cannot see this process's descriptors, and would take the program for abandoned.
    local pin = "/sys/fs/bpf/" .. cgroup.name
    support.must { "bpftool", "prog", "pin", "id", object:program().id, pin }
    support.defer(function()
      os.remove(pin)
    end)
    local function with(capabilities)
      local argv =
        { "setpriv", "--no-new-privs", "--bounding-set=-all" .. capabilities, support.binary, "export.lua" }
      return lists.extend(
        argv,
        { "--listen=0", "--prog=" .. object:program().id, "--for-each-cgroup", cgroup.name }
      )
    end
    local server = exported.serve(with((granted:lower():gsub("%s*cap_", ",+"))))
    object:run { runs = 5 }
    fault(cgroup, 1000)
    server.await(faults_of(cgroup), 1000)
    assert.equal(5, server.await(RUNS, 5)[RUNS])
    assert.matches("CAP_SYS_ADMIN", support.run(with ",+bpf,+perfmon,+net_admin").stderr)
  end)

  it("refuses what it cannot do, at the start #portable", function()
    for _, case in ipairs {
      { 2, "say where to publish" },
      { 2, "':9435' is not an address", "--listen", ":9435" },
      { 2, "'70000' is not an address", "--listen", "70000" },
      { 2, "list of cgroups is empty", "--listen=0", "--for-each-cgroup", " ," },
      { 1, "no cgroup 'absent.slice'", "--listen=0", "--for-each-cgroup", "absent.slice" },
      { 1, "cycels", "--listen=0", "--wait", "--for-each-cgroup", "absent.slice", "-e", "cycels" },
      { 1, "cannot write", "--textfile", support.folder() .. "/absent/x.prom" },
    } do
      local result = export("--duration=0", unpack(case, 3))
      assert.equal(case[1], result.status, result.stderr)
      assert.matches(case[2], result.stderr, 1, true)
    end
  end)
end)

describe("a session of metrics that is dropped", function()
  it("frees its port", function()
    local function open_and_drop()
      return bs.metrics({ program = exported.OURS, listen = 0, wait = true }):start().url
    end
    local port = open_and_drop():match ":(%d+)"
    collectgarbage()
    assert.matches(":" .. port .. "/", support.closing(bs.serve(port, os.date)).url)
  end)
end)
