local bs = require "bpfscript"
local cgroups = require "bpfscript.system.cgroups"
local counting = require "tests.support.counting"
local cpus = require "bpfscript.system.cpus"
local lfs = require "lfs"
local support = require "tests.support"
local waits = require "tests.support.waits"

local it = support.needing_linux("5.19", it)

local CPU = cpus.online()[#cpus.online()]
local PERIOD_MICROSECONDS = 50000

local function start(mode, name, ...)
  return waits.ready(support.start { support.workload "rivals", mode, CPU, name, ... })
end

-- A new cgroup with the cpu controller, and with a quota if it has a `share` of a CPU. It then has a high weight too,
-- so that it reaches its quota however crowded the CPU is.
local function cpu_cgroup(share, parent)
  local hierarchy = assert(cgroups.cpu_hierarchy())
  local above = parent or { name = "", path = hierarchy.path }
  if
    hierarchy.version == 2 and not support.read(above.path .. "/cgroup.subtree_control"):find "cpu%f[%s]"
  then
    if not parent and not os.getenv "BPFSCRIPT_GUEST" then
      pending "the cpu controller is off, and machine-wide settings change only in a guest"
    end
    support.write(above.path .. "/cgroup.subtree_control", "+cpu")
  end
  local folder = "/" .. counting.unique_name()
  local cgroup = { name = above.name .. folder, path = above.path .. folder, version = hierarchy.version }
  assert(lfs.mkdir(cgroup.path))
  support.defer(function()
    support.eventually(function()
      return lfs.rmdir(cgroup.path)
    end, "the cgroup to empty")
  end)
  if share and hierarchy.version == 2 then
    support.write(cgroup.path .. "/cpu.weight", 1000)
    support.write(
      cgroup.path .. "/cpu.max",
      ("%d %d"):format(share * PERIOD_MICROSECONDS, PERIOD_MICROSECONDS)
    )
  elseif share then
    support.write(cgroup.path .. "/cpu.shares", 10240)
    support.write(cgroup.path .. "/cpu.cfs_period_us", PERIOD_MICROSECONDS)
    support.write(cgroup.path .. "/cpu.cfs_quota_us", share * PERIOD_MICROSECONDS)
  end
  return cgroup
end

local function join(cgroup, process)
  support.write(cgroup.path .. "/cgroup.procs", process.pid)
  return process
end

local function time_throttled(cgroup)
  local stat = support.read(cgroup.path .. "/cpu.stat")
  return cgroup.version == 2 and 1000 * stat:match "throttled_usec (%d+)"
    or tonumber(stat:match "throttled_time (%d+)")
end

local function time_run(pid, tid)
  return tonumber(support.read(("/proc/%d/task/%d/schedstat"):format(pid, tid or pid)):match "%d+")
end

-- Records until the process has had `count` runnable waits, and at least for 2 s. Also gives the share of that time by
-- which each of the kernel's `figures` grew.
local function record(process, count, figures)
  local session = waits.open({ pid = process.pid }):start()
  local before, shares = {}, {}
  session:take()
  local began = bs.now()
  for name, read in pairs(figures) do
    before[name] = read()
  end
  local function switches()
    local status = support.read(("/proc/%d/status"):format(process.pid))
    return status:match "\nvoluntary_ctxt_switches:%s+(%d+)"
      + status:match "nonvoluntary_ctxt_switches:%s+(%d+)"
  end
  local first = switches()
  bs.sleep(2)
  while switches() < first + count do
    bs.sleep(0.5)
  end
  for name, read in pairs(figures) do
    shares[name] = (read() - before[name]) / ((bs.now() - began) * 1e9)
  end
  local profile = session:take()
  session:close()
  return profile, shares
end

-- A whole wait goes to the cause of one of its moments. That adds noise only as far as waits have several causes.
local function standard_error(expected, profile)
  local runnable, squares = profile:filter { state = "runnable" }, 0
  for sample in runnable:samples() do
    squares = squares + sample.total * (sample.longest or 0)
  end
  local share = math.min(expected * profile.total / runnable.total, 1)
  return math.sqrt(share * (1 - share) * squares) / profile.total
end

local function assert_share(expected, profile, cause, uncertainty)
  local actual = waits.total(profile, { cause = cause }) / profile.total
  local tolerance = 0.03 + 5 * standard_error(expected, profile) + (uncertainty or 0)
  local message = "expected %.3f of the time under '%s', not %.3f\n%s"
  assert(
    math.abs(actual - expected) <= tolerance,
    message:format(expected, cause, actual, tostring(profile:top(10, "cause")))
  )
end

-- Other work on the CPU takes its own share, so each expected share is what the kernel counted meanwhile.
describe("the cause of runnable time", function()
  it("is the quota for a spinner that may use a fifth of a CPU", function()
    local cgroup = cpu_cgroup(0.2)
    local spinner = join(cgroup, start("spin", "spinner"))
    support.undisturbed(function()
      local profile, kernel = record(spinner, 30, {
        throttled = function()
          return time_throttled(cgroup)
        end,
      })
      assert_share(kernel.throttled, profile, "CPU quota of " .. cgroup.name)
      waits.at_least(0.77 * profile.total, profile, { cause = "^CPU " })
      local output = support.must(support.bpfscript { "why.lua", "-j", "-p", spinner.pid, "--duration", "1" })
      local causes = bs.lists.map(support.json_lines(output), function(finding)
        return finding.kind == "finding" and finding.steps[1].cause or nil
      end)
      -- Other work on the CPU can outweigh the quota.
      assert.is_true(bs.lists.set(causes)["CPU quota of " .. cgroup.name], output)
    end)
  end)

  it("names the outer cgroup if that has the quota, also for a thread that sleeps", function()
    local outer = cpu_cgroup(0.1)
    local napper = join(cpu_cgroup(nil, outer), start("nap", "napper", 2000, 2000))
    support.undisturbed(function()
      local profile, kernel = record(napper, 60, {
        throttled = function()
          return time_throttled(outer)
        end,
      })
      -- The kernel's figure includes whichever naps fell in a throttled period.
      local half_of_naps = waits.total(profile, { cause = "timer" }) / profile.total / 2
      local cause = "^CPU quota of " .. outer.name:gsub("%p", "%%%0") .. "$"
      assert_share(kernel.throttled - half_of_naps, profile, cause, half_of_naps)
    end)
  end)

  it("is the rival, with its cgroup, for a spinner that shares its CPU", function()
    local spinner = join(counting.cgroup(counting.unique_name()), start("spin", "spinner"))
    local cgroup = counting.cgroup(counting.unique_name())
    local rival = join(cgroup, start("spin", "rival"))
    support.undisturbed(function()
      local profile, kernel = record(spinner, 100, {
        rival = function()
          return time_run(rival.pid)
        end,
        own = function()
          return time_run(spinner.pid)
        end,
      })
      local cause = ("CPU taken by rival/%d in /%s"):format(rival.pid, cgroup.name)
      assert_share(kernel.rival, profile, cause)
      assert_share(kernel.own, profile, cause)
      assert.same({ pid = rival.pid, tid = rival.pid }, profile:filter({ cause = cause }):samples()().holder)
      assert.equal(0, waits.total(profile, { cause = "CPU quota" }))
    end)
  end)

  it("is divided among rivals by how long each had the CPU, in any order #portable", function()
    local relay = start("relay", "runner", 100, 600, 200)
    local spinner = start("relay", "victim", 100)
    local figures = {}
    for _, tid in ipairs(support.names_in(("/proc/%d/task"):format(relay.pid))) do
      local comm = support.read(("/proc/%d/task/%s/comm"):format(relay.pid, tid)):match "[^\n]+"
      figures[("CPU taken by %s/%s"):format(comm, tid)] = function()
        return time_run(relay.pid, tonumber(tid))
      end
    end
    support.undisturbed(function()
      local profile, kernel = record(spinner, 0, figures)
      for cause, share in pairs(kernel) do
        assert_share(share, profile:filter { comm = "victim1" }, cause)
      end
    end)
  end)

  it("is known for the time after a wake-up, and before a first run #portable", function()
    support.undisturbed(function()
      local child = support.closing(
        bs.spawn { "taskset", "-c", CPU, "sh", "-c", "for i in 1 2 3 4 5 6 7 8 9; do sleep 0; done" }
      )
      local queued = waits.open({ child = child }):run():filter { state = "queued" }
      waits.at_least(0.9 * queued.total, queued, { cause = "^CPU %l" })
      waits.at_least(1, queued, { frame = "[new thread]", cause = "^CPU taken by " })
    end)
  end)
end)
