local bs = require "bpfscript"
local point_sites = require "tests.support.point_sites"
local points = require "bpfscript.events.points"
local support = require "tests.support"

local one = point_sites.one

local function listed(pattern)
  return (tostring(bs.points(pattern)):match "\n%S+ +(.*)")
end

describe("the kernel's points", function()
  it("give a system call's parameters their C types", function()
    assert.equal(
      "int32 dfd, address filename, int32 flags, uint16 mode, int64 retval",
      listed "syscall:openat"
    )
    assert.equal("address name, int64 retval", listed "syscall:uname")
    local number = jit.arch == "x64" and 257 or 56
    assert.equal("syscall:openat", one("syscall:" .. number).name)
    assert.equal(number, one("syscall:openat").ends[1].number)
    assert.equal(1000, one("syscall:1000").begins[1].number)
    assert.same({}, one("syscall:exit_group").ends)
  end)

  it("give a tracepoint its id and its fields", function()
    local site = one("tracepoint:sched:sched_process_exec").begins[1]
    assert.equal(tonumber(support.read "/sys/kernel/tracing/events/sched/sched_process_exec/id"), site.id)
    assert.equal("text filename, int32 pid, int32 old_pid", listed "tracepoint:sched:sched_process_exec")
    assert.equal("dynamic_text", site.arguments.filename.from)
    local comm = one("tracepoint:sched:sched_switch").begins[1].arguments.prev_comm
    assert.same({ "inline_text", 16 }, { comm.from, comm.length })
    local raw = one("tracepoint:raw_syscalls:sys_enter").begins[1].arguments
    assert.equal(raw.args0.offset + 40, raw.args5.offset)
    local failure = support.failure(points.resolve, "tracepoint:sched:sched_swich")
    assert.matches("did you mean sched:sched_switch", failure.hint)
  end)

  it("give a function the names and types of BTF", function()
    assert.equal("address sk, address msg, uint64 size, int32 retval", listed "kernel:tcp_sendmsg")
    local site = one("kernel:tcp_sendmsg").begins[1]
    assert.same({ "number", 3 }, { type(site.btf_id), site.argument_count })
    assert.is_nil(one("kernel:seq_printf").begins[1].btf_id)
  end)

  it("refuse a function that a probe depends on, and leave it out of a glob #portable", function()
    assert.matches("can hang or crash", support.failure(points.resolve, "kernel:_raw_spin_lock").message)
    local found =
      bs.lists.set(bs.lists.map(bs.points("kernel:[_m]*_lock", { arguments = false }), function(point)
        return point.name
      end))
    assert.is_true(found["kernel:mutex_lock"])
    assert.is_nil(found["kernel:_raw_spin_lock"])
  end)
end)

describe("the sites of user functions", function()
  it("see every call end, whatever its way out", function()
    support.needs_linux "6.1"
    assert.same(point_sites.measure_shapes())
  end)

  it("read arguments from registers, the stack, arrays and variables #portable", function()
    support.needs_linux "6.1"
    assert.same(point_sites.measure_arguments())
  end)

  it("leave setjmp and longjmp working #portable", function()
    support.needs_linux "6.1"
    local sums =
      point_sites.measure("uprobe:libc:_setjmp", "retval", { support.workload "function_shapes", "10" })
    assert.is_true(sums._setjmp[1] >= 10)
  end)
end)

describe("a point in a container #portable", function()
  it("is in the file that the process sees, even behind an absolute link", function()
    local folder, shapes = support.folder(), support.workload "function_shapes"
    support.write(folder .. "/real", "the host's file")
    local script =
      'mount -t tmpfs none "$0" && cp "$1" "$0/real" && cp "$1" "$0/app" && ln -s "$0/real" "$0/link"'
    local pid =
      support.start({ "unshare", "-m", "sh", "-c", script .. ' && exec "$0/app"', folder, shapes }).pid
    support.await_sleep(pid, "app")
    for text, name in pairs {
      ["uprobe:leaf"] = "/app",
      ["uprobe:" .. folder .. "/link:leaf"] = "/real",
      [("uprobe:/proc/%d/root%s/link:leaf"):format(pid, folder)] = "/real",
    } do
      local point = one(text, { pids = { pid } })
      assert.equal("uprobe:" .. folder .. name .. ":leaf", point.name)
      assert.is_true(support.read(shapes) == support.read(point.begins[1].path))
    end
  end)
end)
