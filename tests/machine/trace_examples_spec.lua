-- The examples on probe points, beside libbpf-tools or bpftrace on the same workload, and the tutorial's script.
local bs = require "bpfscript"
local counting = require "tests.support.counting"
local support = require "tests.support"

local it = support.needing_linux("6.1", it)
local CALLS = support.workload "calls"
local SIGINT, SIGUSR1 = 2, 10

local function example(name, ...)
  return support.bpfscript { ("%s/examples/%s.lua"):format(support.root, name), ... }
end

local function on_one_cpu(argv)
  return bs.lists.extend({ "taskset", "-c", bs.cpus()[1] }, argv)
end

local function started(argv)
  local command = support.start(argv)
  support.eventually(function()
    assert(not command.child:ended(), command:stderr())
    return command:stdout() .. command:stderr() ~= ""
  end, argv[1] .. " to be ready")
  return command
end

-- A peer that this kernel does not let run gives nil. The workload's own answer is checked in any case.
local function peer(ready, argv)
  local command = support.start { "stdbuf", "-oL", support.peer_tool(argv[1]), unpack(argv, 2) }
  -- Some print their heading before they open their buffer, so they are ready only once they wait.
  local function is_waiting()
    local stack = tostring(select(2, pcall(support.read, ("/proc/%d/stack"):format(command.pid))))
    return stack:find "poll" or stack:find "nanosleep"
  end
  support.eventually(function()
    return command.child:ended() or command:stdout():find(ready) and is_waiting()
  end, argv[1] .. " to be ready")
  return not command.child:ended() and command or nil
end

local function await_output(command, text)
  support.eventually(function()
    return command:stdout():find(text, 1, true)
  end, text)
  return command:finish(SIGINT).stdout
end

