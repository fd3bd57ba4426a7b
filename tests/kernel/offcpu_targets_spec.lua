local bs = require "bpfscript"
local counting = require "tests.support.counting"
local cpus = require "bpfscript.system.cpus"
local support = require "tests.support"
local waits = require "tests.support.waits"

local it = support.needing_linux("5.18", it)

local MS, SIGUSR1 = 1e6, 10
local total, near, least_sleep = waits.total, waits.near, waits.least_sleep

-- Records a process that has a child, and that starts another child and a thread meanwhile.
-- `target` is the option that gets its id: "pid" or "tid".
local function record_family(target, options)
  local family = waits.start("family", 200)
  options[target] = family.pid
  local session = waits.open(options):start()
  family.child:kill(SIGUSR1)
  return session:run(120), family.pid
end

describe("the targets of bs.offcpu", function()
  it("a process comes with its children, present and future, and ends the session", function()
    local profile, pid = record_family("pid", {})
    assert.equal(3, #profile:group "pid")
    assert.equal(4, #profile:group "tid")
    waits.at_least(200 * MS, profile, { frame = "first_sleeper" })
    waits.at_least(least_sleep(200), profile, { frame = "short_nap" })
    waits.at_least(least_sleep(200), profile, { frame = "long_nap", pid = pid })
    assert.is_true(profile.window.length < 100e9)
  end)

  it("without `inherit` it keeps its new threads only", function()
    local profile, pid = record_family("pid", { inherit = false })
    assert.equal(profile.total, total(profile, { pid = pid }))
    assert.equal(2, #profile:group "tid")
  end)

  it("are recorded by programs with the prefix that diff.lua leaves out", function()
    local before = require("bpfscript.util.lists").set(counting.column(bs.programs(), "id"))
    waits.open({ cpus = "all", wakers = true }):start()
    local loaded = 0
    for _, program in ipairs(bs.programs("pid:" .. support.read("/proc/self/stat"):match "^%d+")) do
      if not before[program.id] then
        assert.matches("^bpfscript_", program.name)
        loaded = loaded + 1
      end
    end
    assert.is_true(loaded > 0)
  end)

  it("a thread comes alone", function()
    local profile, tid = record_family("tid", {})
    assert.is_true(profile.total >= 200 * MS)
    assert.equal(profile.total, total(profile, { tid = tid }))
  end)

  it("a command counts from its exec, and each program that it runs has its own name", function()
    local child = support.closing(bs.spawn { "sh", "-c", waits.awaited_sleep(0.1) .. "; exec sleep 0.2" })
    local session = waits.open { child = child }
    local profile = session:run()
    assert.equal(profile.total, total(profile, { comm = { "sh", "sleep" } }))
    waits.at_least(least_sleep(100), profile, { comm = "sh", pid = child.pid, frame = "do_wait" })
    waits.at_least(least_sleep(200), profile, { comm = "sleep", pid = child.pid, frame = "nanosleep" })
  end)

  it("100 short processes keep their caller's name", function()
    local profile = waits.record({}, "brood", 100, 20)
    local parent = profile:filter({ frame = "do_wait" }):samples()().pid
    local naps = profile:filter(function(sample)
      return sample.pid ~= parent and sample.state == "sleeping"
    end)
    assert.equal(100, #naps:group "pid")
    assert.is_true(naps.total >= 100 * least_sleep(20))
    waits.at_least(0.99 * naps.total, naps, { frame = "short_nap" })
  end)

  it("a cgroup comes with those below it, and a thread counts while it is inside", function()
    local name = "/" .. counting.unique_name()
    local outer = counting.cgroup(name).path
    local inner = counting.cgroup(name .. "/inner").path
    local inside, newcomer = waits.start "sleepers", waits.ready(support.start(waits.argv "mixed"))
    support.write(inner .. "/cgroup.procs", inside.pid)
    local session = waits.open { cgroup = name }
    local before = session:run(0.1)
    waits.add_up(before, 3)
    assert.equal(name .. "/inner", before:group("cgroup")[1].key)

    session:start()
    bs.sleep(0.3)
    support.write(outer .. "/cgroup.procs", newcomer.pid)
    local profile = session:run(0.5)
    local joined = profile:filter { pid = newcomer.pid }
    assert.equal(name, joined:group("cgroup")[1].key)
    assert.is_true(joined.total <= profile.window.length - 400 * MS)
  end)

  it("CPUs take the threads that last ran on them, and the machine takes all", function()
    local online = cpus.online()
    if not online[2] then
      return pending "there is one CPU"
    end
    local function pinned(cpu)
      local command = waits.ready(support.start { "taskset", "-c", cpu, unpack(waits.argv "mixed") })
      return command.pid
    end
    local here, there = pinned(online[1]), pinned(online[2])
    local some = waits.open({ cpus = online[1] }):run(0.3)
    near(some.window.length, total(some, { pid = here }), 0.001)
    assert.equal(0, total(some, { pid = there }))

    local all = waits.open({}):run(0.3)
    waits.add_up(all:filter { pid = { here, there } }, 2)
    assert.equal(0, total(all, { comm = { "swapper/0", "swapper/1" } }))
  end)

  it("a time namespace changes no name, length or date", function()
    for _, offset in ipairs { -1, 100000 } do
      local path, before = support.folder() .. "/inside.pb.gz", os.time()
      support.must {
        "unshare",
        "--time",
        "--monotonic",
        offset,
        "--fork",
        support.binary,
        "record.lua",
        "--off-cpu",
        "--off-cpu-thresh",
        40,
        "-o",
        path,
        "--",
        unpack(waits.argv("rename", 100)),
      }
      local profile = bs.load(path)
      waits.at_least(1, profile, { frame = "other_work", state = "running" })
      local nap = profile:filter({ frame = "long_nap", state = "sleeping" }):waits()()
      assert.is_true(nap.total >= least_sleep(100) and nap.total <= profile.window.length)
      assert.is_true(nap.time >= before and nap.time <= os.time() + 1)
    end
  end)

  it("the /proc of another PID namespace is refused", function()
    local path = support.folder() .. "/inside.pb.gz"
    local result = support.run {
      "unshare",
      "--pid",
      "--fork",
      support.binary,
      "record.lua",
      "--off-cpu",
      "-o",
      path,
      "--",
      "true",
    }
    assert.equal(1, result.status)
    assert.matches("PID namespace", result.stderr)
  end)

  it("a PID namespace has its own ids, and hides what is outside", function()
    local path = support.folder() .. "/inside.pb.gz"
    local script = [["$1" sleepers >"$3.out" & until [ -s "$3.out" ]; do sleep 0.1; done; echo $!
      exec "$2" record.lua --off-cpu -a --duration 0.3 -o "$3"]]
    local argv = { "unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-c", script, "sh" }
    local pid = tonumber(
      support.must(
        require("bpfscript.util.lists").extend(argv, { support.workload "waits", support.binary, path })
      )
    )
    local profile = bs.load(path)
    assert.equal(2, pid)
    local others = profile:filter(function(sample)
      return sample.pid ~= 1 and sample.pid ~= pid
    end)
    assert.equal(others.total, total(others, { comm = "bpfscript-read" }))
    waits.add_up(profile:filter { pid = pid }, 3)
    waits.at_least(1, profile, { tid = pid, frame = "third_sleeper" })
  end)
end)
