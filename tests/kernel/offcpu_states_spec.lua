local cpus = require "bpfscript.system.cpus"
local support = require "tests.support"
local waits = require "tests.support.waits"

local list, total = waits.list, waits.total

describe("the states of bs.offcpu", function()
  it("have the queued time of a thread that changed CPU just after falling asleep", function()
    if not cpus.online()[2] then
      return pending "there is one CPU"
    end
    local profile, printed = waits.record({}, "queue", 40, 10)
    local least, most = printed:match "(%d+) (%d+)"
    local turns = profile:filter { frame = "await_turn" }
    -- Now and then the thread is preempted before it can read the clock.
    waits.at_least(least * 0.9, turns, { state = "runnable" })
    assert.is_true(total(turns, { state = "queued" }) <= most * 1.1)
  end)

  it("list a long wait's sleep and its queueing apart", function()
    if not cpus.online()[2] then
      return pending "there is one CPU"
    end
    -- With no threshold every wait is listed, so the list of each state must add up to that state's total.
    local turns = waits.record({ threshold = 0 }, "queue", 20, 1):filter { frame = "await_turn" }
    for _, state in ipairs { "sleeping", "queued" } do
      local own, listed = turns:filter { state = state }, 0
      for wait in own:waits() do
        listed = listed + wait.total
      end
      assert.is_true(own.total > 0)
      waits.near(own.total, listed, 0.001)
    end
    local sleeps = turns:filter { state = "blocked" }
    assert.equal(sleeps.count, #list(sleeps:waits()))
  end)

  it("have no sleep for a thread that waits only for a lock in the kernel", function()
    local subject = waits.ready(support.start(waits.argv "spinlock"))
    local profile = waits.open({ pid = subject.pid }):run(0.3):filter { frame = "lock_descriptors" }
    waits.at_least(1, profile, { state = "preempted" })
    assert.equal(0, total(profile, { state = "sleeping" }))
    -- Other kernels spin.
    if support.read("/proc/version"):find "PREEMPT_RT" then
      waits.at_least(1, profile, { state = "uninterruptible" })
    end
  end)
end)
