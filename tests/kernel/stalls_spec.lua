-- Processes and file systems that do not answer. A stall ends only when a spec ends it, so whatever finishes
-- before that did not wait for it.
local bs = require "bpfscript"
local stacks = require "tests.support.stacks"
local support = require "tests.support"
local tasks = require "bpfscript.system.tasks"

local SIGINT = 2
-- In earlier kernels, a new reader of the mmap_lock may pass the writer that waits for it.
local READERS_QUEUE = "5.11"
local WARNING = "did not answer"
local NAMED = stacks.MAIN .. ";first_caller;act"

local function start_ready(argv)
  local command = support.start(argv)
  support.eventually(function()
    assert(not command.child:ended(), command:stderr())
    return command:stdout() == "ready\n"
  end, argv[1] .. " to be ready")
  return command
end

local Mount = {}
Mount.__index = Mount

-- A view of `source`, which has the file "data".
local function mount()
  local folder = support.folder()
  local self = { source = folder .. "/source", path = folder .. "/mount", gate = folder .. "/gate" }
  support.must { "sh", "-ec", 'modprobe fuse; mkdir "$0" "$1"; echo x > "$0/data"', self.source, self.path }
  start_ready { support.workload "stalling_fs", self.source, self.path, self.gate }
  support.defer(function()
    support.must { "umount", "-lc", self.path }
  end)
  assert(bs.files.status(self.path)) -- so that no stall comes before the kernel's greeting is answered
  return setmetatable(self, Mount)
end

function Mount:stall()
  support.write(self.gate, "")
  support.defer(function()
    self:resume()
  end)
end

function Mount:resume()
  os.remove(self.gate)
end

function Mount:start_stuck(how)
  local path = how == "root" and self.path or self.path .. "/data"
  return start_ready { support.workload "stuck", how, path, self.gate }
end

local function await_kernel_frames(pid, pattern)
  support.eventually(function()
    for _, thread in ipairs(tasks.threads(pid)) do
      if support.read(("/proc/%d/stack"):format(thread.tid)):find(pattern) then
        return true
      end
    end
  end, pattern)
end

local function await_stuck_lock(command)
  await_kernel_frames(command.pid, "filemap_fault.*mem_r")
  await_kernel_frames(command.pid, "mu?n?map")
end

local function start_spinning(argv, mapping)
  local command = support.start(argv)
  support.eventually(function()
    assert(not command.child:ended(), command:stderr())
    return support.read(("/proc/%d/maps"):format(command.pid)):find(mapping)
  end, mapping)
  -- Only now, since it could starve on its way here.
  support.must { "renice", "-n", "19", "-p", command.pid }
  return command
end

local function sample(commands)
  local pids = bs.lists.map(commands, function(command)
    return command.pid
  end)
  return support.closing(bs.oncpu { pid = pids, frequency = 97 }):start()
end

local function await_frame(session, command, pattern)
  support.eventually(function()
    bs.sleep(0.1) -- reading is slow in a guest, and would leave the workloads little time
    return stacks.frame(session:read():filter { pid = command.pid }, pattern)
  end, pattern)
end

local function assert_warns(profile)
  assert.is_true(profile.lost.unanswered > 0)
  assert.matches(WARNING, table.concat(profile.warnings))
end

-- Through a pipe, which stays open for as long as any process has it.
local function record(...)
  local path = support.folder() .. "/recording"
  local script = '{ "$@"; echo "status $?"; } 2>&1 | cat'
  local output = support.must {
    "sh",
    "-c",
    script,
    "sh",
    support.binary,
    "record.lua",
    "-o",
    path,
    "--duration",
    "0.2",
    ...,
  }
  assert.matches("status 0\n$", output)
  return bs.load(path)
end

local function it_in_guest(name, body)
  it(name, support.guest and body or function()
    getfenv(body).pending "a stuck process would hold up others who read /proc"
  end)
end

