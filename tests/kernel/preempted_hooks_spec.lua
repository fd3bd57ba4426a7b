-- A BPF program can be preempted: on a uprobe, and from Linux 7.0 on a tracepoint.
local bs = require "bpfscript"
local sharing = require "tests.support.sharing"
local support = require "tests.support"

local THREADS = 200

-- Two processes on one CPU start and end threads. One is real-time, and preempts the other after each nap.
local function rivals()
  local napping, busy = ("naps=1 thread=1 "):rep(THREADS), ("thread=1 "):rep(THREADS)
  local script = ('chrt -f 1 "$0" %s & "$0" %s; wait'):format(napping, busy)
  return support.closing(bs.spawn { "taskset", "-c", "0", "sh", "-c", script, sharing.steps })
end

local NEEDS = "needs the newest guest, whose kernel preempts programs"

describe("threads that preempt each other as they start and end", function()
  it("are counted by shared counters as by plain ones", function()
    if support.guest ~= "newest" then
      return pending(NEEDS)
    end
    local result = sharing.count({ child = rivals() }):run()
    assert.same({ result.counts.faults, 0 }, { result.counts["faults:b"], result.lost })
  end)

  it("have each of their calls counted at a uprobe", function()
    if support.guest ~= "newest" then
      return pending(NEEDS)
    end
    local options = { child = rivals(), at = ("uprobe:%s:touch"):format(sharing.steps) }
    local result = support.closing(bs.counters(options)):run()
    assert.same({ 2 * THREADS, 0, {} }, { result.runs, result.lost, result.warnings })
  end)

  it("are all in an off-CPU recording", function()
    if support.guest ~= "newest" then
      return pending(NEEDS)
    end
    local profile = support.closing(bs.offcpu { child = rivals() }):run()
    assert.equal(2 * (THREADS + 1), #profile:filter({ comm = "steps" }):group "tid")
  end)
end)
