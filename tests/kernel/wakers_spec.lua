local bs = require "bpfscript"
local support = require "tests.support"
local waits = require "tests.support.waits"

local SIGUSR1 = 10
local TIMEOUT_MS = 400

-- Records a mode through `timeouts` timeouts and the wake-up. Gives the waiter's sleep.
local function record(options, timeouts, ...)
  local process = waits.ready(support.start { support.workload "wakers", ... })
  local function count()
    return select(2, process:stdout():gsub("timeout", ""))
  end
  options.pid, options.threshold = process.pid, 0.1
  local session = waits.open(options):start()
  local first = count()
  support.eventually(function()
    return count() >= first + timeouts and waits.asleep(process.pid)
  end, "the timeouts")
  local taken = session:take().total
  process.child:kill(SIGUSR1)
  process.child:wait()
  taken = taken + session:stop():take().total
  local profile = session:read()
  assert.near(profile.total, taken, 1000)
  return profile:filter { comm = "waiter", state = "sleeping" }
end

-- The wake-up can fall between two waits, and a stall after a timeout looks like work. So these measure again.
describe("the thread that ends a wait", function()
  it("is the holder, also of the waits that a timeout or a read of the result ended before", function()
    support.undisturbed(function()
      local slept = record({}, 4, "retry", TIMEOUT_MS)
      -- Only the end of the first wait is recorded, which may be too short beside a slow guest's work after it.
      local whole_waits = 0.99 * slept.total - TIMEOUT_MS * 1e6
      waits.at_least(whole_waits, slept, { cause = "^futex .*, woken by waker/%d+$" })
      local listed = bs.lists.filter(waits.list(slept:waits()), function(wait)
        return wait.holder
      end)
      assert.is_true(#listed >= 2)
      for _, wait in ipairs(listed) do
        assert.equal(("waker/%d"):format(wait.holder.tid), wait.cause:match "woken by (.*)")
        assert.equal(wait.pid, wait.holder.pid)
        assert.is_nil(wait.waker)
      end
    end)
  end)

  it("is the waker of those waits too, with its stack #portable", function()
    support.undisturbed(function()
      local slept = record({ wakers = true }, 2, "retry", TIMEOUT_MS)
      local top = slept:group("waker")[1]
      assert.equal("waker", top.key)
      assert.is_true(top.share > 0.99, tostring(slept:group "waker"))
    end)
  end)

  it("gets no credit for timeouts that were followed by work #portable", function()
    support.undisturbed(function()
      local slept = record({}, 3, "work", 100)
      waits.at_least(2 * 95e6, slept, { cause = "^futex [^,]*$" })
    end)
  end)

  it("gets none for a periodic sleep #portable", function()
    support.undisturbed(function()
      local slept = record({ wakers = true }, 3, "tick", 100)
      waits.at_least(0.99 * slept.total, slept, { cause = "^timer$" })
      assert.equal("[interrupt]", slept:group("waker")[1].key)
    end)
  end)

  -- Some kernels hide a few of the wake-ups that interrupts make, and those waits have no waker.
  it("is none for a timer, also if that interrupts a thread in the middle of another wake-up", function()
    local process = waits.ready(support.start { support.workload "wakers", "jostled", 1 })
    local session = waits.open({ tid = process.pid, wakers = true }):start()
    local woken = support.eventually(function()
      bs.sleep(0.1)
      local woken = session:read():filter({ cause = "^timer$" }):filter(function(sample)
        return sample.waker ~= nil
      end)
      return woken.count >= 200 and woken
    end, "the wake-ups")
    for sample in woken:samples() do
      local waker = sample.waker
      assert.same({ comm = "[interrupt]" }, { comm = waker.comm, pid = waker.pid, tid = waker.tid })
    end
  end)

  it("is the sender of a packet over the loopback device", function()
    support.undisturbed(function()
      local slept = record({}, 0, "loopback")
      waits.at_least(0.99 * slept.total, slept, { cause = "^epoll.*, woken by waker/%d+$" })
    end)
  end)
end)