describe("a process whose mmap_lock is stuck", function()
  local function stuck_processes(count)
    local fs, commands = mount(), {}
    for i = 1, count do
      commands[i] = fs:start_stuck "lock"
    end
    fs:stall()
    for _, command in ipairs(commands) do
      await_stuck_lock(command)
    end
    return fs, commands
  end

  it_in_guest("costs only its own names, and only while it is stuck", function()
    support.needs_linux(READERS_QUEUE)
    local healthy = start_spinning({ stacks.shapes, "forever", "plain" }, "stack_shapes")
    local fs, stuck = stuck_processes(2)
    local session = sample { healthy, unpack(stuck) }
    for _, command in ipairs(stuck) do
      await_frame(session, command, "^%[truncated%]$")
    end
    await_frame(session, healthy, "^first_caller$")
    assert_warns(session:read())
    fs:resume()
    for _, command in ipairs(stuck) do
      await_frame(session, command, "^keep_running$")
    end
  end)

  it_in_guest("has its events in a trace with stacks", function()
    support.needs_linux "6.1"
    local _, stuck = stuck_processes(1)
    local session = support.closing(bs.trace { at = "syscall:*sleep", pid = stuck[1].pid, stack = true })
    local event = session:events(120)()
    assert.same({ stuck[1].pid, "[truncated]" }, { event.pid, event.stack[1].name })
    assert.matches(WARNING, table.concat(session:stop():read().warnings))
  end)

  it_in_guest("is in an off-CPU recording with its kernel stacks", function()
    support.needs_linux "5.18"
    local healthy = stacks.start_asleep { stacks.shapes, "hang", "plain" }
    local _, stuck = stuck_processes(1)
    local profile = record("--off-cpu", "-a", "-F", "29")
    local own = profile:filter { pid = stuck[1].pid }
    assert.is_table(stacks.frame(own:filter { comm = "faulting" }, "^mem_r"))
    assert.is_table(stacks.frame(own:filter { comm = "locking" }, "mu?n?map"))
    assert.matches(NAMED, stacks.all(profile:filter { pid = healthy.pid }), 1, true)
  end)
end)

describe("a probe point", function()
  it_in_guest("is refused in a stuck process and on a file system that does not answer", function()
    support.needs_linux "6.1"
    local fs = mount()
    local stuck = fs:start_stuck "lock"
    fs:stall()
    await_stuck_lock(stuck)
    local function start(...)
      return support.start(support.bpfscript { "stat.lua", "--at", ... })
    end
    local in_process, on_disk = start("uprobe:main", "-p", stuck.pid), start(("u:%s/dat*:f"):format(fs.path))
    assert.matches(("process %d is stuck"):format(stuck.pid), in_process:finish().stderr)
    assert.matches("the file system of .*/dat%* does not answer", on_disk:finish().stderr)
  end)
end)

describe("a user stack that an off-CPU scan cannot copy", function()
  local function await_stack(session, filter)
    support.eventually(function()
      bs.sleep(0.1)
      return session:take():filter(filter).total > 0
    end, filter.frame)
  end

  it_in_guest("is [unreadable] while the mmap_lock is stuck", function()
    support.needs_linux "5.18"
    local fs = mount()
    local stuck = fs:start_stuck "lock"
    fs:stall()
    await_stuck_lock(stuck)
    local profile = support.closing(bs.offcpu { pid = stuck.pid, event = "dummy" }):run(0.1)
    local own = profile:filter { comm = "locking" }
    assert.is_table(stacks.frame(own, "mu?n?map"))
    assert.equal(own.total, own:filter({ frame = "[unreadable]" }).total)
    assert.is_true(profile.lost.unreadable > 0)
    assert.equal("kernel lock mmap_lock", own:group("cause")[1].key)
    -- The scan saw the lock, so none of its copies waits for it.
    for _, pid in ipairs(tasks.pids()) do
      local ok, stack = pcall(support.read, ("/proc/%d/stack"):format(pid))
      assert.is_nil(ok and stack:find "bpf_copy_from_user_task" or nil)
    end
  end)

  it_in_guest("is [unreadable] until its page comes, and holds up no other", function()
    support.needs_linux "5.18"
    local fs, stuck = mount(), {}
    for i = 1, 4 do
      stuck[i] = fs:start_stuck("stack").pid
      await_kernel_frames(stuck[i], "sys_pause")
    end
    local healthy = stacks.start_asleep { stacks.shapes, "hang", "plain" }
    fs:stall()
    local options = { pid = { healthy.pid, unpack(stuck) }, event = "dummy", cumulative = false }
    local session = support.closing(bs.offcpu(options)):start()
    await_stack(session, { pid = healthy.pid, frame = "first_caller" })
    local below = session:take():filter { comm = "below_file" }
    assert.equal(
      #stuck,
      #below:filter({ frame = "[unreadable]" }):filter({ frame = "sys_pause" }):group "pid"
    )
    fs:resume()
    for _, pid in ipairs(stuck) do
      await_stack(session, { pid = pid, frame = "sleep_below_file" })
    end
  end)
end)

