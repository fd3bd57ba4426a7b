-- bs.counters at probe points: which calls are counted, and what they cost.
local bs = require "bpfscript"
local calls = require "tests.support.calls"
local counting = require "tests.support.counting"
local programs = require "tests.support.programs"
local support = require "tests.support"

local plain_it, it = it, support.needing_linux("6.1", it)

describe("bs.counters at a function", function()
  it("counts the calls of a command's threads and children, and not those of another process", function()
    local other = calls.waiting("empty", 77)
    local child = support.closing(bs.spawn { calls.path, "family", 100 })
    local session = support.closing(bs.counters { at = "uprobe:empty", child = child, by = "thread" }):start()
    calls.finish(other)
    local result = session:run()
    assert.same({ 100, 100, 100 }, counting.column(result.rows, "runs"))
    -- Ids wrap around, so the first thread's row need not be the first.
    local first = programs.row(result, { tid = child.pid })
    assert.same({ child.pid, "calls" }, { first.pid, first.comm })
    assert.same({ 300, 0, true }, { result.runs, result.lost, result.complete })
  end)

  it("leaves child processes out if asked", function()
    assert.equal(200, calls.count({ at = calls.at "empty", inherit = false }, "family", 100).runs)
  end)

  it("follows a call that sleeps and changes CPU with its thread's counters", function()
    support.start { "sh", "-c", "while :; do /bin/true; done" }
    local options = { at = calls.at "wanders", events = "run-time,task-clock,faults", where = "arg1 > 1" }
    local result, wall = calls.count(options, "wanders", 40)
    local run_time, cpu_time, faults = unpack(result.rows)
    assert.same({ 1, 0 }, { result.runs, result.lost })
    assert.is_true(run_time.raw >= 40 * 2e6 and run_time.value <= wall, tostring(result))
    assert.is_true(cpu_time.raw > 0 and cpu_time.raw < run_time.raw - 40 * 0.2e6, tostring(result))
    counting.assert_faults(40, faults.value, 8)
  end)

  it("measures every level of a recursion #portable", function()
    local result = calls.count({ at = calls.at "recurses", value = "retval", hist = true }, "recurses", 500)
    assert.same({ 500, 0, 500 * 501 / 2 }, { result.runs, result.lost, result.counts.retval })
    local in_buckets = 0
    for _, bucket in ipairs(result.rows[1].histogram.buckets) do
      in_buckets = in_buckets + bucket.runs
    end
    assert.equal(500, in_buckets)
    assert.near(251, result.rows[2].histogram.p50, 251 * 0.016)
  end)

  it("pairs the calls of coroutines that take turns #portable", function()
    local result = calls.count({ at = calls.at "yields", by = "arg0, retval" }, "coroutines", 50)
    assert.same({ ["1, 10"] = 50, ["2, 20"] = 50 }, calls.by_key(result, "runs"))
    assert.is_true(result.complete)
  end)

  it("counts a call that a longjmp leaves, and says that it showed no end", function()
    local result = calls.count({ at = calls.at "may_escape", by = "arg0 % 2" }, "escapes", 100)
    assert.same({ ["0"] = 50, ["1"] = 50 }, calls.by_key(result, "runs"))
    assert.same({ ["0"] = 0, ["1"] = 50 }, calls.by_key(result, "lost"))
    assert.same({ ["1"] = "every run was lost" }, calls.by_key(result, "reason"))
    assert.matches("^50 runs of .* showed no end", result.warnings[1])
  end)

  it("measures from one point to another #portable", function()
    local options = { at = calls.at "wanders" .. "..syscall:write", by = "arg1, end.arg0" }
    local result, wall = calls.count(options, "wanders", 5)
    assert.same({ ["1, [unknown]"] = 1, ["5, 1"] = 0 }, calls.by_key(result, "lost"))
    assert.is_true(result.rows[2].raw >= 5 * 2e6 and wall >= 5 * 2e6)
  end)

  it("counts only while it runs, and gives each interval its own calls #portable", function()
    local session = support.closing(bs.counters { at = calls.at "empty", by = "pid" })
    local runs = {}
    for turn, step in ipairs { "start", "stop", "start" } do
      local command = calls.waiting("empty", turn * 10)
      session[step](session)
      calls.finish(command)
      runs[turn] = calls.by_key(session:take(), "runs", "run-time")[tostring(command.pid)] or 0
    end
    assert.same({ 10, 0, 30 }, runs)
  end)

  it("gives each cgroup its rows, with those of the cgroups below it", function()
    local outer = counting.cgroup(counting.unique_name())
    local inner = counting.cgroup(outer.name .. "/inner")
    local options = { at = "syscall:getppid", cgroup = { outer.name, inner.name }, by = "cgroup" }
    local commands =
      { calls.waiting("library", 3), calls.waiting("library", 40), calls.waiting("library", 500) }
    support.write(outer.path .. "/cgroup.procs", commands[1].pid)
    support.write(inner.path .. "/cgroup.procs", commands[2].pid)
    local session = support.closing(bs.counters(options)):start()
    for _, command in ipairs(commands) do
      calls.finish(command)
    end
    local found = bs.lists.map(session:stop():read().rows, function(row)
      return { row.cgroup, row.key, row.runs }
    end)
    assert.same({
      { outer.name, "/" .. outer.name, 3 },
      { outer.name, "/" .. inner.name, 40 },
      { inner.name, "/" .. inner.name, 40 },
    }, found)
  end)

  it("keeps to the CPUs that it is given #portable", function()
    local allowed = support.cpus()
    if not allowed[2] then
      pending "needs two CPUs"
    end
    -- It makes one call of its own to warm up, and then one after each move.
    local options = { at = "syscall:clock_nanosleep", cpus = allowed[1], by = "cpu" }
    local result = calls.count(options, "wanders", 3 * #allowed)
    assert.same({ 1, allowed[1], 3 }, { #result.rows, result.rows[1].cpu, result.runs })
  end)
end)

describe("a probe in a library", function()
  -- A copy, so that no other process has the probes, and none puts any in these.
  before_each(function()
    local folder = support.folder()
    support.must { "cp", support.read("/proc/self/maps"):match "(/%S*/libc%.so%.6)\n", folder }
    support.set_environment("LD_LIBRARY_PATH", folder)
  end)

  local function first_byte(pid, point)
    local site = require("bpfscript.events.points").resolve(point, { pids = { pid } })[1].begins[1]
    for line in support.read(("/proc/%d/maps"):format(pid)):gmatch "[^\n]+" do
      local start, offset = line:match "^(%x+)%-%x+ r%-xp (%x+) .*/libc%.so"
      if start then
        local memory = assert(io.open(("/proc/%d/mem"):format(pid), "rb"))
        memory:seek("set", tonumber(start, 16) - tonumber(offset, 16) + site.offset)
        return memory:read(1), memory:close()
      end
    end
  end

  it("is put in the running target, and in no other process", function()
    local target, other = calls.waiting("library", 25), calls.waiting("library", 1)
    local before = first_byte(other.pid, "uprobe:libc:getppid")
    local session = support.closing(bs.counters { at = "uprobe:libc:getppid", pid = target.pid }):start()
    assert.are_not.equal(before, (first_byte(target.pid, "uprobe:libc:getppid")))
    assert.equal(before, (first_byte(other.pid, "uprobe:libc:getppid")))
    calls.finish(target)
    local result = session:stop():read()
    assert.same({ 25, true }, { result.runs, result.complete })
  end)

  it("is put in all processes only for a command that starts others #portable", function()
    local other = calls.waiting("library", 1)
    local before = first_byte(other.pid, "uprobe:libc:getppid")
    local function start(...)
      local child = support.closing(bs.spawn { ... })
      return support.closing(bs.counters { at = "uprobe:libc:getppid", child = child }):start()
    end
    start("sleep", "100")
    assert.equal(before, (first_byte(other.pid, "uprobe:libc:getppid")))
    local result = start("xargs", "-a", "/dev/null", calls.path, "library", 30):run()
    assert.same({ 30, true }, { result.runs, result.complete })
    assert.matches("in every process that uses the file", result.notes[1])
  end)

  local function start_on(target)
    return support.closing(bs.counters { at = "uprobe:libc:getppid", pid = target.pid }):start()
  end

  local function await_runs(session, has_gap)
    return support.eventually(function()
      session:poll()
      local so_far = session:read()
      return so_far.runs > 20 and so_far.rows[1].gap == has_gap and so_far
    end, "the calls")
  end

  for mode, what in pairs {
    ["library-child"] = "a child that the target starts",
    ["library-exec"] = "a target in which a second thread runs exec",
    ["library-orphan"] = "a target whose first thread ends",
  } do
    it(("reaches %s, and says that it came late"):format(what), function()
      local target = calls.waiting(mode, 0)
      local session = start_on(target)
      calls.go(target)
      assert.matches("got its probes late", await_runs(session, true).warnings[1])
    end)
  end

  it("reaches a target whose first thread had ended before", function()
    local target = calls.waiting("library-orphan", 0)
    calls.go(target)
    support.eventually(function()
      return support.read(("/proc/%d/status"):format(target.pid)):find "State:%s*Z"
    end, "its first thread to end")
    assert.matches("in every process", await_runs(start_on(target), nil).notes[1])
  end)
end)

describe("a function of the kernel", function()
  local function count_reads(method)
    local path = support.folder() .. "/file"
    support.write(path, ("x"):rep(1000))
    local options = { at = "kernel:vfs_read", method = method, where = "arg2 == 300", value = "retval" }
    return calls.count(options, "reads", 300, path)
  end

  for _, method in ipairs { "fentry", "kprobe" } do
    it("is counted by " .. method, function()
      local ok, result = pcall(count_reads, method)
      if not ok and not support.guest and bs.errors.is(result, "unsupported") then
        pending(result.message)
      end
      assert(ok, result)
      assert.same({ 5, 1000, method }, { result.runs, result.counts.retval, result.method })
    end)
  end

  it("takes kprobes where fentry is refused, or says that there is neither", function()
    local words =
      { "stat.lua", "--at", "kernel:vfs_read", "-j", "--", "true", env = support.lacking "fentry" }
    local run = support.run(support.bpfscript(words))
    if support.exists "/sys/bus/event_source/devices/kprobe" then
      assert.equal("kprobe", support.json_lines(run.stdout)[1].method)
    else
      assert.matches("need fentry or kprobes, and this kernel gives neither", run.stderr)
    end
  end)
end)

describe("probe points", function()
  it("count a call that never returns, lose nothing, and say why it has no time #portable", function()
    local at = { "syscall:exit_group", "syscall:exit", "syscall:getppid" }
    local result = calls.count({ at = at, value = "retval" }, "library", 2)
    assert.same({ "runs", "runs", "run-time", "retval" }, counting.column(result.rows, "event"))
    assert.same({ 3, true }, { result.runs, result.complete })
    local note = "syscall:exit_group is only counted, and has no time or result: it never returns"
    assert.same({ note }, result.notes)
  end)

  it("leave a tracepoint's other listeners their events", function()
    local command = calls.waiting("family", 1)
    local plain =
      support.closing(bs.counters { events = "sched:sched_process_fork", pid = command.pid }):start()
    local ours =
      support.closing(bs.counters { at = "tracepoint:sched:sched_process_fork", pid = command.pid })
    ours:start()
    calls.finish(command)
    assert.same({ 2, 2 }, { ours:stop():read().counts.runs, plain:stop():read().rows[1].value })
  end)

  it("add no return value for a function that has none #portable", function()
    local at = { calls.at "empty", calls.at "takes" }
    local result = calls.count({ at = at, value = "retval + 1" }, "empty", 2)
    assert.same({ "run-time", "run-time", "retval + 1" }, counting.column(result.rows, "event"))
    assert.same({ 2, true }, { result.runs, result.complete })
  end)

  it("go on counting when a fork of the host uses or closes their session #portable", function()
    local command = calls.waiting("wanders", 40)
    local script = [[
      local bs, ffi = require "bpfscript", require "ffi"
      ffi.cdef "int fork(void), wait(int *), kill(int, int); void _exit(int);"
      local pid = tonumber(arg[2])
      local session = bs.counters { at = arg[1], pid = pid, events = "faults", where = "arg1 > 1" }:start()
      if ffi.C.fork() == 0 then
        pcall(session.stop, session)
        session:close()
        ffi.C._exit(0)
      end
      ffi.C.wait(nil)
      ffi.C.kill(pid, 10)
      print(session:run().counts.faults)]]
    local path = support.folder() .. "/forks.lua"
    support.write(path, script)
    local output = support.must(support.bpfscript { path, calls.at "wanders", command.pid })
    counting.assert_faults(40, tonumber(output), 8)
  end)

  it("measure their own cost after an upgrade has replaced the module's file", function()
    if support.sanitized then
      pending "luajit would need the sanitizer preloaded"
    end
    local folder = support.folder()
    support.must { "cp", support.build .. "/bpfscript.so", folder }
    local script = [[
      package.cpath = arg[1] .. "/?.so"
      local bs = require "bpfscript"
      assert(os.remove(arg[1] .. "/bpfscript.so"))
      local result = bs.counters({ at = "uprobe:empty", child = bs.spawn { arg[2], "empty", 5 } }):run()
      print(result.runs, result.warnings[1])]]
    local path = support.write(folder .. "/upgraded.lua", script)
    assert.equal("5\tnil\n", support.must { "luajit", path, folder, calls.path })
  end)

  it("try each pair of probes in a place of its own #portable", function()
    local core, places = require "bpfscript.core.point_probes", {}
    for first = 0, 2 do
      for second = 0, 3 do
        table.insert(places, core.trial_function(first, second).first)
      end
    end
    assert.equal(12, #bs.lists.unique(places))
  end)

  it("refuse what they cannot do, with the reason #portable", function()
    for message, options in pairs {
      ["is a moment"] = { at = "tracepoint:sched:sched_switch", events = "faults" },
      ["has no end (it never returns)"] = { at = "syscall:exit", events = "faults" },
      ["at most 4 keys"] = { at = "syscall:read", by = "arg0, arg1, arg2, pid, tid" },
      ["at most 8 events"] = { at = "syscall:read", events = ("faults"):rep(9, ",") },
      ["the same place"] = { at = "syscall:read..syscall:read" },
      ["the same system call"] = { at = { "syscall:read", "syscall:read..syscall:write" } },
      ["only for kernel: points"] = { at = "syscall:read", method = "kprobe" },
    } do
      assert.matches(message, support.failure(bs.counters, options).message, 1, true)
    end
  end)

  plain_it("say which kernel they need", function()
    if support.has_linux "6.1" then
      pending "needs an older kernel"
    end
    for _, at in ipairs { "syscall:read", "kernel:vfs_read" } do
      assert.matches("^a probe point needs Linux 6.1", support.failure(bs.counters, { at = at }).message)
    end
  end)
end)
