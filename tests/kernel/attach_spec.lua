local bs = require "bpfscript"
local cgroups = require "bpfscript.system.cgroups"
local counting = require "tests.support.counting"
local lfs = require "lfs"
local programs = require "tests.support.programs"
local support = require "tests.support"

local HOOKED = support.workload "hooked.bpf.o"
local own_pid = tonumber(support.read("/proc/self/stat"):match "%d+")

local function load(names, target)
  return support.closing(bs.object(HOOKED, { programs = names, globals = { target = target or own_pid } }))
end

local function rename(times)
  local name = support.read("/proc/self/comm"):match "[^\n]*"
  for _ = 1, times do
    support.write("/proc/self/comm", name)
  end
end

-- Another process that is listing links may keep one alive for a moment.
local function await_detached(object)
  support.eventually(function()
    object:set("hits", 0)
    rename(1)
    return object:get "hits" == 0
  end, "the program to be detached")
end

local function refusal(object, options)
  return tostring(support.failure(function()
    bs.with(object:attach(options), function(session)
      session:start()
    end)
  end))
end

local function has_kprobes()
  return support.exists "/sys/bus/event_source/devices/kprobe"
end

describe("object:attach", function()
  local function assert_runs_only_while_started(name, place, at)
    local object = load(name)
    local session = support.closing(object:attach { at = { [name] = at } })
    rename(1)
    for _ = 1, 2 do
      session:start()
      rename(3)
      assert.equal(3, object:get "hits")
      session:stop()
      await_detached(object)
    end
    assert.same({ { program = name, place = place } }, session:read().attachments)
  end

  it("attaches a tracepoint program from each start to the next stop", function()
    assert_runs_only_while_started("on_tracepoint", "tracepoint:task:task_rename")
    assert_runs_only_while_started("on_any_tracepoint", "tracepoint:task:task_rename", "task:task_rename")
  end)

  it("attaches raw and BTF tracepoint programs", function()
    assert_runs_only_while_started("on_raw_tracepoint", "rawtracepoint:task_rename")
    assert_runs_only_while_started("on_btf_tracepoint", "tp_btf:task_rename")
  end)

  it("attaches kprobes, or says that the kernel has none", function()
    if has_kprobes() then
      assert_runs_only_while_started("on_kprobe", "kprobe:__set_task_comm")
      assert_runs_only_while_started("on_any_kretprobe", "kretprobe:__set_task_comm", "__set_task_comm")
      local message = refusal(load "on_any_kretprobe", { at = { on_any_kretprobe = "no_such_thing" } })
      assert.matches("cannot attach on_any_kretprobe to kretprobe:no_such_thing: ", message)
    else
      assert.matches("cannot attach on_kprobe: this kernel has no kprobes", refusal(load "on_kprobe"))
    end
  end)

  it("attaches an fentry program, which is loaded only if it is chosen", function()
    support.needs_linux "5.13"
    if not programs.can_probe(programs.load("known"):program "small") then
      pending "this kernel refuses fentry"
    end
    assert.is_nil(tostring(programs.load "hooked"):find "on_fentry")
    assert_runs_only_while_started("on_fentry", "fentry:__set_task_comm")
  end)

  it("attaches kprobe.multi, ksyscall and lsm programs", function()
    if not (support.guest and support.has_linux "6.1") then
      pending "the kernel may have none of these"
    end
    -- Debian 12 builds its kernel without them.
    if support.has_linux "6.12" then
      assert_runs_only_while_started("on_multi", "kprobe.multi:__set_task_comm")
    else
      assert.matches("this kernel has no fprobes", refusal(load "on_multi"))
    end
    local ffi = require "ffi"
    ffi.cdef "int getppid(void); int getpgid(int);"
    local object = load { "on_syscall", "on_lsm" }
    support.closing(object:attach()):start()
    ffi.C.getppid()
    assert.equal(1, object:get "hits")
    ffi.C.getpgid(own_pid)
    assert.equal(2, object:get "hits")
  end)

  it("runs a perf_event program in a command alone, from its exec", function()
    local child = support.closing(bs.spawn { counting.faults, "now", 500 })
    local object = load("on_sample", child.pid)
    local session = support.closing(object:attach { child = child, event = "faults", period = 1 })
    local result = session:run()
    assert.equal(0, object:get "sampled_others")
    counting.assert_faults(500, object:get "hits")
    assert.same({}, result.notes)
  end)

  it("runs a perf_event program in every thread of a process, and in a cgroup", function()
    local workers = counting.workers(3, 200)
    local object = load("on_sample", workers.pid)
    bs.with(object:attach { pid = workers.pid, event = "faults", period = 1 }, function(session)
      session:start()
      workers.round()
    end)
    counting.assert_faults(600, object:get "hits")
    assert.equal(0, object:get "sampled_others")

    local cgroup = counting.cgroup(counting.unique_name())
    support.closing(object:attach { cgroup = cgroup.name, event = "faults", period = 1 }):start()
    object:set("hits", 0)
    workers.round()
    support.must { "sh", "-c", cgroup.run(500) }
    assert.equal(0, object:get "hits")
    counting.assert_faults(500, object:get "sampled_others")
  end)

  it("attaches a cgroup program to that cgroup alone", function()
    local name = counting.unique_name()
    local path = cgroups.hierarchy(true).path .. "/" .. name
    assert(lfs.mkdir(path))
    support.defer(function()
      support.eventually(function()
        return lfs.rmdir(path)
      end, "the cgroup to empty")
    end)
    local object = load "on_socket"
    local session = support.closing(object:attach { cgroup = name }):start()
    local source = 'local ffi = require "ffi"; ffi.cdef "int socket(int, int, int);"; ffi.C.socket(2, 2, 0)'
    local function open_socket(inside)
      local enter = inside and ("echo $$ >%s/cgroup.procs; "):format(path) or ""
      support.must { "sh", "-c", enter .. 'exec luajit -e "$0"', source }
    end
    open_socket(true)
    open_socket(false)
    session:stop()
    open_socket(true)
    assert.equal(1, object:get "hits")
  end)
end)

