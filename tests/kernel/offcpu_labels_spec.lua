local bs = require "bpfscript"
local counting = require "tests.support.counting"
local support = require "tests.support"
local waits = require "tests.support.waits"

local SIGUSR1 = 10
local list, total = waits.list, waits.total

-- `from` and `to` each hold the clock before and after a change, in nanoseconds.
local function lasted(from, to, threads, actual)
  local least, most = threads * (to[1] - from[2]), threads * (to[2] - from[1])
  assert(
    actual >= least and actual <= most,
    ("expected %.0f to %.0f ns, not %.0f"):format(least, most, actual)
  )
end

local function renamings(printed)
  local changes = {}
  for before, after in printed:gmatch "(%d+) (%d+)\n" do
    changes[#changes + 1] = { tonumber(before), tonumber(after) }
  end
  return changes
end

local function new_cgroup()
  return counting.cgroup("/" .. counting.unique_name())
end

local function move(command, cgroup)
  local before = bs.now() * 1e9
  support.write(cgroup.path .. "/cgroup.procs", command.pid)
  return { before, bs.now() * 1e9 }
end

describe("bs.offcpu labels time as the thread was at that moment", function()
  it("when a thread renames itself", function()
    local profile, printed = waits.record({ event = "cpu-clock", frequency = 499 }, "rename", 100)
    local changes = renamings(printed)
    lasted(changes[1], changes[2], 1, total(profile, { comm = "first" }))
    lasted(changes[2], changes[3], 1, total(profile, { comm = "second" }))
    for frame, comm in pairs {
      ["^work$"] = "first",
      long_nap = "first",
      other_work = "second",
      short_nap = "second",
    } do
      local own = profile:filter { frame = frame }
      assert.is_true(own.total > 0)
      assert.equal(own.total, total(own, { comm = comm }))
    end
  end)

  it("when it does so between short waits, few of which are sampled", function()
    local profile = waits.record({}, "flip", 2000)
    for frame, comm in pairs { long_nap = "first", short_nap = "second" } do
      local slept = profile:filter { comm = comm, state = "sleeping" }
      assert.is_true(slept.total > 0)
      waits.at_least(0.95 * slept.total, slept, { frame = frame })
    end
  end)

  it("when another thread renames one that runs and one that sleeps", function()
    local subject = waits.ready(support.start(waits.argv "renamed"))
    local session = waits.open({ pid = subject.pid }):start()
    for round = 1, 3 do
      -- The session runs meanwhile, so it cannot fall behind the renamings.
      bs.sleep(0.15)
      subject.child:kill(SIGUSR1)
      support.eventually(function()
        return renamings(subject:stdout())[round]
      end, "the renaming")
    end
    local profile, changes = session:run(), renamings(subject:stdout())
    lasted(changes[1], changes[2], 2, total(profile, { comm = "first" }))
    lasted(changes[2], changes[3], 2, total(profile, { comm = "second" }))
    lasted(changes[2], changes[3], 1, total(profile, { comm = "second", frame = "first_sleeper" }))
    assert.is_nil(profile.lost.stacks)
  end)

  it("when a running thread changes cgroup", function()
    local first, second = new_cgroup(), new_cgroup()
    local profile = waits.record(
      { event = "cpu-clock", frequency = 499 },
      "move",
      100,
      first.path .. "/cgroup.procs",
      second.path .. "/cgroup.procs"
    )
    for frame, cgroup in pairs { ["^work$"] = first.name, other_work = second.name } do
      local own = profile:filter { frame = frame, state = "running" }
      assert.is_true(own.total > 0)
      assert.equal(own.total, total(own, { cgroup = cgroup }))
    end
  end)

  it("when sleeping threads are moved from cgroup to cgroup", function()
    local cgroups, moves = { new_cgroup(), new_cgroup(), new_cgroup() }, {}
    local sleepers = waits.start "sleepers"
    local session = waits.open({ pid = sleepers.pid, threshold = "50ms" }):start()
    for index, cgroup in ipairs(cgroups) do
      moves[index] = move(sleepers, cgroup)
      bs.sleep(0.1)
    end
    local profile = session:stop():read()
    waits.add_up(profile, 3)
    for index = 1, 2 do
      local inside = profile:filter { cgroup = cgroups[index].name }
      lasted(moves[index], moves[index + 1], 3, inside.total)
      local wait = list(inside:filter({ frame = "second_sleeper", state = "sleeping" }):waits())
      assert.equal(1, #wait)
      assert.is_true(wait[1].unfinished)
      lasted(moves[index], moves[index + 1], 1, wait[1].total)
    end
    waits.at_least(3 * 0.1e9, profile, { cgroup = cgroups[3].name })
    assert.same({}, profile.lost)
  end)

  it("when threads enter and leave the cgroup that is recorded", function()
    local target, outside = new_cgroup(), new_cgroup()
    local sleepers, busy = waits.start "sleepers", waits.ready(support.start(waits.argv "mixed"))
    local session = waits.open({ cgroup = target.name }):start()
    local entered = { move(sleepers, target), move(busy, target) }
    bs.sleep(0.2)
    local left = { move(sleepers, outside), move(busy, outside) }
    local profile = session:run(0.1)
    assert.equal(profile.total, total(profile, { cgroup = target.name }))
    lasted(
      entered[1],
      left[1],
      3,
      total(profile, { pid = sleepers.pid, state = "sleeping", frame = "_sleeper" })
    )
    lasted(entered[2], left[2], 1, total(profile, { pid = busy.pid }))
  end)
end)
