-- What only probes can tell. The figures themselves are checked in tests/pmu, where they are exact.
local bs = require "bpfscript"
local programs = require "tests.support.programs"
local sampled = require "tests.support.sampled"
local support = require "tests.support"

local function spec(name, workload, body)
  it(name, function()
    local object = programs.load(workload)
    if not programs.can_probe(object.programs[1]) then
      pending "this kernel refuses fentry"
    end
    body(object)
  end)
end

local function detach(attacher, program)
  attacher:finish(9)
  support.eventually(function()
    return bs.program(program.id).attach == ""
  end, "the program to be detached")
end

describe("probes", function()
  spec("count perf events, and go on beside one that cannot be counted", "known", function(object)
    -- Only a guest is sure to have no PMU.
    local absent = support.guest and "LLC-prefetch-misses" or "software/config=999/"
    local events = ("cpu-clock,page-faults,%s,run-time"):format(absent)
    local result = programs.count(object, "large", 2000, { events = events })
    assert.is_true(result.counts["cpu-clock"] > 0 and result.counts["run-time"] > 0)
    assert.equal(0, result.counts["page-faults"])
    local missing = programs.row(result, { event = absent })
    assert.same({ "not supported" }, { missing.status, missing.value })
    assert.matches(support.guest and "no hardware counter" or "this kernel does not have it", missing.reason)
  end)

  spec("take 32 events with histograms and verdicts, and refuse more", "known", function(object)
    local options = { events = ("cpu-clock,"):rep(32) .. "run-time", hist = true, by = "retval" }
    local result = programs.count(object, "small", 10, options)
    assert.same({ 33, 10 }, { #result.rows, result.runs })
    options.events = "cpu-clock," .. options.events
    assert.equal("limit", support.failure(bs.counters, options).kind)
  end)

  spec("split runs by verdict", "known", function(object)
    local result = programs.count(object, "verdicts", 400, { by = "retval", events = "run-time" })
    assert.equal(100, programs.row(result, { retval = "XDP_DROP" }).runs)
    assert.equal(300, programs.row(result, { retval = "XDP_PASS" }).runs)
    assert.equal(400, result.runs)
  end)

  spec("split the calls of a subprogram by what it returns", "known", function(object)
    local options = { func = "inner_work", by = "retval", events = "run-time" }
    local rows = programs.count(object, "calls_twice", 50, options).rows
    assert.same({ 2, 50, 50 }, { #rows, rows[1].runs, rows[2].runs })
  end)

  spec("split runs by CPU", "known", function(object)
    local program = object:program "small"
    local session =
      support.closing(bs.counters { program = program, by = "cpu", events = "cpu-clock" }):start()
    support.must { "taskset", "-c", "0", programs.driver(program, 30) }
    support.must { "taskset", "-c", "1", programs.driver(program, 70) }
    local result = session:read()
    assert.same(
      { 30, 70 },
      { programs.row(result, { cpu = 0 }).runs, programs.row(result, { cpu = 1 }).runs }
    )
  end)

  spec("count the calls of a subprogram, and list those there are", "known", function(object)
    assert.equal(200, programs.count(object, "calls_twice", 100, { func = "inner_work" }).runs)
    local failure = support.failure(programs.count, object, "calls_twice", 1, { func = "work" })
    assert.matches("it has calls_twice, inner_work", failure.hint)
  end)

  spec("stay off a subprogram that makes tail calls, where that can hang", "lookup", function(object)
    assert.equal(5, programs.count(object, "dispatcher", 5, { func = "measure" }).runs)
    if jit.arch == "x64" and not support.has_linux "6.7" then
      assert.matches(
        "can hang",
        support.failure(programs.count, object, "dispatcher", 5, { func = "jump" }).message
      )
    else
      assert.equal(5, programs.count(object, "dispatcher", 5, { func = "jump" }).runs)
    end
  end)

  spec("charge a tail call to the chain's first program", "lookup", function(object)
    local chain = object:program("dispatcher"):chain()
    local session = support.closing(bs.counters { program = chain, events = "run-time" }):start()
    object:run { program = "dispatcher", runs = 6 }
    local result = session:read()
    assert.equal(6, result.runs)
    assert.matches("balancer_ingress_v6 did not run; .* lands on the chain's first", tostring(result))
    assert.matches("dispatcher include the programs reached by tail calls", tostring(result))
  end)

  spec("count the runs that slept as lost", "known", function()
    -- Programs of type syscall.
    support.needs_linux "5.14"
    local object = programs.load "sleepy"
    local session = support.closing(bs.counters { program = object:program(), events = "cpu-clock" }):start()
    for _ = 1, 10 do
      assert.equal(0, object:run().retval)
    end
    local result = session:read()
    assert.same({ 10, 5 }, { result.runs, result.lost })
  end)

  spec("count every run where runs interrupt each other", "reentered", function(object)
    local program, test_runs = object:program(), 0
    local options = { program = program, events = "cpu-clock", method = "probe" }
    local session = support.closing(bs.counters(options)):start()
    local attacher = programs.attach("trace", program, "hrtimer_expire_entry")
    support.eventually(function()
      object:run { runs = 5000 }
      test_runs = test_runs + 5000
      return object:get "calls" - test_runs >= 300
    end, "some timers")
    detach(attacher, program)
    local result = session:read()
    assert.equal(object:get "calls", result.runs)
    -- Later kernels may keep the program itself from being entered again.
    assert.is_true(result.lost > 0 or support.has_linux "5.12")
  end)

  spec("count an fentry program where the kernel allows, and else leave it to statistics", "known", function()
    local object = programs.load "entered"
    local program = object:program()
    local session = support.closing(bs.counters { program = program, events = "run-time" }):start()
    local attacher = programs.attach("trace", program, "")
    assert.equal("fentry:hrtimer_nanosleep", bs.program(program.id).attach)
    support.must { "sleep", "0.001" }
    detach(attacher, program)
    local result = session:read()
    assert.is_true(result.runs > 0)
    assert.same(
      { object:get "calls", support.has_linux "6.8" and "probe" or "stats" },
      { result.runs, result.method }
    )
  end)

  spec("are attached only in bursts under a duty, and mark the estimate", "known", function(object)
    local program = object:program "small"
    sampled.keep_running(program)
    local session = support.closing(bs.counters { program = program, duty = 10, events = "run-time" }):start()
    local row = support.eventually(function()
      local latest = session:read().rows[1]
      return latest.runs > 0 and latest
    end, "a burst")
    assert.is_true(row.estimate and row.running < row.enabled)
    support.eventually(function()
      return not programs.is_probed(program)
    end, "the probes to be gone between bursts")
  end)

  spec("give way to statistics while another CPU keeps the program busy", "stored", function(object)
    local program = object:program "count"
    support.undisturbed(function()
      local session =
        support.closing(bs.counters { program = program, events = "run-time,cpu-clock" }):start()
      assert.is_true(programs.is_probed(program))
      local before = object:get "runs"
      local driver = sampled.keep_running(program)
      support.eventually(function()
        bs.sleep(0.1)
        return session:read().rows[2].estimate
      end, "the end of a burst")
      driver:close()
      local runs
      local result = support.eventually(function()
        runs = object:get "runs"
        local so_far = session:read()
        return runs == object:get "runs" and so_far
      end, "the last run")
      -- The runs at the very moment of the change may be counted twice, or not at all.
      assert.near(runs - before, result.runs, 20)
      assert.same({ "stats" }, { result.rows[1].method, result.rows[1].estimate })
      assert.is_true(result.rows[2].raw > 0)
    end)
  end)

  spec("stay on an idle program without a gap or a survey, whatever holds it", "known", function(object)
    -- A descriptor in a socket's queue is in no list, like a struct_ops map's hold on its callbacks.
    local script = [[
      import array, socket, sys, time, ctypes
      attr = ctypes.create_string_buffer(int(sys.argv[1]).to_bytes(4, sys.byteorder), 16)
      fd = ctypes.CDLL(None).syscall(int(sys.argv[2]), 13, attr, 16)
      one, other = socket.socketpair()
      socket.send_fds(one, [b"x"], [fd])
      ctypes.CDLL(None).close(fd)
      print("ready", flush=True)
      time.sleep(600)
    ]]
    local program = object:program "small"
    local holder = support.start {
      "python3",
      "-c",
      script:gsub("\n +", "\n"):match "import.*",
      program.id,
      jit.arch == "x64" and 321 or 280,
    }
    support.eventually(function()
      return holder:stdout() ~= ""
    end)
    local trace = support.folder() .. "/trace"
    object:close()
    local words =
      { "stat.lua", "--prog", program.id, "-e", "run-time", "-j", "-I", "200", "--interval-count", "4" }
    local output =
      support.must { "strace", "-o", trace, "-e", "trace=%file,write", support.binary, unpack(words) }
    for _, row in ipairs(support.json_lines(output)) do
      assert.same({ "probe", "did not run" }, { row.method, row.reason, row.gap })
    end
    assert.not_matches("/proc/%d", support.read(trace):match 'write%(%d+, "{.*')
  end)

  it("count on a CPU that has been offline", function()
    if not support.guest then
      pending "CPUs go offline only in a guest"
    end
    local object = programs.load "known"
    local program, switch = object:program "large", "/sys/devices/system/cpu/cpu1/online"
    local session = support.closing(bs.counters { program = program, events = "cpu-clock" })
    local next_interval = session:every(0.2)
    support.write(switch, "0")
    support.defer(function()
      support.write(switch, "1")
    end)
    next_interval()
    support.write(switch, "1")
    next_interval()
    support.must { "taskset", "-c", "1", programs.driver(program, 500) }
    local result = next_interval()
    assert.equal(500, result.runs)
    assert.is_true(result.counts["cpu-clock"] > 0)
  end)
end)