describe("object:attach on a device", function()
  -- Each datagram to a closed port of the loopback device is answered by one ICMP packet.
  local function in_namespace(source)
    return programs.in_namespace(([[
      sh "ip link set lo up"
      local function load(names) return bs.object(%q, { programs = names }) end
      local function send() sh "bash -c 'echo >/dev/udp/127.0.0.1/9'" end
      local function await(object, name, count)
        local deadline = bs.now() + 120
        while object:get(name) < count and bs.now() < deadline do bs.sleep(0.01) end
        return object:get(name)
      end
      local function refusal(session) return tostring(select(2, pcall(session.start, session))) end
    ]]):format(HOOKED) .. source)
  end

  it("attaches an XDP program, and never replaces another", function()
    local seen = in_namespace [[
      local first, second = load "on_xdp", load "on_other_xdp"
      local session, other = first:attach({ device = "lo" }):start(), second:attach { at = { on_other_xdp = "lo" } }
      local beside_link = refusal(other)
      send()
      local hits = await(first, "hits", 2)
      session:close()
      sh("bpftool net attach xdpgeneric id %d dev lo", first:program().id)
      local absent = refusal(first:attach { device = "no" })
      return { hits, beside_link, refusal(other), other.state, second:get "hits", absent }
    ]]
    local taken = "cannot attach on_other_xdp to xdp:lo: the device has an XDP program already"
    local absent = "cannot attach on_xdp to xdp:no: this network namespace has no such device"
    assert.same({ 2, taken, taken, "ready", 0, absent }, seen)
  end)

  it("attaches tc programs through tcx, or says why it cannot", function()
    local seen = in_namespace [[
      local object = load { "on_tc", "on_egress" }
      local session = object:attach { device = "lo", direction = "ingress" }
      if not pcall(session.start, session) then return refusal(session) end
      send()
      return { await(object, "ingress_hits", 2), object:get "egress_hits", session:read().attachments }
    ]]
    if support.has_linux "6.6" then
      local places =
        { { program = "on_tc", place = "tc:lo:ingress" }, { program = "on_egress", place = "tc:lo:egress" } }
      assert.same({ 2, 2, places }, seen)
    else
      assert.matches("^cannot attach on_tc to tc:lo:ingress: tcx needs Linux 6.6 .*would stay", seen)
    end
  end)

  it("leaves nothing attached or loaded after SIGKILL", function()
    local script = support.write(
      support.folder() .. "/killed.lua",
      ([[
        local object = bs.object(%q, { programs = { "on_xdp", "on_*_tracepoint", "on_sample", %s } })
        local at = { on_any_tracepoint = "task:task_rename" }
        local session = object:attach({ device = "lo", at = at, event = "faults", period = 1e9 }):start()
        print(bs.json.encode(bs.lists.map(object.programs, function(program) return program.id end)))
        io.stdout:flush()
        session:run()
      ]]):format(HOOKED, support.has_linux "6.6" and '"on_egress"' or "")
    )
    -- The namespace has to outlive the script, or its end would detach the programs.
    local holder = support.start { "unshare", "-n", "sh", "-c", "echo; exec sleep 600" }
    local function await_output(command)
      support.eventually(function()
        assert(not command.child:ended(), command:stderr())
        return command:stdout() ~= ""
      end, "some output")
    end
    await_output(holder)
    local command = support.start { "nsenter", "-n", "-t", holder.pid, support.binary, script }
    await_output(command)
    local ids = bs.json.decode(command:finish(9).stdout)
    assert.is_true(#ids >= 5)
    for _, id in ipairs(ids) do
      support.eventually(function()
        return not programs.is_loaded(id)
      end, "the programs to be unloaded")
    end
  end)
end)

describe("object:attach #portable", function()
  it("names the program that it cannot attach, and the cause", function()
    local object = programs.load "hooked"
    for name, expected in pairs {
      on_missing = "this kernel has no tracepoint task:no_such_thing",
      on_any_tracepoint = 'its section tracepoint does not say where %(give at = { on_any_tracepoint = "GROUP:NAME" }',
      on_xdp = "its section xdp does not say where %(give device, or at",
      on_socket = "its section cgroup/sock_create does not say where %(give cgroup, or at",
      on_filter = "attach does not take the section socket %(choose the programs",
    } do
      assert.matches(("^cannot attach %s: %s"):format(name, expected), refusal(object, { programs = name }))
    end
    assert.matches("give direction", refusal(object, { programs = "on_tc", device = "none" }))
    assert.matches("cannot both be attached", refusal(object, { programs = "on_*xdp", device = "none" }))
    assert.matches("no program named on_x ", refusal(object, { programs = "on_x" }))
    assert.matches("no program named on_x ", refusal(object, { at = { on_x = "y" } }))
    assert.matches("not among", refusal(object, { programs = "on_xdp", at = { on_tc = "y" } }))
    assert.matches("expected a list", refusal(object, { programs = { "on_xdp", on_tc = "y" } }))
    local fixed = { programs = "on_btf_tracepoint", at = { on_btf_tracepoint = "x" } }
    assert.matches("fixes its place", refusal(object, fixed))
  end)

  it("detaches the others when one fails", function()
    local object = load { "on_tracepoint", "on_raw_tracepoint" }
    local session =
      support.closing(object:attach { at = { on_raw_tracepoint = { "task_rename", "nothing" } } })
    local expected =
      "cannot attach on_raw_tracepoint to rawtracepoint:nothing: this kernel has no such tracepoint"
    assert.equal(expected, support.failure(session.start, session).message)
    await_detached(object)
  end)

  it("refuses an option that no program follows", function()
    local object = load "on_tracepoint"
    for key, value in pairs {
      pid = own_pid,
      cgroup = "/",
      device = "lo",
      cpus = 0,
      frequency = 9,
      event = "cs",
    } do
      local expected = ("the option %s would have no effect on on_tracepoint"):format(key)
      assert.matches(expected, refusal(object, { [key] = value }))
    end
  end)

  it("says which programs a process does not limit", function()
    local object = load { "on_tracepoint", "on_sample" }
    local notes = support.closing(object:attach { pid = own_pid }):read().notes
    assert.same({ "on_tracepoint is not limited to process " .. own_pid }, notes)
    local child = support.closing(bs.spawn { "true" })
    notes = support.closing(object:attach { child = child, programs = "on_tracepoint" }):run().notes
    assert.same({ "on_tracepoint is not limited to 'true'" }, notes)
  end)

  it("attaches a program once to a place that is named twice", function()
    local object = load "on_any_tracepoint"
    local at = { on_any_tracepoint = { "task:task_rename", "tracepoint:task:task_ren*" } }
    support.closing(object:attach { at = at }):start()
    rename(1)
    assert.equal(1, object:get "hits")
  end)

  it("is closed with its object", function()
    local before = support.open_descriptors()
    local object = programs.load "sending"
    local session = object:attach({ programs = "to_ring", at = { to_ring = "task_rename" } }):start()
    object:close()
    assert.equal("closed", session.state)
    assert.is_true(support.open_descriptors() <= before)
    assert.matches("the object is closed", support.failure(object.attach, object))
  end)
end)