describe("a process that is stuck in an exec", function()
  it_in_guest("keeps no listing or recording from starting, and no command from being ended", function()
    support.needs_linux(READERS_QUEUE)
    local fs = mount()
    local stuck = fs:start_stuck "exec"
    fs:stall()
    await_stuck_lock(stuck)
    support.write(fs.gate .. ".exec", "")
    local child = tasks.with_descendants({ stuck.pid })[2]
    support.eventually(function()
      return tasks.stuck_in_exec({ child })[1] or not tasks.process_of_living(child)
    end, "the exec")
    if not tasks.process_of_living(child) then
      return pending "an exec does not wait for the mmap_lock in this kernel"
    end
    -- These types of program make it look at the namespaces and the open files of every process.
    local placed = support.closing(bs.object(support.workload "placed.bpf.o"))
    assert.matches("on_socket", support.must(support.bpfscript { "list.lua" }))
    placed:close()
    -- This event is opened on each thread.
    local profile = record("-e", "page-faults", "-p", stuck.pid, "--", "sleep", "1000")
    assert.matches("stuck in an exec, and could not be sampled: " .. child, table.concat(profile.warnings))
  end)
end)

describe("a command of ours that is stuck", function()
  it_in_guest("is left behind when SIGKILL cannot end it, and can be collected later", function()
    local fs = mount()
    fs:stall()
    local child = bs.spawn({ "cat", fs.path .. "/data" }):start()
    -- A request that the server has not taken can still be cancelled.
    support.eventually(function()
      return support.read(fs.gate) ~= ""
    end, "the server to take the request")
    assert.equal(0, child:close())
    assert.equal(("cat was still running, and could not be ended (pid %d)"):format(child.pid), child.note)
    assert.is_false(child:ended())
    assert.equal(0, child:close())
    fs:resume()
    assert.is_true(child:wait() > 128)
  end)

  it_in_guest("in its exec keeps no recording from ending", function()
    local fs = mount()
    fs:stall()
    local path = support.folder() .. "/recording"
    local words = { "record.lua", "-F", 29, "--duration", 0.2, "-o", path, "--", fs.path .. "/app" }
    local result = support.run(support.bpfscript(words))
    assert.equal(0, result.status, result.stderr)
    assert.matches("app was still running, and could not be ended", result.stderr)
    assert.is_true(bs.load(path).window.length > 0)
  end)

  it_in_guest("in an exec that fails later says why", function()
    local fs = mount()
    local child = support.closing(bs.spawn { fs.path .. "/missing" })
    fs:stall()
    child:start()
    fs:resume()
    assert.equal(127, child:wait())
    assert.matches("cannot run .*missing: No such file", child.note)
  end)
end)

describe("a file system that does not answer", function()
  -- The program's pages are read first, so that it runs on through the stall.
  local function start_from(fs)
    stacks.install(fs.source .. "/app", support.read(stacks.shapes))
    support.read(fs.path .. "/app")
    return start_spinning({ fs.path .. "/app", "forever", "plain" }, "/app\n.*libc")
  end

  it_in_guest("costs only the names in its binaries and perf maps, and only until it does", function()
    local fs = mount()
    local script =
      'echo "70000000 20 compiled" > "$1/perf-$$.map"; mount --bind "$2" /tmp; exec "$0" forever jit'
    local compiler = start_spinning(
      { "unshare", "-m", "sh", "-ec", script, stacks.shapes, fs.source, fs.path },
      "\n70000000%-"
    )
    local resident, confined = start_from(fs), fs:start_stuck "root"
    fs:stall()
    local session = sample { compiler, resident, confined }
    await_frame(session, resident, "^%[app%]$")
    await_frame(session, compiler, "^%[anon%]$")
    await_frame(session, compiler, "^generate$")
    await_frame(session, confined, "^keep_running$")
    assert_warns(session:read())
    fs:resume()
    await_frame(session, resident, "^first_caller$")
    await_frame(session, compiler, "^compiled$")
  end)

  it_in_guest("lets Ctrl-C end a recording, which can then be written as perf.data", function()
    local fs = mount()
    local resident = start_from(fs)
    fs:stall()
    local path = support.folder() .. "/recording"
    local recorder =
      support.start(support.bpfscript { "record.lua", "-F", "97", "-p", resident.pid, "-o", path })
    support.eventually(function()
      bs.sleep(0.1)
      local partial = bs.errors.try(bs.load, path .. ".partial")
      return partial and stacks.frame(partial, "^%[app%]$")
    end, "a sample")
    recorder:finish(SIGINT)
    local profile = bs.load(path)
    assert_warns(profile)
    assert.matches("[app]", profile:render "perf", 1, true)
  end)
end)
