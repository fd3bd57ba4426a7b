-- The stacks of bs.trace's events, and their sums.
local bs = require "bpfscript"
local support = require "tests.support"
local tracing = require "tests.support.tracing"

local it = support.needing_linux("6.1", it)
local CALLS, TRACED, names = tracing.CALLS, tracing.TRACED, tracing.names

local function stacks_of(options, argv)
  options.stack = true
  return bs.lists.map(tracing.events(options, argv), function(event)
    return names(event.stack)
  end)
end

local function from_main(stack)
  return stack:match "^_start;.-;(main;.*)" or stack
end

describe("an event's stack", function()
  it("is that of the call's beginning, under any return probes", function()
    local at = { "uprobe:outer", "uprobe:middle", "uprobe:inner" }
    local stacks = stacks_of({ at = at, fields = "retval" }, { TRACED, "nested", 1 })
    assert.same(
      { "main;outer;middle;inner", "main;outer;middle", "main;outer" },
      bs.lists.map(stacks, from_main)
    )
  end)

  it("is whole in a thread, and under a large frame", function()
    local stack = stacks_of({ at = "uprobe:inner" }, { TRACED, "relay", 1 })[1]
    assert.matches("^[^[]+;runner;inner$", stack)
    local deep = stacks_of({ at = "uprobe:inner" }, { TRACED, "deep", 1 })
    assert.same({ "main;deep;inner" }, bs.lists.map(deep, from_main))
  end)

  it("has symbols although the command came and went while nothing was read #portable", function()
    local options = { at = "syscall:getppid", where = 'comm == "calls"', stack = true }
    local event = tracing.unattended(options, { CALLS, "library", 1 }):events()()
    assert.matches("^main;run_library;[%w_]*getppid$", from_main(names(event.stack)))
  end)

  it("has the names of a program that was deleted before the event was read #portable", function()
    local copy = support.folder() .. "/copy"
    support.must { "cp", CALLS, copy }
    local command = support.start { copy, "wait", "library", "1" }
    support.eventually(function()
      return command:stdout() ~= ""
    end, "the workload")
    local session =
      support.closing(bs.trace { at = "syscall:getppid", pid = command.pid, stack = true }):start()
    command:finish(10)
    os.remove(copy)
    assert.matches("^main;run_library;", from_main(names(session:events()().stack)))
  end)

  it("has a tracepoint's kernel frames below the user's", function()
    local options = { at = "tracepoint:sched:sched_process_fork", stack = true }
    local stack = tracing.events(options, { CALLS, "family", 0 })[2].stack
    assert.matches("^main;run_family;.*[fF]ork;.*kernel_clone$", from_main(names(stack)))
    assert.same({ "user", "kernel" }, bs.lists.unique(tracing.column(stack, "kind")))
  end)

  for _, method in ipairs { "fentry", "kprobe" } do
    it("ends in the kernel function, once, by " .. method, function()
      if not support.guest then
        pending "the machine may have neither"
      end
      local options = { at = "kernel:do_sys_openat2", method = method, fields = "retval" }
      -- The kernel skips an fentry program while another thread is preempted in it.
      local stack = support.eventually(function()
        return stacks_of(options, { CALLS, "empty", 0 })[1]
      end, "an event")
      assert.matches("^_start;.*;__%w+_sys_openat;do_sys_openat2$", stack)
    end)
  end

  it("makes no events of its own when its symbols are read #portable", function()
    local child = support.closing(bs.spawn { CALLS, "library", "1" })
    local where = ('comm == "bpfscript-read" || pid == %d'):format(child.pid)
    local session =
      support.closing(bs.trace { at = "syscall:*read*", where = where, fields = {}, stack = true })
    session:start()
    child:wait()
    local pids = {}
    local function read_events()
      for event in session:events { wait = false } do
        pids[event.pid] = true
      end
    end
    read_events()
    read_events()
    assert.is_true(pids[child.pid])
    local ours = require("bpfscript.system.tasks").with_descendants { require("bpfscript.core.wait").pid() }
    assert.is_true(#ours > 1)
    for _, pid in ipairs(ours) do
      assert.is_nil(pids[pid])
    end
  end)

  it("is that of a span's second point #portable", function()
    local stacks = stacks_of({ at = "uprobe:outer..uprobe:inner" }, { TRACED, "nested", 1 })
    assert.same({ "main;outer;middle;inner" }, bs.lists.map(stacks, from_main))
  end)

  it("is whole for a call that is still asleep when the trace stops", function()
    local fifo = support.folder() .. "/fifo"
    support.must { "mkfifo", fifo }
    local options = { at = "syscall:openat", where = ("str(arg1) == %q"):format(fifo), fields = "retval" }
    options.stack = true
    local session = tracing.open(options, { CALLS, "reads", 1, fifo }):start()
    support.eventually(function()
      return support.read(("/proc/%d/stack"):format(options.child.pid)):find "fifo_open"
    end, "the open to block")
    local events = support.all(session:events(0))
    assert.same({ true }, tracing.column(events, "unfinished"))
    assert.same({ options.child.pid, "calls" }, { events[1].pid, events[1].comm })
    assert.matches("^main;run_reads;", from_main(names(events[1].stack)))
  end)
end)

-- Each process has its code at other addresses, and so has frames of its own.
describe("more stacks than there is memory for #portable", function()
  local COUNT, BATCH = 700, 50
  local SCRIPT = 'for i in $(seq "$1"); do "$0" library 1; [ $((i % $2)) != 0 ] || : <"$3"; done'

  -- The command opens `gate` after each batch of processes.
  local function open(options, gate)
    options.at, options.where = { "syscall:mmap", "syscall:openat", "syscall:getppid" }, 'comm == "calls"'
    options.memory = 2 ^ 20
    return tracing.open(options, { "sh", "-c", SCRIPT, CALLS, COUNT, BATCH, gate })
  end

  it("cost no event its stack", function()
    -- The command waits for us, since a stall on our side would overflow the buffer and the ring of mappings.
    local count, gate = 0, support.folder() .. "/gate"
    support.must { "mkfifo", gate }
    for event in open({ stack = true }, gate):events(600) do
      if event.point == "syscall:getppid" then
        assert.matches("^main;run_library;", from_main(names(event.stack)))
        count = count + 1
        if count % BATCH == 0 then
          support.write(gate, "")
        end
      end
    end
    assert.equal(COUNT, count)
  end)

  it("are summed under [lost]", function()
    local profile = open({ sum = true }, "/dev/null"):run()
    assert.equal(0, profile.total % COUNT)
    assert.is_true(profile:filter({ frame = "[lost]" }).total > 0)
    assert.matches("memory for stacks", table.concat(profile.warnings))
  end)
end)

describe("a sum of stacks #portable", function()
  local function summed(sum, count)
    return tracing.open({ at = "uprobe:inner", sum = sum }, { TRACED, "callers", count }):run()
  end

  local function by_caller(profile)
    return { profile:filter({ frame = "often" }).total, profile:filter({ frame = "seldom" }).total }
  end

  it("counts events, and can be saved, subtracted and drawn", function()
    local before, after = summed(true, 10), summed(true, 30)
    assert.same({ 30, 10 }, by_caller(before))
    assert.same({ "events", "uprobe:inner" }, { before.unit, before.event })
    local path = support.folder() .. "/after.pb.gz"
    after:save(path)
    assert.same({ 90, 30 }, by_caller(bs.load(path)))
    assert.equal("traced", bs.load(path):top(1, "comm")[1].key)
    assert.equal(60, after:diff(before, { totals = true }):top(1)[1].change)
    assert.matches("<svg.*seldom", after:render "svg")
  end)

  it("adds up an expression, and leaves out what is below zero", function()
    local profile = summed("arg0 - 100", 10)
    assert.same({ 0, 9000 }, by_caller(profile))
    assert.same({ "arg0 - 100", 40 }, { profile.unit, profile.count })
    assert.matches("for 30 events, `sum` was unknown or below zero", table.concat(profile.notes))
  end)

  it("adds up the time of calls", function()
    local began = bs.now()
    local argv = { "sh", "-c", 'exec "$0" spins 2 50000000 >/dev/null', CALLS }
    local profile = tracing.open({ at = ("uprobe:%s:spins"):format(CALLS), sum = "duration" }, argv):run()
    assert.same({ "nanoseconds", 2 }, { profile.unit, profile.count })
    assert.is_true(profile.total > 5e7 and profile.total < (bs.now() - began) * 1e9, profile.total)
  end)

  it("has each event in one interval, and all in the whole", function()
    local session = tracing.open({ at = "uprobe:inner", sum = true }, { TRACED, "callers", 500 })
    local total = 0
    for interval in session:every(0.005) do
      total = total + interval.total
    end
    assert.same({ 2000, 2000 }, { total, session:read().total })
    assert.matches("has none", support.failure(session.events, session))
  end)

  it("keeps its total exact when the buffer overflows", function()
    local options = { at = "syscall:getppid", where = 'comm == "calls"', sum = true, buffer = 2 ^ 16 }
    local profile = tracing.unattended(options, { CALLS, "library", 1000 }):read()
    assert.same({ 1000, false }, { profile.total, profile.complete })
    assert.is_true(profile.lost.events > 900)
    assert.equal(1000 - profile.lost.events, profile:filter({ frame = "run_library" }).total)
  end)
end)
