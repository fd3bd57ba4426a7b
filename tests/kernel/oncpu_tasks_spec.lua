local bs = require "bpfscript"
local cgroups = require "bpfscript.system.cgroups"
local counting = require "tests.support.counting"
local stacks = require "tests.support.stacks"
local support = require "tests.support"

local SHAPES = support.workload "stack_shapes"
local FREQUENCY = support.guest and 200 or 1000

local function spinner(...)
  local words = { ... }
  words[#words + 1], words[#words + 2], words[#words + 3] = SHAPES, "forever", "plain"
  return support.closing(bs.spawn(words))
end

-- Samples until the spinner's own function has been seen a number of times, in process `pid` if given.
local function profile_of(options, pid)
  options.frequency = FREQUENCY
  local session = support.closing(bs.oncpu(options)):start()
  support.eventually(function()
    return session:read():filter({ frame = "first_caller", pid = pid }).count >= 20
  end, "samples")
  return session:stop():read()
end

local function keys(profile, by)
  local list = {}
  for _, group in ipairs(profile:group(by)) do
    -- A slow machine may lose samples, and those have no thread.
    list[#list + 1] = group.key ~= "[none]" and group.key or nil
  end
  table.sort(list)
  return list
end

describe("bs.oncpu on tasks", function()
  it("gives a command's stacks, root first, in nanoseconds", function()
    local child = spinner()
    local profile = profile_of { child = child }
    assert.matches(
      ";main;first_caller;act",
      profile:filter({ frame = "first_caller" }):top(1)[1].key,
      1,
      true
    )
    assert.same({ child.pid }, keys(profile, "pid"))
    assert.same({ "running" }, keys(profile, "state"))
    assert.near(1e9 / FREQUENCY, profile.total / profile.count, 0.02e9 / FREQUENCY)
  end)

  it("follows a command's children unless told not to", function()
    local words = { "sh", "-c", '"$0" spin plain; "$0" spin plain; :', SHAPES }
    local function spinners(inherit)
      local options = { child = support.closing(bs.spawn(words)), inherit = inherit, frequency = 1000 }
      return #support.closing(bs.oncpu(options)):run():filter({ frame = "first_caller" }):group "pid"
    end
    assert.equal(2, spinners(nil))
    assert.equal(0, spinners(false))
  end)

  it("samples the descendants that a process has already, each once, unless told not to", function()
    local script = [[sh -c '"$0" forever plain & echo $! >"$1.new"; mv "$1.new" "$1"; wait' "$0" "$1"; :]]
    local path = support.folder() .. "/pid"
    local parent = support.closing(bs.spawn { "sh", "-c", script, SHAPES, path }):start()
    local grandchild = support.eventually(function()
      return support.exists(path) and tonumber(support.read(path))
    end, "the grandchild")
    local alone = support.closing(bs.oncpu { pid = parent.pid, inherit = false }):start()
    local spun = profile_of({ pid = parent.pid }):filter { frame = "first_caller" }
    assert.same({ grandchild }, keys(spun, "pid"))
    assert.equal(0, alone:stop():read():filter({ pid = grandchild }).count)

    local function descriptors(options)
      local before = support.open_descriptors()
      support.closing(bs.oncpu(options))
      return support.open_descriptors() - before
    end
    collectgarbage()
    assert.equal(descriptors { pid = parent.pid }, descriptors { pid = parent.pid, tid = grandchild })
  end)

  for _, key in ipairs { "pid", "tid" } do
    it(("samples one %s and no other, and ends with it"):format(key), function()
      local wanted = spinner():start()
      spinner():start()
      assert.same({ wanted.pid }, keys(profile_of { [key] = wanted.pid }, key))
      local session = support.closing(bs.oncpu { [key] = wanted.pid })
      wanted:kill()
      assert.is_true(session:run(100).window.length < 100e9)
    end)
  end

  it("samples only the CPUs that it is given", function()
    local online = require("bpfscript.system.cpus").online()
    if not online[2] then
      return pending "one CPU"
    end
    local here, there =
      spinner("taskset", "-c", online[1]):start(), spinner("taskset", "-c", online[2]):start()
    local spun = profile_of({ cpus = online[1] }, here.pid):filter { frame = "first_caller" }
    assert.is_true(spun:filter({ pid = here.pid }).count > 0)
    assert.equal(0, spun:filter({ pid = there.pid }).count)
  end)

  it("samples a cgroup once, even when one below it is given too, and names it", function()
    local name = "bpfscript-oncpu-" .. support.folder():match "[^/]*$"
    counting.cgroup(name)
    local inner = counting.cgroup(name .. "/inner")
    local inside = spinner()
    support.write(inner.path .. "/cgroup.procs", tostring(inside.pid))
    inside:start()
    spinner():start()
    local once = support.closing(bs.oncpu { cgroup = name, frequency = FREQUENCY }):start()
    local profile = profile_of { cgroup = { name, name .. "/inner" } }
    assert.same({ inside.pid }, keys(profile, "pid"))
    assert.same({ "/" .. name .. "/inner" }, keys(profile, "cgroup"))
    assert.is_true(profile.count < 1.5 * once:read().count)
  end)

  it("names cgroups that are removed, however short their life", function()
    local name = "/bpfscript-oncpu-" .. support.folder():match "[^/]*$"
    local folder = cgroups.hierarchy().path .. name
    support.must { "mkdir", folder .. "-old" }
    local script = [[
      mkdir "$1-new"
      for each in "$1-old" "$1-new"; do
        sh -c 'echo $$ > "$1/cgroup.procs"; exec "$0" calls' "$0" "$each"
        until rmdir "$each"; do sleep 0.01; done 2>/dev/null
      done]]
    local path = support.write(support.folder() .. "/script", script)
    local command = ('sh -ec "$(cat %s)" %s %s'):format(path, support.workload "two_callers", folder)
    local profile = stacks.record_unattended(command, "syscalls:sys_enter_getppid")
    for _, ending in ipairs { "-old", "-new" } do
      assert.equal(980, profile:filter({ cgroup = name .. ending, frame = "often" }).total)
    end
  end)

  it("keeps the cgroup of a process that has given up its memory", function()
    -- Whoever reads a process's files in /proc as it ends frees its memory in its place, so one would not do.
    local children, pids = {}, {}
    for index = 1, 10 do
      children[index] = support.closing(bs.spawn { "true" })
      pids[index] = children[index].pid
    end
    local own = cgroups.of(pids[1])
    -- The second comes too early on the newest kernels.
    local event = support.has_linux "6.1" and "mmap:exit_mmap" or "sched:sched_process_exit"
    local session = support.closing(bs.oncpu { event = event }):start()
    for _, child in ipairs(children) do
      child:start():wait()
    end
    local exits = session:stop():read():filter { pid = pids, frame = "do_exit" }
    assert.same({ own }, keys(exits, "cgroup"))
  end)

  it("forgets each interval when it is not cumulative", function()
    local options = { child = spinner(), cumulative = false, frequency = FREQUENCY }
    local session, count = support.closing(bs.oncpu(options)), 0
    for interval in session:every(0.1, 120) do
      count = count + (interval.count > 0 and 1 or 0)
      if count == 3 then
        -- What came after this interval is still in the session.
        session:stop():take()
      end
    end
    assert.equal(3, count)
    assert.equal(0, session:read().count)
  end)

  it("keeps no stacks in Lua between results, where `memory` would not bound them #portable", function()
    local child = support.closing(bs.spawn { "sh", "-c", "while :; do ls -lR /usr/lib >/dev/null; done" })
    local session = support.closing(bs.oncpu { child = child, frequency = FREQUENCY }):start()
    -- The JIT compiler's traces are on the heap too.
    local function kilobytes()
      jit.flush()
      collectgarbage()
      collectgarbage()
      return collectgarbage "count"
    end
    session:take()
    local before, seen = kilobytes(), 0
    support.eventually(function()
      seen = seen + #support.all(session:take():samples())
      return seen >= 500
    end, "stacks")
    assert.is_true(kilobytes() - before < 150)
  end)

  it("counts the samples that were not read in time", function()
    if support.guest then
      return pending "emulation is too slow to fill a ring"
    end
    local child = spinner()
    local session = support.closing(bs.oncpu { child = child, frequency = 5000 }):start()
    local profile = support.eventually(function()
      support.stopped_during "sleep 1"
      local so_far = session:read()
      return so_far.lost.samples and so_far
    end, "a loss")
    assert.equal(profile.lost.samples, profile:filter({ frame = "[lost]" }).count)
    assert.matches("were lost", table.concat(profile.notes, "\n"))
  end)
end)

describe("a frequency above the kernel's limit", function()
  for _, kind in ipairs { "oncpu", "offcpu" } do
    it(("is lowered by bs.%s, with a note"):format(kind), function()
      if not support.guest then
        return pending "the limit is machine-wide"
      end
      support.set_sysctl("kernel/perf_event_max_sample_rate", "250")
      local session = support.closing(bs[kind] { child = spinner(), frequency = 5000 }):start()
      support.eventually(function()
        return session:read():filter({ frame = "first_caller", state = "running" }).total > 0
      end, "samples")
      assert.matches("sampled at 250 Hz", table.concat(session:stop():read().notes, "\n"))
    end)
  end
end)
