-- Profiles and counts while what they measure changes under them.
local bs = require "bpfscript"
local counting = require "tests.support.counting"
local stacks = require "tests.support.stacks"
local support = require "tests.support"
local waits = require "tests.support.waits"

local function spinner(...)
  local words = { ... }
  require("bpfscript.util.lists").extend(words, { support.workload "stack_shapes", "forever", "plain" })
  return support.start(words)
end

local function wait_for_samples(session, pid)
  support.eventually(function()
    return session:read():filter({ pid = pid, state = "running" }).total > 20e6
  end, "the spinner to be seen")
end

describe("when a CPU goes offline and comes back,", function()
  local NOTE = "CPU 1 came online after the session was opened"

  local function in_guest(name, spec)
    it(name, function()
      if not support.guest then
        return pending "CPUs are taken offline only in a guest"
      end
      local switch = "/sys/devices/system/cpu/cpu1/online"
      support.defer(function()
        support.write(switch, "1")
      end)
      spec(function()
        support.write(switch, "0")
        support.write(switch, "1")
      end)
    end)
  end

  local function notes(session)
    return table.concat(session:read().notes, "\n")
  end

  local function wait_for_names(session, pid)
    support.eventually(function()
      return session:read():filter({ pid = pid, frame = "first_caller" }).count >= 3
    end, "named samples")
  end

  in_guest("bs.oncpu samples it again, and says what it may have missed", function(bounce)
    local all = support.closing(bs.oncpu { frequency = 50 }):start()
    local first = support.closing(bs.oncpu { frequency = 50, cpus = 0 }):start()
    assert.not_matches(NOTE, notes(all))
    bounce()
    assert.matches(NOTE, notes(all))
    assert.matches(NOTE, table.concat(all:take().warnings))
    assert.not_matches(NOTE, table.concat(all:take().notes))
    assert.not_matches(NOTE, notes(first))
    wait_for_names(all, spinner("taskset", "-c", "1").pid)
  end)

  in_guest("bs.oncpu samples it though it was offline at the start", function(bounce)
    support.write("/sys/devices/system/cpu/cpu1/online", "0")
    local child = support.closing(bs.spawn { "taskset", "-c", "1", stacks.shapes, "forever", "plain" })
    local all = support.closing(bs.oncpu { frequency = 50 }):start()
    local own = support.closing(bs.oncpu { frequency = 50, pid = child.pid }):start()
    bounce()
    child:start()
    wait_for_names(all, child.pid)
    wait_for_names(own, child.pid)
  end)

  in_guest("bs.offcpu keeps all the time of a thread on it, and says what it may miss", function(bounce)
    local busy = spinner()
    local session = waits.open({ pid = busy.pid, event = "cpu-clock", frequency = 50 }):start()
    bounce()
    support.must { "taskset", "-pc", "1", busy.pid }
    session:take()
    wait_for_samples(session, busy.pid)
    bs.sleep(0.2)
    local after = session:stop():take()
    assert.is_true(after:filter({ state = "running" }).total > 0)
    waits.add_up(after, 1)
    assert.matches(NOTE, notes(session))
  end)
end)

describe("when a target ends and its pid is used again,", function()
  -- In a PID namespace of its own, where the next pid can be chosen.
  local SCRIPT = [[
    local first = bs.spawn({ "sleep", "1000" }):start()
    local sessions = {
      plain = bs.counters { pid = first.pid, events = "faults" },
      shared = bs.counters { pid = first.pid, events = "faults:b" },
      oncpu = bs.oncpu { pid = first.pid, event = "faults" },
      offcpu = arg[2] == "true" and bs.offcpu { pid = first.pid, event = "dummy" } or nil,
    }
    for _, session in pairs(sessions) do
      session:start()
    end
    first:kill(9)
    first:wait()
    local next_pid = assert(io.open("/proc/sys/kernel/ns_last_pid", "w"))
    assert(next_pid:write(first.pid - 1) and next_pid:close())
    local second = bs.spawn({ arg[1], "now", "5000" })
    assert(second.pid == first.pid and second:wait() == 0)
    for name, session in pairs(sessions) do
      local ended, result = session:poll(), session:stop():read()
      local stranger = name:find "cpu" and result:filter({ comm = "faulting" }).total > 0
        or not name:find "cpu" and (result.rows[1].value or 0) >= 5000
      print(bs.json.encode { name = name, ended = ended, stranger = stranger })
    end
  ]]

  it("every kind of session ends, and leaves the newcomer out", function()
    local has_offcpu = support.has_linux "5.18"
    local rows = support.json_lines(support.must {
      "unshare",
      "--pid",
      "--fork",
      "--mount-proc",
      support.binary,
      "-e",
      SCRIPT,
      counting.faults,
      tostring(has_offcpu),
    })
    assert.equal(has_offcpu and 4 or 3, #rows)
    for _, row in ipairs(rows) do
      assert.same({ name = row.name, ended = true, stranger = false }, row)
    end
  end)
end)

describe("when a cgroup is removed,", function()
  for _, kind in ipairs { "oncpu", "offcpu" } do
    it(("bs.%s keeps what ran in it"):format(kind), function()
      local cgroup = counting.cgroup(counting.unique_name())
      local session = support.closing(bs[kind] { cgroup = cgroup.name, frequency = 200 }):start()
      local busy = spinner("sh", "-c", 'echo $$ >"$0/cgroup.procs"; exec "$@"', cgroup.path)
      wait_for_samples(session, busy.pid)
      busy:finish(9)
      support.eventually(function()
        return require("lfs").rmdir(cgroup.path)
      end, "the cgroup to empty")
      assert.is_true(session:stop():read():filter({ cgroup = "/" .. cgroup.name }).total > 20e6)
    end)
  end
end)
