-- The events of bs.trace: their fields, their order, when they are sent, and what is lost.
local bs = require "bpfscript"
local support = require "tests.support"
local tracing = require "tests.support.tracing"

local it = support.needing_linux("6.1", it)
local CALLS, TRACED, column = tracing.CALLS, tracing.TRACED, tracing.column
local OWN_PID = require("bpfscript.core.wait").pid()

local function names_of(fields)
  return column(fields, "name")
end

describe("a trace", function()
  it("gives each call with its thread, its time and exact fields", function()
    local options =
      { at = "uprobe:takes", fields = { "arg0, wide = uint64(arg2)", name = "str(arg1)", "retval" } }
    local began = bs.now()
    local events, result = tracing.events(options, { CALLS, "takes", 3 })
    assert.same({ 0, 1, 2 }, column(events, "arg0"))
    assert.same({ "even", "odd", "even" }, column(events, "name"))
    assert.same({ -1, 1, 2 }, column(events, "retval"))
    local event, pid = events[2], options.child.pid
    assert.is_true(rawequal(bs.integer "0xfffffffffffffffe", event.wide))
    assert.same({ "calls", pid, pid }, { event.comm, event.pid, event.tid })
    assert.equal(("uprobe:%s:takes"):format(CALLS), event.point)
    assert.is_true(bs.lists.set(bs.cpus())[event.cpu])
    assert.is_true(began < event.time and event.time < bs.now())
    assert.is_nil(event.unfinished)
    assert.same({ 3, 0, 0 }, { result.received, result.lost, result.unread })
  end)

  it("keeps texts whole, and has nil for one that cannot be read #portable", function()
    local long, odd = ("x"):rep(255), 'a\n"\255'
    local fields = { text = "str(arg1)", start = "str(arg1, 2)", again = "str(arg1)", mark = '"mark"' }
    local events = tracing.events({ at = "uprobe:takes", fields = fields }, { CALLS, "text", 1, long, odd })
    assert.same({ long, odd, "", false }, column(events, "text"))
    assert.same(column(events, "text"), column(events, "again"))
    assert.same({ "xx", "a\n", "", false }, column(events, "start"))
    assert.equal("mark", events[4].mark)
  end)

  it("has the command line of a new program", function()
    local script = '/bin/true one "" "two words"; /bin/true ' .. ("x"):rep(300)
    local options =
      { at = "tracepoint:sched:sched_process_exec", fields = "cmdline", where = 'comm == "true"' }
    local lines = column(tracing.events(options, { "sh", "-c", script }), "cmdline")
    assert.same({ "/bin/true one  two words", "/bin/true " .. ("x"):rep(242) .. "..." }, lines)
  end)

  it("gives each point its own arguments by default #portable", function()
    local at = { "syscall:openat", "syscall:read", "tracepoint:sched:sched_process_exit" }
    local path = support.write(support.folder() .. "/data", "12345")
    local session = tracing.open({ at = at }, { CALLS, "reads", 4, path })
    local events = support.all(session:events())
    assert.same({ "dfd", "filename", "flags", "mode" }, names_of(session.fields[at[1]]))
    assert.same({ "signed", "text", "signed", "unsigned" }, column(session.fields[at[1]], "type"))
    local position = 1
    while events[position].filename ~= path do
      position = position + 1
    end
    local open, read, exit = events[position], events[position + 1], events[#events]
    assert.same({ -100, at[2], 4 }, { open.dfd, read.point, read.count })
    assert.is_nil(read.filename)
    assert.same({ "calls", exit.tid }, { exit["args.comm"], exit["args.pid"] })
  end)

  it("leaves out the arguments that have no room, and says which #portable", function()
    local where = "arg0 + arg1 + arg2 + arg3 + arg4 + arg5 + arg6 + arg7 + arg8 + arg9 > 0"
    local session = tracing.open({ at = "uprobe:takes", where = where }, { CALLS, "takes", 0 })
    assert.same({ "number", "name" }, names_of(select(2, next(session.fields))))
    assert.matches("no room for the fields wide", table.concat(session:read().notes))
  end)

  it("gives the events of several threads in the order in which they happened #portable", function()
    local events = tracing.events({ at = "uprobe:inner", fields = "arg0" }, { TRACED, "relay", 600 })
    assert.equal(600, #events)
    for position, event in ipairs(events) do
      assert.equal(position - 1, event.arg0)
      assert.is_true(event.time >= (events[position - 1] or event).time)
    end
    assert.equal(3, #bs.lists.unique(column(events, "tid")))
  end)

  it("sends a call at its beginning, unless an expression needs its end #portable", function()
    local function depths(fields)
      local events = tracing.events({ at = "uprobe:recurses", fields = fields }, { CALLS, "recurses", 3 })
      return column(events, "arg0")
    end
    assert.same({ 3, 2, 1 }, depths "arg0")
    assert.same({ 1, 2, 3 }, depths "arg0, duration")
  end)

  it("reads a system call's text at its end if its page was not there before", function()
    local path = support.write(support.folder() .. "/path", "/no/such/file\0")
    local options = { at = "syscall:faccessat", where = 'str(arg1) == "/no/such/file"', fields = "str(arg1)" }
    local events = tracing.events(options, { CALLS, "cold-path", 1, path })
    assert.same({ "/no/such/file" }, column(events, "str(arg1)"))
    assert.is_nil(events[1].unfinished)
  end)

  it("has the path of an execve whose page was not there, though all memory is replaced #portable", function()
    local script = support.write(support.folder() .. "/script", "#!/bin/sh\n")
    support.must { "chmod", "+x", script }
    local argv = { CALLS, "cold-path", 0, support.write(script .. ".path", script .. "\0"), "exec" }
    local options = { at = "syscall:execve", where = ("str(arg0) == %q"):format(script) }
    options.fields = "path = str(filename), start = str(arg0, 1), word = *arg0, rest = str(arg0 + 1)"
    local event = tracing.events(options, argv)[1]
    assert.same({ script, "/" }, { event.path, event.start, event.word, event.rest })
  end)

  it("does not wait for the end of a system call whose text it has read #portable", function()
    local fifo = support.folder() .. "/fifo"
    support.must { "mkfifo", fifo }
    local options = { at = "syscall:openat", where = ("str(arg1) == %q"):format(fifo) }
    local event = tracing.open(options, { CALLS, "reads", 1, fifo }):events(120)()
    assert.equal(fifo, event.filename)
    assert.is_nil(event.unfinished)
  end)

  it("sends the calls that never end, and marks them", function()
    local options = { at = "uprobe:may_escape", fields = "arg0, duration" }
    local events = tracing.events(options, { CALLS, "escapes", 4 })
    assert.same({ 0, 1, 2, 3 }, column(events, "arg0"))
    assert.same({ false, true, false, true }, column(events, "unfinished"))
    assert.is_number(events[3].duration)
    assert.is_nil(events[4].duration)
  end)

  it("says how many calls its stop left undecided #portable", function()
    local fifo = support.folder() .. "/fifo"
    support.must { "mkfifo", fifo }
    local options = { at = "syscall:openat", where = "retval == 1000" }
    local session = tracing.open(options, { CALLS, "reads", 1, fifo }):start()
    support.eventually(function()
      return support.read(("/proc/%d/stack"):format(options.child.pid)):find "fifo_open"
    end, "the open to block")
    assert.matches("1 call had not ended", table.concat(session:stop():read().notes))
    assert.same({}, support.all(session:events { wait = false }))
  end)

  it("counts exactly what a stalled reader loses", function()
    local options = { at = "syscall:getppid", where = 'comm == "calls"', fields = {}, buffer = 2 ^ 16 }
    local session = tracing.unattended(options, { CALLS, "library", 5000 })
    local fit = math.floor((2 ^ 16 - 1) / 56)
    local before = session:read()
    assert.same({ 0, 5000 - fit, fit }, { before.received, before.lost, before.unread })
    assert.equal(fit, #support.all(session:events()))
    local result = session:read()
    assert.same(
      { fit, 5000 - fit, 0, false },
      { result.received, result.lost, result.unread, result.complete }
    )
    assert.matches("3,830 events found the buffer full", result.warnings[1])
  end)

  it("counts exactly while processes preempt each other and overflow the buffer", function()
    local options = { at = "syscall:getppid", where = 'comm == "calls"', buffer = 2 ^ 16 }
    local script = 'for i in 1 2 3; do "$0" library 50000 & done; wait'
    local session, count = tracing.open(options, { "sh", "-c", script, CALLS }), 0
    for _ in session:events() do
      count = count + 1
    end
    assert.same({ count, 150000 - count }, { session:read().received, session:read().lost })
  end)

  it("leaves out its own process #portable", function()
    local path = support.folder() .. "/file"
    local session =
      support.closing(bs.trace { at = "syscall:openat", where = ("str(arg1) == %q"):format(path) })
    session:start()
    support.write(path, "")
    support.must { "cat", path }
    assert.same({ "cat" }, column(support.all(session:events(0)), "comm"))
  end)

  it("has the wake-ups and context switches that its own process makes #portable", function()
    local sleeper = support.start { "sleep", "600" }
    support.eventually(function()
      return support.read(("/proc/%d/stack"):format(sleeper.pid)):find "nanosleep"
    end, "the workload to sleep")
    local where = ("args.pid == %d && pid == %d"):format(sleeper.pid, OWN_PID)
    local wakings = support.closing(bs.trace { at = "tracepoint:sched:sched_waking", where = where }):start()
    sleeper:finish(9)
    assert.equal("sleep", support.all(wakings:events(0))[1]["args.comm"])
    local options = { at = "tracepoint:sched:sched_switch", where = "prev_state == 1 && tid == " .. OWN_PID }
    assert.equal(OWN_PID, support.closing(bs.trace(options)):events(120)().tid)
  end)

  it("has the interrupts of its own process, inside system calls and outside", function()
    local options =
      { at = "tracepoint:timer:hrtimer_expire_entry", where = "tid == " .. OWN_PID, stack = true }
    local session = support.closing(bs.trace(options)):start()
    local zeros = support.closing(assert(io.open("/dev/zero", "rb")))
    local seen = {}
    support.eventually(function()
      local deadline = os.clock() + 0.02
      repeat
        zeros:read(2 ^ 20):reverse()
      until os.clock() > deadline
      for event in session:events { wait = false } do
        local stack = tracing.names(event.stack)
        seen.inside, seen.outside =
          seen.inside or stack:find "sys_read", seen.outside or not stack:find "sys_"
      end
      return seen.inside and seen.outside
    end, "both kinds of interrupt")
  end)

  it("leaves out what the kernel does inside its own system calls", function()
    local at = { "tracepoint:task:task_rename", "tracepoint:syscalls:sys_enter_write" }
    table.insert(at, support.guest and "kernel:vfs_write" or nil)
    local session = support.closing(bs.trace { at = at, where = "pid == " .. OWN_PID, fields = {} }):start()
    support.write("/proc/self/comm", support.read("/proc/self/comm"):match "[^\n]*")
    assert.same({}, support.all(session:events(0)))
  end)

  it("refuses bad options with their cause #portable", function()
    local function refusal(options)
      options.at = options.at or "syscall:getppid"
      return tostring(support.failure(bs.trace, options))
    end
    assert.matches("at is missing", support.failure(bs.trace, {}))
    assert.matches("already has a field 'time'", refusal { fields = { time = "arg0" } })
    assert.matches("already has a field 'a'", refusal { fields = "a = arg0, a = arg1" })
    assert.matches("fields.path", refusal { fields = { path = "str(" } }, 1, true)
    assert.matches("without holes", refusal { fields = { [2] = "arg0" } })
    assert.matches("at most 16", refusal { fields = "1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17" })
    assert.matches("no fields", refusal { sum = true, fields = "arg0" })
    assert.matches("a number is needed", refusal { sum = "comm" })
    assert.matches("buffer: expected", refusal { buffer = 2 ^ 31 })
    assert.not_matches("own_", refusal { at = "syscall:openat", where = "nonsense" })
  end)
end)
