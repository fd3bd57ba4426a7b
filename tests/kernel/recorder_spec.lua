-- What the two profilers share: their threads, their ceilings on memory and disk, and `last`.
local bs = require "bpfscript"
local files = require "bpfscript.core.files"
local support = require "tests.support"
local waits = require "tests.support.waits"

local SIGUSR1, MB = 10, 2 ^ 20
local offcpu_it = support.needing_linux("5.18", it)

local function spinner()
  return support.start { support.workload "wandering", "spin" }
end

local function faulter()
  local command = waits.ready(support.start { support.workload "wandering", "faults" })
  support.eventually(function()
    return waits.asleep(command.pid)
  end, "sleep")
  return command
end

-- Reading the session after each round keeps its rings from filling, however slow the machine is.
local function fault(command, session, rounds)
  for _ = 1, rounds do
    local printed = #command:stdout()
    command.child:kill(SIGUSR1)
    support.eventually(function()
      return #command:stdout() > printed and waits.asleep(command.pid)
    end, "a round of faults")
    session:read()
  end
end

local function sample_faults(command, options)
  options.pid, options.event, options.memory = command.pid, "faults", MB
  return support.closing(bs.oncpu(options)):start()
end

local function touches(profile)
  local touched = profile:filter { frame = "^touch$" }
  return { touched:filter({ frame = "often" }).total, touched:filter({ frame = "seldom" }).total }
end

local function files_on_disk()
  return select(2, support.read("/proc/self/maps"):gsub("/%.bpfscript%-%w+ %(deleted%)", ""))
end

