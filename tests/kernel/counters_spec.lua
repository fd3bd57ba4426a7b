local bs = require "bpfscript"
local counting = require "tests.support.counting"
local support = require "tests.support"

describe("bs.counters", function()
  it("adds up over starts, and counts nothing between them", function()
    local workers = counting.workers(2, 500)
    local session = support.closing(bs.counters { pid = workers.pid, events = "faults" })
    workers.round()
    assert.is_nil(session:read().counts.faults)
    session:start()
    workers.round()
    local first = session:stop():read()
    workers.round()
    session:start()
    workers.round()
    assert.same({ 1000, 2000 }, { first.counts.faults, session:read().counts.faults })
    assert.equal("plain", first.method)
  end)

  it("keeps the counts of a process that has ended", function()
    local workers = counting.workers(2, 500)
    local session = support.closing(bs.counters { pid = workers.pid, events = "faults" }):start()
    workers.round()
    workers.child:close()
    counting.assert_faults(1000, session:run().counts.faults, 5)
  end)

  it("tells user from kernel code, and counts a group together", function()
    local child = support.closing(bs.spawn { counting.faults, "now", 2000 })
    local events = "{faults:u,faults:k,faults}"
    local result = support.closing(bs.counters { child = child, events = events }):run()
    counting.assert_faults(2000, result.counts["faults:u"])
    assert.equal(result.counts.faults, result.counts["faults:u"] + result.counts["faults:k"])
    assert.equal(result.rows[1].running, result.rows[3].running)
  end)

  it("gives no value for an event that is not supported, and counts the others", function()
    local child = support.closing(bs.spawn { counting.faults, "now", 1000 })
    local result =
      support.closing(bs.counters { child = child, events = "software/config=999/,faults" }):run()
    assert.equal("not supported", result.rows[1].status)
    assert.is_nil(result.rows[1].value)
    counting.assert_faults(1000, result.counts.faults)
  end)

  it("leaves no descriptor open, after a failure either", function()
    local workers = counting.workers(1, 1)
    local before = support.open_descriptors()
    bs.counters({ pid = workers.pid }):start():close()
    assert.equal("not_found", support.failure(bs.counters, { pid = workers.pid, events = "cs,cycels" }).kind)
    assert.equal("not_found", support.failure(bs.counters, { pid = { workers.pid, 2 ^ 31 - 1 } }).kind)
    assert.equal(before, support.open_descriptors())
  end)
end)

describe("counters, when a CPU goes offline and comes back,", function()
  local WARNING = "CPU 1 came online; up to a second of its time was not counted"

  local function set_online(state)
    support.write("/sys/devices/system/cpu/cpu1/online", state)
  end

  local function in_guest(name, spec)
    it(name, function()
      if not support.guest then
        return pending "CPUs are taken offline only in a guest"
      end
      support.defer(function()
        set_online "1"
      end)
      spec()
    end)
  end

  in_guest("go on counting a cgroup on it, and say what they missed", function()
    local cgroup = counting.cgroup(counting.unique_name())
    local session = support.closing(bs.counters { cgroup = cgroup.name, events = "{cs,faults}", by = "cpu" })
    session:start()
    local descriptors = support.open_descriptors()
    support.must { "taskset", "-c", "1", "sh", "-c", cgroup.run(1000) }
    set_online "0"
    set_online "1"
    assert.same({ WARNING }, session:take().warnings)
    assert.is_true(session:take().complete)
    assert.same({ WARNING }, session:read().warnings)
    support.must { "taskset", "-c", "1", "sh", "-c", cgroup.run(2000) }
    local found = session:read().rows
    assert.same({ 0, 1, 0, 1 }, counting.column(found, "cpu"))
    counting.assert_faults(3000, found[4].value)
    -- The two commands' own descriptors stay until the spec ends.
    assert.equal(descriptors + 2, support.open_descriptors())
  end)

  in_guest("take in one that was offline at the start, without being read", function()
    set_online "0"
    local script = [[
      counters() { ls -l /proc/$PPID/fd 2>/dev/null | grep -c perf_event; }
      before=$(counters)
      echo 1 >/sys/devices/system/cpu/cpu1/online
      until [ "$(counters)" -gt "$before" ] && grep -q ') S' /proc/$PPID/stat; do sleep 0.1; done
      taskset -c 1 $0 now 5000
    ]]
    local result = counting.stat("-a -A -x, -e faults taskset -c 0 sh -c", script, counting.faults)
    counting.assert_faults(5000, tonumber(result.stderr:match "\nCPU1,(%d+)"), 1000)
    assert.matches("\nnote: " .. WARNING .. "\n$", result.stderr)
  end)

  in_guest("miss nothing of a command", function()
    local script = "c=/sys/devices/system/cpu/cpu1/online; echo 0 >$c; echo 1 >$c; taskset -c 1 $0 now 5000"
    counting.assert_faults(5000, counting.rows("-A -e faults sh -c", script, counting.faults)[2].value)
  end)
end)
