local bs = require "bpfscript"
local explained_profiles = require "tests.support.explained_profiles"
local support = require "tests.support"
local timed_threads = require "tests.support.timed_threads"

local LENGTH, hung, profile_of = timed_threads.LENGTH, timed_threads.hung, timed_threads.profile

local function story(finding)
  return bs.lists.map(finding.steps, function(step)
    return ("%s: %s%s"):format(step.comm, step.cause or step.activity, step.guessed and "?" or "")
  end)
end

local function stories(findings)
  return bs.lists.map(findings, story)
end

local LOCK, PIPE = "futex lock, held by b/3", "read pipe:[8], other end c/9"

local function chain()
  return {
    hung("main/1/1", "child c/9", 9),
    { "a/1/2", 6, LOCK, by = { 1, 3 } },
    { "b/1/3", 6, PIPE, by = { 9 } },
    { "c/9/9", 6, "timer" },
    hung("pool/1/4", "futex queue"),
    hung("pool/1/5", "futex queue"),
    hung("signals/1/6", "read pipe:[7], other end main/1", 1),
  }
end

describe("a diagnosis", function()
  it("follows a lock to its root, and sets idle threads and parents aside", function()
    local diagnosis = profile_of(chain()):why()
    assert.same({ { "a: " .. LOCK, "b: " .. PIPE, "c: timer" } }, stories(diagnosis.findings))
    assert.equal(
      [[
Largest causes
1.  6.00 s  a/2     futex lock, held by b/3
                      a_loop
    6.00 s  -> b/3  read pipe:[8], other end c/9
                      b_loop
    6.00 s  -> c/9  timer
                      c_loop

Other waits, which may be idleness
  20.0 s  pool/4 and 1 more  futex queue
  10.0 s  signals/6          read pipe:[7], other end main/1]],
      tostring(diagnosis)
    )
    assert.same({}, diagnosis.deadlocks)
  end)

  it("tells by the times of long waits what a holder did while it held the lock", function()
    local diagnosis = profile_of({
      { "a/1/2", 2, LOCK, by = { 1, 3 }, at = 1 },
      { "b/1/3", 5, "timer", at = 0 },
      { "b/1/3", 2, "poll", at = 6 },
    }):why()
    assert.same({ "a: " .. LOCK, "b: timer" }, story(diagnosis.findings[1]))
  end)

  it("guesses by the totals of short waits, and says so", function()
    local diagnosis = profile_of({
      { "a/1/2", 2, LOCK, by = { 1, 3 } },
      { "b/1/3", 7.8, "timer" },
      { "b/1/3", 2.2, "fsync /wal", state = "uninterruptible" },
    }):why()
    assert.same({ { "a: " .. LOCK, "b: fsync /wal?" } }, stories(diagnosis.findings))
  end)

  it("counts a lock once, whoever holds it, and leads to what its holders do", function()
    local diagnosis = profile_of({
      { "a/1/2", 6, LOCK, by = { 1, 3 } },
      { "a/1/2", 4, "running" },
      { "b/1/3", 4, "futex lock, held by a/2", by = { 1, 2 } },
      { "b/1/3", 6, "running" },
    }):why()
    local first = diagnosis.findings[1]
    assert.same({ 10e9, 2, { "a: " .. LOCK, "b: running" } }, { first.total, first.threads, story(first) })
  end)

  it("puts the busy child of a build before those who wait for it or read its output", function()
    local profile = profile_of({
      hung("make/1/1", "child cc1/9", 9),
      { "as/8/8", 10, "read pipe:[8], other end cc1/9", by = { 9 } },
      { "cc1/9/9", 10, "running" },
    }, { { pid = 9, parent = 1, comm = "cc1", command = "cc1 slow.c" } })
    assert.same({ "cc1: running" }, story(profile:why().findings[1]))
    assert.matches("\n +%$ cc1 slow.c\n", tostring(profile:why()))
    assert.is_nil(tostring(profile:why()):find "make")
  end)

  it("takes a client to wait for its server, but not a server for its client", function()
    local asking = "read tcp 10.0.0.1:40000 -> 10.0.0.2:5432"
    local diagnosis = profile_of({
      { "client/1/1", 5, asking },
      { "server/2/2", 9, "read tcp 10.0.0.1:80 -> 10.0.0.3:40000" },
    }):why()
    assert.same({ { "client: " .. asking } }, stories(diagnosis.findings))
  end)

  it("tells a lock from idleness by the stack, where their cause is the same", function()
    local cause = "epoll on 2 descriptors"
    local diagnosis = profile_of({
      { "db/1/1", 7, cause, stack = "main;ReadCommand;epoll_wait" },
      { "db/1/1", 3, cause, stack = "main;LockAcquire;epoll_wait" },
    }):why()
    local held, idle = diagnosis.findings[1], diagnosis.idle[1]
    assert.same({ 3e9, "LockAcquire" }, { held.total, held.steps[1].stack[2].name })
    assert.same({ 7e9, "ReadCommand" }, { idle.total, idle.steps[1].stack[2].name })
  end)

  it("counts a wait for Python's interpreter lock, though that is a condition variable", function()
    local stack = "main;take_gil;pthread_cond_timedwait"
    local diagnosis = profile_of({ { "python3/1/1", 5, "futex _PyRuntime+0x1a8", stack = stack } }):why()
    assert.same({ 5e9, 0 }, { diagnosis.findings[1].total, #diagnosis.idle })
  end)

  it("counts a wait for a lock of java.util.concurrent, but not for its conditions", function()
    local diagnosis = profile_of({
      { "a/1/1", 5, "futex 0x1", stack = "run;java.util.concurrent.locks.ReentrantLock.lock;park" },
      { "b/1/2", 9, "futex 0x2", stack = "run;java.util.concurrent.locks.LockSupport.park" },
    }):why()
    assert.same({ { "a: futex 0x1" } }, stories(diagnosis.findings))
  end)

  it(
    "counts a wait for a file system that lets its thread sleep, but not for a terminal or a FIFO",
    function()
      local diagnosis = profile_of({
        { "a/1/1", 5, "open /mnt/fuse/a" },
        { "b/1/2", 4, "read /mnt/fuse/b" },
        { "c/1/3", 9, "read /dev/pts/0" },
        { "d/1/4", 9, "read /run/feed, other end e/9", by = { 9 } },
      }):why()
      assert.same({ { "a: open /mnt/fuse/a" }, { "b: read /mnt/fuse/b" } }, stories(diagnosis.findings))
    end
  )

  it("counts a wait for the GIL whose holder is not known", function()
    local diagnosis = profile_of({ { "python3/1/1", 5, "GIL" } }):why()
    assert.same({ 5e9, 0 }, { diagnosis.findings[1].total, #diagnosis.idle })
  end)

  it("pools causes that matter only together", function()
    local list = {}
    for number = 1, 100 do
      list[number] = { "db/1/1", number == 7 and 0.1 or 0.05, "fsync /table" .. number }
    end
    assert.matches(
      "1. +5.05 s +db/1 +fsync /table7, and 99 similar causes\n",
      tostring(profile_of(list):why())
    )
  end)

  it("leads with a quota", function()
    local profile =
      profile_of { { "spin/1/1", 8, "CPU quota of /web", state = "preempted" }, { "spin/1/1", 2, "running" } }
    assert.same({ { "spin: CPU quota of /web" }, { "spin: running" } }, stories(profile:why().findings))
  end)

  it("follows a queue of wakers to its head", function()
    local function queued(thread, ahead)
      local cause = ("epoll on 2 descriptors, woken by db/%d"):format(ahead)
      return { thread, 5, cause, by = { ahead, ahead }, at = 1, stack = "LockAcquire" }
    end
    local profile = profile_of { queued("db/1/1", 2), queued("db/2/2", 3), { "db/3/3", 6, "timer", at = 0 } }
    assert.equal("db: timer", story(profile:why().findings[1])[3])
  end)

  it("says when nothing is held up", function()
    local diagnosis = profile_of({ { "a/1/1", 9.99, "timer" }, { "a/1/1", 0.01, "running" } }):why()
    assert.matches("^No thread was busy or held up for long.-a/1 +timer\n +a_loop$", tostring(diagnosis))
    assert.equal("no thread ran or waited", tostring(bs.profile({}):why()))
  end)

  it("names the holders that it lacks, and follows them in other profiles", function()
    local whole = profile_of(chain())
    local own = whole:filter { pid = 1 }
    assert.same({ 9 }, own:why().unrecorded)
    assert.matches("other end c/9 %(which was not recorded%)", tostring(own:why()))
    local diagnosis = own:why { holders = { whole:filter { pid = 9 } } }
    assert.same({ "a: " .. LOCK, "b: " .. PIPE, "c: timer" }, story(diagnosis.findings[1]))
    assert.same({}, diagnosis.unrecorded)
  end)

  it("does not call a holder unrecorded that was only outside the slow spans", function()
    local profile = profile_of { { "a/1/2", 6, LOCK, by = { 1, 3 } } }
    profile.extras.span_counts = explained_profiles.requests().extras.span_counts
    assert.matches(LOCK .. " (which was in no slow span)", tostring(profile:why()), 1, true)
  end)

  it("finds the one thread with work among a holder's many", function()
    local list = { { "b/1/3", 8, PIPE, by = { 9 } }, { "maker/9/999", 8, "running" } }
    for tid = 9, 500 do
      table.insert(list, 2, hung("pool/9/" .. tid, "futex 0x1"))
    end
    local findings = profile_of(list):filter({ pid = 1 }):why({ holders = { profile_of(list) } }).findings
    assert.same({ { "b: " .. PIPE, "maker: running?" } }, stories(findings))
  end)

  it("keeps other people's text as text", function()
    local diagnosis = profile_of({ { "a\27[2J/1/1", 5, "fsync /a\nb\27", state = "uninterruptible" } }):why()
    assert.is_nil(tostring(diagnosis):find "\27")
    assert.equal("fsync /a\nb\27", bs.json.decode(diagnosis:json()).steps[1].cause)
  end)
end)

describe("a deadlock", function()
  local LEFT, RIGHT = "file lock /a, held by right/2", "file lock /b, held by left/1"

  local function verdicts(list, processes)
    return bs.lists.map(profile_of(list, processes):why().deadlocks, function(deadlock)
      return ("%s of %d"):format(deadlock.certain and "certain" or "probable", deadlock.threads)
    end)
  end

  it("is named with its threads, and with those that wait behind it", function()
    local victim = "file lock /a, held by right/2"
    local diagnosis = profile_of({
      hung("left/1/1", LEFT, 2),
      hung("right/2/2", RIGHT, 1),
      hung("late/3/3", victim, 2),
    }):why()
    assert.same({ { "left: " .. LEFT, "right: " .. RIGHT } }, stories(diagnosis.deadlocks))
    assert.same({ { "late: " .. victim, "right: " .. RIGHT } }, stories(diagnosis.findings))
    assert.matches("^Deadlock of 2 threads\n.*%(in the deadlock%)", tostring(diagnosis))
  end)

  it("may be of Java threads that poll for monitors, but not of those that take turns", function()
    local function every_second(length, delay)
      local list = {}
      for second = 0, LENGTH - 1 do
        local at = second + 1 - length
        table.insert(list, { "a/1/2", length, "monitor Till, held by b/3", by = { 1, 3 }, at = at })
        table.insert(list, { "b/1/3", length, "monitor Till, held by a/2", by = { 1, 2 }, at = at - delay })
      end
      return list
    end
    assert.same({ "certain of 2" }, verdicts(every_second(0.9375, 0)))
    assert.same({}, verdicts(every_second(0.75, 0.125)))
  end)

  it("may be of one thread", function()
    assert.same({ "certain of 1" }, verdicts { hung("a/1/2", "futex m, held by a/2", 1, 2) })
    assert.same({ "certain of 1" }, verdicts { hung("a/1/1", "write pipe:[1], other end a/1", 1) })
  end)

  it("is only probable if another thread could end it", function()
    local list = { hung("left/1/1", LEFT, 2), hung("right/2/2", RIGHT, 1), { "busy/2/3", LENGTH, "running" } }
    assert.same({ "probable of 2" }, verdicts(list))
  end)

  it("is not a circle of waits that came one after the other, or that are over", function()
    local function wait(thread, cause, pid, at)
      return { thread, 4, cause, by = { pid }, at = at }
    end
    assert.same({}, verdicts { wait("left/1/1", LEFT, 2, 0), wait("right/2/2", RIGHT, 1, 6) })
    assert.same({}, verdicts { wait("left/1/1", LEFT, 2, 0), wait("right/2/2", RIGHT, 1, 0) })
    assert.same({ "certain of 2" }, verdicts { wait("left/1/1", LEFT, 2, 6), wait("right/2/2", RIGHT, 1, 6) })
  end)

  it("is not idle threads that read from each other, or from their own process", function()
    local readers =
      { hung("a/1/1", "read pipe:[1], other end b/2", 2), hung("b/2/2", "read pipe:[2], other end a/1", 1) }
    assert.same({ "certain of 2" }, verdicts(readers))
    table.insert(readers, hung("events/2/3", "poll"))
    assert.same({}, verdicts(readers))
    assert.same({}, verdicts { hung("a/1/1", "read pipe:[1], other end a/1", 1) })
  end)

  it("is not a parent with a child that still works", function()
    local list =
      { hung("make/1/1", "child make/2", 2), hung("make/2/2", "read pipe:[1], other end make/1", 1) }
    local processes = { { pid = 2, parent = 1 }, { pid = 3, parent = 1 } }
    assert.same({ "certain of 2" }, verdicts(list, processes))
    table.insert(list, { "cc1/3/3", 3, "running" })
    assert.same({}, verdicts(list, processes))
  end)

  it("may pass through a parent that waits for any child", function()
    local list = {
      hung("sh/1/1", "child"),
      hung("a/2/2", "write pipe:[1], other end sh/1", 1),
      hung("b/3/3", "write pipe:[1], other end sh/1", 1),
    }
    assert.same({ "certain of 2" }, verdicts(list, { { pid = 2, parent = 1 }, { pid = 3, parent = 1 } }))
  end)

  it("is looked for in few steps where each thread waits for a process of many", function()
    local list, count = {}, 300
    for tid = 1000, 999 + count do
      table.insert(list, hung("a/1000/" .. tid, "read pipe:[1], other end b/2000", 2000))
      table.insert(list, hung("b/2000/" .. tid + 1000, "read pipe:[2], other end a/1000", 1000))
    end
    local deadlocks = require "bpfscript.profile.why.deadlocks"
    local is_hung, calls = deadlocks.is_hung, 0
    finally(function()
      deadlocks.is_hung = is_hung
    end)
    deadlocks.is_hung = function(thread)
      calls = calls + 1
      return is_hung(thread)
    end
    assert.equal("certain of 2", verdicts(list)[1])
    assert.is_true(calls < 20 * count)
  end)

  it("is found behind a queue of any length", function()
    local list = {}
    for tid = 1, 5000 do
      local holder = tid < 5000 and tid + 1 or 4999
      list[tid] = hung("w/1/" .. tid, ("futex m%d, held by w/%d"):format(tid, holder), 1, holder)
    end
    assert.same({ "certain of 2" }, verdicts(list))
  end)
end)

describe("why.lua", function()
  local function run(...)
    return support.run(support.bpfscript { "why.lua", ... })
  end

  it("reads a recording", function()
    local path = support.folder() .. "/chain.pb.gz"
    profile_of(chain()):save(path)
    assert.matches(
      "^10.0 s of 7 threads: .-\n\nLargest causes\n1. +6.00 s +a/2 ",
      run("--input", path).stdout
    )
    local rows = support.json_lines(run("--input", path, "-j", "--top", "1").stdout)
    assert.same(
      { "finding", "c_loop", "idle", 2 },
      { rows[1].kind, rows[1].steps[3].stack, rows[2].kind, #rows }
    )
  end)

  it("says that an earlier recording has no causes", function()
    local result = run("--input", "tests/unit/fixtures/format-1.pb.gz")
    assert.matches("the recording has no causes", result.stderr)
    assert.matches("1. +4.75 s +logger/101 +blocked\n[^\n]*fsync", result.stdout)
  end)

  it("refuses what it cannot diagnose", function()
    assert.matches("name what to look at", run().stderr)
    assert.matches("cannot be combined", run("--input", "x", "-p", "1").stderr)
    local folded = support.write(support.folder() .. "/in.folded", "a;b 1\n")
    assert.matches("has no thread states", run("--input", folded).stderr)
  end)
end)
