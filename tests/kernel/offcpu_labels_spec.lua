local bs = require "bpfscript"
local counting = require "tests.support.counting"
local support = require "tests.support"
local waits = require "tests.support.waits"

local SIGUSR1, SIGCONT = 10, 18
local list, total = waits.list, waits.total

-- `from` and `to` each hold the clock before and after a change, in nanoseconds. If a change meets a switch of its
-- thread, it counts from the end of that switch, which a stalled CPU can put off.
local function lasted(from, to, threads, actual)
  local least, most = threads * (to[1] - from[2]), threads * (to[2] - from[1])
  assert(
    actual >= least and actual <= most,
    ("expected %.0f to %.0f ns, not %.0f"):format(least, most, actual)
  )
end

local function changes_in(printed)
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
    local changes = changes_in(printed)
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
    support.undisturbed(function()
      local subject = waits.ready(support.start(waits.argv "renamed"))
      local session = waits.open({ pid = subject.pid }):start()
      for round = 1, 3 do
        bs.sleep(0.05)
        -- A sleeping thread's name is kept only if a scan sees it, and every read makes one.
        session:read()
        subject.child:kill(SIGUSR1)
        support.eventually(function()
          return changes_in(subject:stdout())[round]
        end, "the renaming")
      end
      local profile, changes = session:run(), changes_in(subject:stdout())
      lasted(changes[1], changes[2], 2, total(profile, { comm = "first" }))
      lasted(changes[2], changes[3], 2, total(profile, { comm = "second" }))
      lasted(changes[2], changes[3], 1, total(profile, { comm = "second", frame = "first_sleeper" }))
      assert.is_nil(profile.lost.stacks)
    end)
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
    waits.nothing_lost(profile)
  end)

  it("when threads enter and leave the cgroup that is recorded", function()
    support.undisturbed(function()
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

  -- Moves the command through the cgroups while the recorder is stopped. Gives the clock around each move.
  local function move_unseen(command, cgroups, afterwards)
    local folder, pid = support.folder(), command.pid
    local script = support.write(
      folder .. "/move.lua",
      [[
      local bs = require "bpfscript"
      for index = 2, #arg do
        bs.sleep(0.05)
        local before, file = bs.now(), assert(io.open(arg[index] .. "/cgroup.procs", "w"))
        assert(file:write(arg[1]) and file:close())
        print(("%.0f %.0f"):format(before * 1e9, bs.now() * 1e9))
      end]]
    )
    local paths = table.concat(
      bs.lists.map(cgroups, function(cgroup)
        return cgroup.path
      end),
      " "
    )
    local moving = ("%s %s %d %s >%s/out"):format(support.binary, script, pid, paths, folder)
    support.stopped_during(moving .. "; " .. (afterwards or ":"))
    return changes_in(support.read(folder .. "/out"))
  end

  it("when sleeping threads pass through the cgroup twice while the recorder gets no CPU", function()
    local target, outside, sleepers = new_cgroup(), new_cgroup(), waits.start "sleepers"
    move(sleepers, outside)
    local session = waits.open({ cgroup = target.name }):start()
    local moves = move_unseen(sleepers, { target, outside, target, outside })
    local profile = session:stop():read()
    local from = { moves[1][1] + moves[3][1], moves[1][2] + moves[3][2] }
    local to = { moves[2][1] + moves[4][1], moves[2][2] + moves[4][2] }
    lasted(from, to, 3, total(profile, { cgroup = target.name, state = "sleeping", frame = "_sleeper" }))
    lasted(from, to, 3, profile.total)
    waits.nothing_lost(profile)
  end)

  it("or counts the change as lost, if a thread has run again before the recorder has", function()
    local target, outside, sleepers = new_cgroup(), new_cgroup(), waits.start "sleepers"
    move(sleepers, outside)
    local session = waits.open({ cgroup = target.name }):start()
    local wake = "kill -STOP %d; while grep -qv ') T ' /proc/%d/task/*/stat; do :; done"
    move_unseen(sleepers, { target, outside }, wake:format(sleepers.pid, sleepers.pid))
    sleepers.child:kill(SIGCONT)
    local profile = session:stop():read()
    assert.same({ 0, 3 }, { profile.total, profile.lost.labels })
  end)
end)
