local bs = require "bpfscript"
local support = require "tests.support"
local waits = require "tests.support.waits"

local it = support.needing_linux("5.18", it)

local MS = 1e6
local list, total, near, least_sleep = waits.list, waits.total, waits.near, waits.least_sleep

local function players()
  return waits.ready(support.start { support.workload "pingpong", "forever" })
end

describe("bs.offcpu", function()
  it("gives three threads that never wake six seconds in two, under their callers", function()
    local profile = waits.open({ pid = waits.start("sleepers").pid }):run(2)
    assert.is_true(profile.window.length >= 2e9)
    waits.add_up(profile, 3)
    for _, caller in ipairs { "first_sleeper", "second_sleeper", "third_sleeper" } do
      local own = profile:filter { frame = caller, state = "sleeping" }
      near(profile.window.length, own.total, 0.001)
      near(profile.window.length, total(own, { frame = "sys_clock_nanosleep" }), 0.001)
      assert.equal(1, own.count)
      assert.is_true(list(own:waits())[1].unfinished)
    end
    waits.nothing_lost(profile)
  end)

  it("makes each interval add up, and the intervals the whole", function()
    local session = waits.open { pid = { waits.start("sleepers").pid, players().pid } }
    local sum, count = 0, 0
    for interval in session:every(0.1) do
      waits.add_up(interval, 5)
      near(interval.window.length, total(interval, { frame = "second_sleeper" }), 0.001)
      sum, count = sum + interval.total, count + 1
      if count == 2 then
        break
      end
    end
    sum = sum + session:stop():take().total
    near(session:read().total, sum, 1e-6)
  end)

  it("reads without changing anything, and counts an open wait once", function()
    local session = waits.open({ pid = waits.start("sleepers").pid, threshold = "10ms" }):start()
    bs.sleep(0.05)
    local early = session:read()
    local early_total = early.total
    local late = session:run(0.05)
    assert.equal(early_total, early.total)
    waits.add_up(early, 3)
    waits.add_up(late, 3)
    assert.equal(3, late.count)
    assert.equal(3, #list(late:waits()))
    assert.equal(late.total, session:read().total)
  end)

  it("leaves out the time for which it was stopped", function()
    local session = waits.open { pid = waits.start("sleepers").pid }
    local before = bs.now()
    local first = session:run(0.1)
    bs.sleep(0.5)
    local both = session:run(0.1)
    waits.add_up(both, 3)
    assert.is_true(both.window.length >= first.window.length + 100 * MS)
    assert.is_true(both.window.length <= (bs.now() - before - 0.5) * 1e9)
    near(both.window.length, total(both, { frame = "first_sleeper" }), 0.001)
  end)

  it("has the stack of a long wait that follows many short ones", function()
    local before = os.time()
    local profile = waits.record({ threshold = "400ms" }, "hot", 3000, 900)
    local long = list(profile:filter({ frame = "long_nap", state = "sleeping" }):waits())
    assert.equal(1, #long)
    assert.is_true(long[1].total >= least_sleep(900))
    assert.is_nil(long[1].unfinished)
    assert.is_true(long[1].time >= before and long[1].time <= os.time() + 1)
    assert.is_true(
      profile:filter({ frame = "long_nap", state = "sleeping" }):group("state")[1].longest >= least_sleep(900)
    )
  end)

  it("tells uninterruptible waits from sleep", function()
    local profile = waits.record({}, "vfork", 600)
    waits.at_least(least_sleep(600), profile, { state = "uninterruptible", frame = "wait_for_vfork" })
    waits.at_least(least_sleep(600), profile, { state = "sleeping", frame = "nap_in_child" })
  end)

  it("keeps as a total what `states` drops", function()
    local profile = waits.record({ states = "uninterruptible" }, "vfork", 600)
    waits.at_least(least_sleep(600), profile, { frame = "wait_for_vfork", state = "uninterruptible" })
    assert.equal(0, total(profile, { frame = "nap_in_child" }))
    waits.at_least(least_sleep(600), profile, { frame = "[filtered]", state = "sleeping" })
  end)

  it("keeps as a total what `min_wait` drops", function()
    local profile = waits.record({ min_wait = "700ms" }, "split", 1, 1000000, 100000, 1)
    waits.at_least(least_sleep(1000), profile, { frame = "long_nap" })
    assert.equal(0, total(profile, { frame = "short_nap" }))
    waits.at_least(least_sleep(100), profile, { frame = "[filtered]", state = "sleeping" })
  end)

  it("names the holder of a lock as the waker", function()
    local profile = waits.record({ wakers = true }, "lock", 100)
    local function longest(frame)
      local samples = list(profile:filter({ frame = frame, state = "sleeping" }):samples())
      table.sort(samples, function(a, b)
        return a.total > b.total
      end)
      return samples[1]
    end
    local waiter, holder = longest "take_lock", longest "hold_lock"
    assert.equal(holder.tid, waiter.waker.tid)
    assert.equal(holder.pid, waiter.waker.pid)
    assert.matches("hold_lock.*futex_wake", require("bpfscript.profile.model").stack_key(waiter.waker.stack))
  end)

  it("spreads running time over on-CPU samples, and counts it once", function()
    local subject = waits.ready(support.start(waits.argv "mixed"))
    local session = waits.open({ pid = subject.pid, event = "cpu-clock", frequency = 499 }):start()
    support.eventually(function()
      bs.sleep(0.1)
      return session:read():filter({ state = "running" }).count >= 50
    end, "samples")
    local profile = session:stop():read()
    waits.add_up(profile, 1)
    local running = profile:filter { state = "running" }
    assert.is_true(total(running, { frame = "^work$" }) > running.total / 2)
  end)

  it("has the time of every thread when many exit at once", function()
    local count = support.guest and 200 or 2000
    local profile = waits.record({}, "crowd", count, 300)
    assert.equal(count + 1, #profile:group "tid")
    waits.at_least(count * 290 * MS, profile, { state = "sleeping" })
    assert.is_nil(profile.lost.threads)
  end)

  it("divides short waits that find the ring full among the other samples", function()
    local hot = support.start(waits.argv("hot", 1000000000, 0))
    local session = waits.open({ pid = hot.pid, memory = 2 ^ 20 }):start()
    support.eventually(function()
      return total(session:read(), { frame = "short_nap" }) > 0
    end, "a nap")
    session:take()
    -- The ring holds a few dozen stacks at most.
    support.stopped_during "sleep 0.5"
    local naps = session:take():filter { state = "sleeping" }
    waits.at_least(0.5 * naps.total, naps, { frame = "short_nap" })
  end)

  it("keeps the totals when long waits find the ring full", function()
    local napper = waits.ready(support.start(waits.argv "mixed"))
    local session = waits.open({ pid = napper.pid, memory = 2 ^ 20, threshold = "1ms" }):start()
    local pause = 0.1
    support.eventually(function()
      pause = 2 * pause
      support.stopped_during("sleep " .. pause)
      return session:read().lost.ring
    end, "the ring to fill")
    local profile = session:stop():read()
    waits.add_up(profile, 1)
    assert.is_true(profile.lost.ring > 0)
    waits.at_least(1, profile, { frame = "[lost]" })
  end)

  it("keeps the time of ended threads that find no room", function()
    local crowd = waits.start("crowd", 400)
    local session = waits.open({ pid = crowd.pid, memory = 2 ^ 20 }):start()
    bs.sleep(0.3)
    local alive = session:read()
    support.stopped_during(
      ("sleep 0.3; kill -9 %d; until grep -q 'Threads:.1$' /proc/%d/status; do sleep 0.05; done"):format(
        crowd.pid,
        crowd.pid
      )
    )
    local profile = session:stop():read()
    assert.is_true(profile.lost.threads > 0)
    assert.is_true(profile.total >= alive.total + 401 * 300 * MS)
    assert.is_true(profile.total <= 401 * profile.window.length)
  end)

  it("forgets each interval unless it is cumulative #portable", function()
    local session = waits.open { pid = { waits.start("sleepers").pid, players().pid }, cumulative = false }
    for interval in session:every(0.2, 0.6) do
      waits.add_up(interval, 5)
      near(interval.window.length, total(interval, { frame = "first_sleeper" }), 0.001)
    end
    assert.equal(0, session:read().total)
  end)

  it("refuses wrong options", function()
    assert.matches("unknown option 'waker'", support.failure(bs.offcpu, { waker = true }))
    assert.matches("states: expected one of", support.failure(bs.offcpu, { states = { "asleep" } }))
    assert.matches("memory", support.failure(bs.offcpu, { memory = 5 }))
    assert.matches("threshold", support.failure(bs.offcpu, { threshold = -1 }))
    assert.matches("program", support.failure(bs.offcpu, { program = 1 }))
    assert.equal("not_found", support.failure(bs.offcpu, { pid = 2 ^ 31 - 1 }).kind)
  end)

  it("leaves no descriptor behind #portable", function()
    local pid = waits.start("sleepers").pid
    collectgarbage()
    local before = support.open_descriptors()
    local session = bs.offcpu { pid = pid, wakers = true }
    session:run(0.01)
    session:start():close()
    assert.equal(before, support.open_descriptors())
  end)
end)
