local bs = require "bpfscript"
local cpus = require "bpfscript.system.cpus"
local sampled = require "tests.support.sampled"
local support = require "tests.support"

local WORKLOAD = support.workload "two_callers"
local GETPPID = "syscalls:sys_enter_getppid"

local function record(mode, options)
  options.child = support.closing(bs.spawn { WORKLOAD, mode })
  return support.closing(bs.oncpu(options)):run()
end

local function split(profile)
  return { profile:filter({ frame = "often" }).total, profile:filter({ frame = "seldom" }).total }
end

local function is_marked(profile)
  return profile:top(1)[1].estimated == true
end

describe("bs.oncpu on an event that the kernel counts in software", function()
  for mode, event in pairs { calls = GETPPID, faults = "faults" } do
    it(("gives each caller its exact number of %s"):format(mode), function()
      local profile = record(mode, { event = event })
      assert.same({ "events", event }, { profile.unit, profile.event })
      assert.same({ 980, 20 }, split(profile))
      assert.is_false(is_marked(profile))
    end)

    it(("marks %s that were sampled by frequency as estimates"):format(mode), function()
      assert.is_true(is_marked(record(mode, { event = event, frequency = 1000 })))
    end)
  end

  for kernel, lacking in pairs { ["counts them"] = "nothing", ["tells only in the ring"] = "format_lost" } do
    it("counts the samples that were lost just before the end, where the kernel " .. kernel, function()
      local workers = require("tests.support.counting").workers(1, 5000)
      support.must { "taskset", "-a", "-p", "-c", cpus.online()[1], workers.pid }
      local script = [[
        local counters = bs.counters({ pid = tonumber(arg[1]), events = "faults" }):start()
        local session = bs.oncpu({ pid = tonumber(arg[1]), event = "faults" }):start()
        os.execute(arg[2])
        local profile = session:stop():read()
        print(bs.json.encode { faults = counters:read().counts.faults, total = profile.total, lost = profile.lost })
      ]]
      local round = support.stopping_parent(workers.round_command)
      local words = { "-e", script, workers.pid, round, env = support.lacking(lacking) }
      local found = bs.json.decode(support.must(support.bpfscript(words)))
      assert.is_true(found.lost.samples > 0)
      assert.equal(found.faults, found.total)
    end)
  end

  it("counts a command from its exec on", function()
    assert.equal(0, record("calls", { event = "syscalls:sys_enter_execve" }).total)
    assert.equal(1, record("calls", { event = "syscalls:sys_exit_execve" }).total)
  end)

  it("takes a period from -c or from the event's terms, and marks the estimate", function()
    for _, flags in ipairs { { "-c", "10", "-e", GETPPID }, { "-F", "99", "-e", GETPPID .. "/period=10/" } } do
      local path = support.folder() .. "/r.pb.gz"
      -- Each CPU counts towards a sample of its own.
      local words =
        { "taskset", "-c", cpus.online()[1], support.binary, "record.lua", "-o", path, unpack(flags) }
      words[#words + 1], words[#words + 2] = WORKLOAD, "calls"
      assert.matches("about 1,000 events in 100 samples", support.run(words).stderr)
      assert.same({ 980, 20 }, split(bs.load(path)))
      assert.is_true(is_marked(bs.load(path)))
    end
  end)

  it("keeps what the idle task causes", function()
    if not support.guest then
      return pending "the machine may never be idle"
    end
    local session = support.closing(bs.oncpu { event = "sched:sched_switch" }):start()
    support.eventually(function()
      return session:read():filter({ frame = "schedule_idle" }).total > 0
    end, "a switch from the idle task")
  end)
end)

describe("a period of a clock", function()
  it("is in nanoseconds, within what the kernel's timer can do", function()
    local child = support.closing(bs.spawn { support.workload "stack_shapes", "spin", "plain" })
    local profile = support.closing(bs.oncpu { child = child, period = 2e6 }):run()
    assert.equal(2e6, profile.total / profile.count)
    assert.matches("at least 10000", support.failure(bs.oncpu, { period = 1 }).message)
  end)
end)

describe("an idle CPU, whose ticks do not renew the kernel's allowance of samples,", function()
  -- At 250 ticks a second, the allowance is 40 samples, or 160 ms.
  local function open()
    support.set_sysctl("kernel/perf_event_max_sample_rate", "10000")
    sampled.load()
    return support.closing(bs.oncpu { program = "one_hot_line", frequency = 250 }):start()
  end

  it("is sampled throughout", function()
    if not support.guest then
      return pending "the machine may never be idle"
    end
    -- While the whole guest is kept waiting, the recorder cannot replace its timers in time.
    support.undisturbed(function()
      local notes = sampled.notes(open():run(4))
      assert.not_matches("paused", notes)
      assert.not_matches("unsampled", notes)
    end)
  end)

  it("is reported as unsampled while our process is stopped", function()
    if not support.guest then
      return pending "the machine may never be idle"
    end
    local session = open()
    support.eventually(function()
      support.stopped_during "sleep 2"
      return sampled.notes(session:read()):find "left idle CPUs unsampled for %d"
    end, "the note")
  end)
end)