local function matches_of(text, pattern)
  local found = {}
  for first, second in text:gmatch(pattern) do
    found[#found + 1] = first .. " " .. second
  end
  return found
end

describe("the examples on probe points", function()
  it("are under 30 lines", function()
    for _, name in ipairs { "opensnoop", "execsnoop", "runqlat", "funclatency", "bytes_by_file" } do
      assert.is_true(select(2, support.read(("examples/%s.lua"):format(name)):gsub("\n", "")) < 30, name)
    end
  end)

  it("opensnoop has each open and its result, as libbpf-tools does", function()
    -- The peer's buffer keeps the order only within a CPU.
    local workload =
      started(on_one_cpu { CALLS, "wait", "reads", "1", "/dev/null", "/no/such/file", "/no/last" })
    local ours = started(example("opensnoop", workload.pid))
    local theirs = peer("PID", { "opensnoop", "-p", workload.pid })
    workload:finish(SIGUSR1)
    local opens = matches_of(ours:finish().stdout, "calls +(%-?%d+)  (%S+)\n")
    assert.same({ "-2 /no/such/file", "-2 /no/last" }, { unpack(opens, 2, 3) })
    assert.matches("^%d+ /dev/null$", opens[1])
    if theirs then
      local shown = await_output(theirs, opens[#opens]:match "%S+$"):gsub("%-1 +2 ", "-2 0 ")
      assert.same(opens, matches_of(shown, "calls +(%-?%d+) +0 (%S+)\n"))
    end
  end)

  it("opensnoop has the calls of open, which musl makes in place of openat", function()
    if jit.arch ~= "x64" then
      pending "only x86-64 has that system call"
    end
    local source = [[local ffi = require "ffi"
      ffi.cdef "long syscall(long, const char *, long); int usleep(int);"
      print() io.stdout:flush()
      while true do ffi.C.syscall(2, "/no/such/file", 0) ffi.C.usleep(10000) end]]
    local workload = started { "luajit", "-e", source }
    local shown = await_output(started(example("opensnoop", workload.pid)), "/no/such/file")
    assert.matches("luajit +%-2  /no/such/file\n", shown)
  end)

  -- The peer's programs return 0, which hides the tracepoints of execve from all perf events.
  it("execsnoop has each command and its arguments, as libbpf-tools does #alone", function()
    local mark = counting.unique_name()
    local ours, theirs = started(example "execsnoop"), peer("PCOMM", { "execsnoop", "-n", "true" })
    local many = "1 2 3 4 5 6 7 8 9"
    local pid = support.must { "sh", "-c", 'echo $$; exec /bin/true "$0" $1 last', mark, many }:match "%d+"
    local line = ("/bin/true %s %s last"):format(mark, many)
    assert.matches(
      ("%%f[%%d]%s +0  /bin/true +%s\n"):format(pid, line:gsub("%p", "%%%0")),
      await_output(ours, line)
    )
    if theirs then
      assert.matches(("true +%s [^\n]*/bin/true"):format(pid), await_output(theirs, line))
    end
  end)

  it("runqlat has the waits that the scheduler and libbpf-tools count", function()
    local rival = started(on_one_cpu({ "sh", "-c", "echo; while :; do :; done" }))
    local spinner = started(on_one_cpu({ CALLS, "wait", "spins", "1", "1000000000000" }))
    local function schedstat()
      return bs.lists.map(
        { support.read(("/proc/%d/schedstat"):format(spinner.pid)):match "(%d+) (%d+)\n" },
        tonumber
      )
    end
    local ours = started(example("runqlat", spinner.pid))
    local theirs = peer("Tracing", { "runqlat", "-p", spinner.pid })
    local before = schedstat()
    spinner.child:kill(SIGUSR1)
    support.eventually(function()
      return schedstat()[2] > before[2] + 60
    end, "enough waits")
    spinner.child:kill(19)
    support.eventually(function()
      return support.read(("/proc/%d/stat"):format(spinner.pid)):find "%) T "
    end, "the workload to stop")
    local queued, turns = schedstat()[1] - before[1], schedstat()[2] - before[2]
    rival:finish(9)

    local waits, most, result = 0, 0, ours:finish(SIGINT)
    for bound, count in result.stdout:gmatch "(%d+) +(%d+)\n" do
      waits, most = waits + count, most + bound * count * 1000
    end
    -- Other programs on the machine can cause more events than the example keeps up with. It then says so.
    if result.stderr:find "found the buffer full" then
      return assert.is_true(waits <= turns + 2, waits .. " of " .. turns)
    end
    -- Some kernels run no program as certain threads leave a CPU, so either tool may miss waits.
    assert.is_true(waits <= turns + 2 and waits >= turns / 4, waits .. " of " .. turns)
    assert.is_true(most >= queued / 8 and most <= queued * 4, most .. " for " .. queued)
    if theirs then
      local their_waits = 0
      for count in theirs:finish(SIGINT).stdout:gmatch "%d+ +: (%d+)" do
        their_waits = their_waits + count
      end
      assert.is_true(math.abs(waits - their_waits) <= turns / 2, waits .. " and " .. their_waits)
    end
    spinner:finish(9)
  end)

  it("funclatency has each call in its bucket, as libbpf-tools does", function()
    local workload = started { CALLS, "wait", "spins", "20", "3000000" }
    local ours = started(example("funclatency", "uprobe:spins", workload.pid))
    local theirs = peer("Tracing", { "funclatency", "-p", workload.pid, CALLS .. ":spins" })
    local mean = tonumber(workload:finish(SIGUSR1).stdout:match "%d+") / 20
    local shown = ours:finish().stdout
    assert.matches("spins: 20 calls\n", shown)
    -- No call is shorter than it was asked to be, and a median is at most twice the mean.
    local median = tonumber(shown:match "median ([%d.]+) ms") * 1e6
    assert.is_true(median > 2.7e6 and median < 2.2 * mean + 5e6, shown)
    if theirs then
      local calls = 0
      for high, count in theirs:finish(SIGINT).stdout:gmatch "%-> (%d+) +: (%d+)" do
        calls = calls + (tonumber(high) > 3e6 and count or 0)
      end
      assert.equal(20, calls)
    end
  end)

  it("bytes_by_file has the size of each file, as bpftrace does", function()
    local folder = support.folder()
    local large, small =
      support.write(folder .. "/large", ("x"):rep(99999)), support.write(folder .. "/small", "xyz")
    local name = ("r%s"):format(counting.unique_name():gsub("%W", ""):sub(-12))
    local reader = folder .. "/" .. name
    support.must { "cp", CALLS, reader }
    local script = [=[
      BEGIN { printf("ready\n"); }
      tracepoint:syscalls:sys_enter_openat /comm == "NAME"/ { @path[tid] = str(args->filename); }
      tracepoint:syscalls:sys_exit_read /comm == "NAME" && args->ret > 0/ { @bytes[@path[tid]] = sum(args->ret); }
      tracepoint:syscalls:sys_enter_pipe* /comm == "NAME"/ { exit(); }]=]
    local theirs = peer("ready", { "bpftrace", "-e", (script:gsub("NAME", name)) })
    local shown = support.must(example("bytes_by_file", reader, "reads", "1000", large, small))
    assert.matches("^BYTES  FILE\n99999  " .. large .. "\n", shown)
    assert.matches("\n +3  " .. small .. "\n", shown)
    assert.matches("\n +5  pipe:", shown)
    -- Into a file, cat has the kernel do the copying.
    shown = support.must(example("bytes_by_file", "sh", "-c", 'exec cat "$0" >"$0.copy"', large))
    assert.matches("^BYTES  FILE\n99999  " .. large .. "\n", shown)
    if theirs then
      assert.matches(("@bytes[%s]: 99999\n"):format(large), theirs:finish().stdout, 1, true)
    end
  end)
end)

describe("the tutorial", function()
  it("has a one-liner, a script and a test of that script that all work", function()
    local chapter, folder =
      support.read("docs/tutorial.md"):match "## From a one%-liner(.-)\n## ", support.folder()
    for name, code in chapter:gmatch "Save this as `([%w_.]+)`.-```lua\n(.-)```" do
      support.write(folder .. "/" .. name, code)
    end
    local env, shown = { PATH = support.build .. ":" .. os.getenv "PATH" }, {}
    for command in chapter:gmatch "\n%$ ([^\n]*)" do
      shown[#shown + 1] = support.must { "sh", "-c", command, cwd = folder, env = env }
    end
    assert.matches('true +%d+ +%d+  path="/opt/old/libc.so.6"', shown[1])
    assert.matches("%d  date in /srv/lib\n", shown[2])
    assert.matches("1 success / 0 failures", shown[3])
  end)
end)