describe("a table of stacks that is full #portable", function()
  it("moves to disk, and loses nothing", function()
    local command = faulter()
    local session = sample_faults(command, {})
    fault(command, session, 3)
    local first = session:take()
    fault(command, session, 5)
    assert.is_true(files_on_disk() > 0)
    local second, whole = session:take(), session:stop():read()
    session:close()
    assert.same({ 900, 300 }, touches(first))
    assert.same({ 1500, 500 }, touches(second))
    assert.same({ 2400, 800 }, touches(whole))
    assert.same({ 0 }, { whole:filter({ frame = "[lost]" }).total, whole.lost.memory })

    local path = support.folder() .. "/r.pb.gz"
    whole:save(path)
    assert.same({ 2400, 800 }, touches(bs.load(path)))
  end)

  it("keeps the total when it may not use the disk, and says how much is under [lost]", function()
    local command = faulter()
    local session = sample_faults(command, { disk = 0 })
    local counters = support.closing(bs.counters { pid = command.pid, events = "faults" }):start()
    fault(command, session, 6)
    local profile = session:stop():read()
    local lost = profile:filter { frame = "[lost]" }
    assert.equal(counters:read().counts.faults, profile.total)
    assert.is_true(lost.total >= 400)
    assert.equal(lost.count, profile.lost.memory)
    assert.is_false(profile.complete)
    local sentence = ("[lost] holds %s, which is %.2f%% of the total, because the memory"):format(
      bs.text.plural(lost.total, "event"),
      100 * lost.total / profile.total
    )
    assert.matches(sentence, profile.warnings[1], 1, true)
    assert.matches("--disk", profile.warnings[1], 1, true)
  end)

  it("says so when the folder for temporary files cannot be written", function()
    local command = faulter()
    local script = [[
      local session = bs.oncpu({ pid = tonumber(arg[1]), event = "faults", memory = 2 ^ 20 }):start()
      local profile
      repeat
        os.execute("kill -USR1 " .. arg[1])
        profile = session:read()
      until profile.lost.memory
      print(profile.warnings[1])
    ]]
    local folder = support.folder() .. "/missing"
    local said = support.must(support.bpfscript { "-e", script, command.pid, env = { TMPDIR = folder } })
    assert.matches("cannot write in " .. folder .. ": No such file", said, 1, true)
  end)

  offcpu_it("keeps each thread's wall time exact, and its long waits whole, as it moves to disk", function()
    local sleepers, busy = waits.start "sleepers", spinner()
    local options = { event = "cpu-clock", frequency = support.guest and 200 or 1000, threshold = "1ms" }
    options.pid, options.memory = { sleepers.pid, busy.pid }, 1.5 * MB
    collectgarbage()
    local before = files_on_disk()
    local session = waits.open(options):start()
    support.eventually(function()
      return files_on_disk() > before
    end, "a table on disk")
    local profile = session:stop():read()
    waits.add_up(profile, 4)
    assert.is_nil(profile.lost.memory)
    local long = waits.list(profile:filter({ frame = "first_sleeper" }):waits())
    assert.equal(1, #long)
    waits.near(profile.window.length, long[1].total, 0.001)
  end)

  offcpu_it("keeps the wall time exact when it may not use the disk", function()
    local options = { event = "cpu-clock", frequency = support.guest and 200 or 1000 }
    options.pid, options.memory, options.disk = spinner().pid, 1.5 * MB, 0
    local session = waits.open(options):start()
    support.eventually(function()
      return session:read():filter({ frame = "[lost]", state = "running" }).total > 0
    end, "the table to fill")
    local profile = session:stop():read()
    waits.add_up(profile, 1)
    local lost = bs.text.time(profile:filter({ frame = "[lost]" }).total)
    assert.matches("[lost] holds " .. lost, profile.warnings[1], 1, true)
  end)
end)

local function cpu_nanoseconds(pid)
  return tonumber(support.read(("/proc/%d/schedstat"):format(pid)):match "%d+")
end

-- Returns once the process has run for so much longer. The script neither waits in the library nor polls.
local function compute_beside(pid, nanoseconds)
  local goal = cpu_nanoseconds(pid) + nanoseconds
  while cpu_nanoseconds(pid) < goal do
    os.execute "sleep 0.02"
  end
end

describe("a recorder", function()
  for _, kind in ipairs { "oncpu", "offcpu" } do
    it(("of bs.%s keeps every sample while its script does other work"):format(kind), function()
      if support.guest then
        return pending "emulation is too slow to fill a ring"
      end
      local busy = spinner()
      -- A stalled CPU takes no samples, but the kernel charges its time to the process.
      support.undisturbed(function()
        local session = support.closing(bs[kind] { pid = busy.pid, frequency = 2000 }):start()
        -- The rings of two CPUs hold about 1,000 samples.
        compute_beside(busy.pid, 1e9)
        local profile = session:stop():read()
        assert.is_true((profile.lost.samples or 0) < 500)
        assert.is_true(profile:filter({ frame = "wander", state = "running" }).total > 0.7e9)
      end)
    end)
  end

  it("that is behind skips samples without bias, and says so", function()
    if support.guest then
      return pending "emulation is too slow to fill a backlog"
    end
    local busy = spinner()
    support.undisturbed(function()
      local session = support.closing(bs.oncpu { pid = busy.pid, frequency = 4000, memory = MB }):start()
      local started = cpu_nanoseconds(busy.pid)
      local profile = support.eventually(function()
        support.stopped_during "sleep 0.1"
        local so_far = session:read()
        local has_skipped =
          table.concat(so_far.notes):find "sampled less often: it kept [%d.]+%% of the samples"
        return has_skipped and so_far.count >= 3000 and so_far
      end, "skipped samples")
      local ran = cpu_nanoseconds(busy.pid) - started
      session:close()
      local kept = profile:filter { frame = "wander" }
      assert.near(0.75, kept:filter({ frame = "often" }).total / kept.total, 0.15)
      assert.is_true(kept.total > 1.1 * kept.count * 1e9 / 4000)
      assert.is_true(profile.total > 0.7 * ran)
    end)
  end)

  it("gives no total above what the CPUs had, however much it lost #portable", function()
    local cpu = require("bpfscript.system.cpus").online()[1]
    support.start { "taskset", "-c", cpu, support.workload "wandering", "spin" }
    local frequency = support.guest and 200 or 10000
    local session = support.closing(bs.oncpu { cpus = cpu, frequency = frequency }):start()
    support.eventually(function()
      return session:read().count > 0
    end, "samples")
    support.stopped_during "sleep 0.3"
    local profile = session:stop():read()
    assert.is_true(profile.total <= profile.window.length)
  end)

  offcpu_it("keeps the wall time and the kernel stacks when it can start no more processes", function()
    local sleepers, path = waits.start "sleepers", support.folder() .. "/r.pb.gz"
    local words =
      { "record.lua", "--off-cpu", "-e", "dummy", "-p", sleepers.pid, "--duration", 0.1, "-o", path }
    words.env = support.lacking "processes"
    support.must(support.bpfscript(words))
    local profile = bs.load(path)
    waits.add_up(profile, 3)
    assert.is_true(profile:filter({ frame = "[unreadable]" }):filter({ frame = "nanosleep" }).total > 0)
    assert.is_true(profile.lost.unreadable > 0)
  end)

  it("has two threads with a better nice value, and leaves ours alone", function()
    local function nice_by_name()
      local found = {}
      for _, tid in ipairs(files.list "/proc/self/task") do
        local file = io.open(("/proc/self/task/%s/stat"):format(tid))
        local name, fields = (file and file:read "*a" or ""):match "%((.*)%) (.*)"
        if name then
          found[name] = tonumber(fields:match(("%S+ "):rep(16) .. "(%S+)"))
          file:close()
        end
      end
      return found
    end
    local own_name = support.read("/proc/self/comm"):match "[^\n]*"
    local own = nice_by_name()[own_name]
    local session = support.closing(bs.oncpu { pid = spinner().pid }):start()
    local found = nice_by_name()
    local expected = own > 0 and own or math.min(own, -15)
    assert.same(
      { own, expected, expected },
      { found[own_name], found["bpfscript-rec"], found["bpfscript-drain"] }
    )
    session:close()
    support.eventually(function()
      found = nice_by_name()
      return not found["bpfscript-rec"] and not found["bpfscript-drain"]
    end, "the threads to end")
  end)
end)

describe("the option last #portable", function()
  -- A result is longer than `last` by one segment, and a slow machine makes that longer.
  local function await_forgetting(session, moment)
    return support.eventually(function()
      local profile = session:read()
      return profile.window.start > moment and profile
    end, "the past to be forgotten")
  end

  it("keeps the recent past, and forgets what came before", function()
    local command = faulter()
    local session = support.closing(bs.oncpu { pid = command.pid, event = "faults", last = 0.3 }):start()
    local began = bs.now()
    fault(command, session, 1)
    local recent = session:read()
    if bs.now() - began < 0.3 then
      assert.same({ 300, 100 }, touches(recent))
    end
    local later = await_forgetting(session, recent.window.start + recent.window.length / 1e9)
    assert.same({ 0, 0 }, touches(later))
    assert.is_true(later.window.length >= 0.3e9)
  end)

  it("loses nothing until the recording is that long", function()
    local command = faulter()
    local session = sample_faults(command, { last = "1h" })
    fault(command, session, 4)
    assert.same({ 1200, 400 }, touches(session:stop():read()))
  end)

  offcpu_it("gives exact wall time, and a long wait in one piece", function()
    local session =
      waits.open({ pid = waits.start("sleepers").pid, last = "300ms", threshold = "1ms" }):start()
    local profile = await_forgetting(session, session:read().window.start + 0.2)
    assert.is_true(profile.window.length >= 0.3e9)
    waits.add_up(profile, 3)
    local long = waits.list(profile:filter({ frame = "first_sleeper" }):waits())
    assert.equal(1, #long)
    assert.is_true(long[1].unfinished)
    waits.near(profile.window.length, long[1].total, 0.001)
    waits.add_up(session:take(), 3)
  end)

  it("is checked, as is `disk`", function()
    assert.matches("last", support.failure(bs.oncpu, { last = 0 }))
    assert.matches("last", support.failure(bs.oncpu, { last = "soon" }))
    assert.matches("disk", support.failure(bs.oncpu, { disk = -1 }))
  end)
end)
