-- Objects that other projects wrote, as Debian ships them.
local bs = require "bpfscript"
local programs = require "tests.support.programs"
local support = require "tests.support"

-- A tool of libbpf-tools has its object inside it. libelf ignores what follows the object's end.
local function object_inside(tool)
  local bytes = support.read(support.peer_tool(tool))
  local start = assert(bytes:find("\127ELF\2\1\1" .. ("%z"):rep(9) .. "\1%z\247%z"))
  return support.write(support.folder() .. "/" .. tool .. ".bpf.o", bytes:sub(start))
end

describe("an object from Debian's packages:", function()
  -- Its programs return 0, which hides their tracepoints from all perf events.
  it("execsnoop of libbpf-tools reports the commands of one user #alone", function()
    -- A perf buffer keeps the order only within a CPU.
    support.stay_on_cpu(support.cpus()[1])
    local uid = 2 ^ 30 + tonumber(support.read("/proc/self/stat"):match "%d+")
    local object = support.closing(bs.object(object_inside "execsnoop", { globals = { targ_uid = uid } }))
    local child = support.closing(
      bs.spawn { "setpriv", "--reuid", uid, "/bin/sh", "-c", "/bin/true a; exec /bin/sleep 0" }
    )
    local session = support.closing(object:attach { child = child })
    local seen = bs.lists.map(support.all(session:events("events", "struct event")), function(event)
      return { event.comm, event.args, event.args_count, event.uid, event.pid == child.pid }
    end)
    local expected = {
      { "sh", "/bin/sh", 3, uid, true },
      { "true", "/bin/true", 2, uid, false },
      { "sleep", "/bin/sleep", 2, uid, true },
    }
    assert.same(expected, seen)
    assert.equal(0, session:read().lost)
  end)

  it("funclatency of libbpf-tools times a user function, though its sections say kprobe", function()
    local options = { programs = "dummy_k*" }
    local object = support.closing(bs.object(object_inside "funclatency", options))
    local child = support.closing(bs.spawn { support.workload "attached_calls", 7 })
    local at = { dummy_kprobe = "uprobe:doubled", dummy_kretprobe = "uprobe:doubled" }
    support.closing(object:attach { child = child, at = at }):run()
    local calls = 0
    for _, count in ipairs(object:get "hist") do
      calls = calls + count
    end
    assert.equal(7, calls)
  end)

  it("xdp-filter of xdp-tools drops packets while it is attached", function()
    local path = support.must({ "sh", "-c", "ls /usr/lib/*/bpf/xdpfilt_dny_udp.o" }):match "[^\n]+"
    local dropped = programs.in_namespace(([[
      sh "ip link set lo up"
      local object, XDP_DROP = bs.object %q, 1
      local function dropped()
        local sum = 0
        for _, record in ipairs(object:map("xdp_stats_map"):get(XDP_DROP)) do sum = sum + record.rx_packets end
        return sum
      end
      local session = object:attach({ device = "lo" }):start()
      sh "bash -c 'for i in 1 2 3; do echo >/dev/udp/127.0.0.1/9; done'"
      local deadline = bs.now() + 120
      while dropped() < 3 and bs.now() < deadline do bs.sleep(0.01) end
      session:stop()
      sh "bash -c 'echo >/dev/udp/127.0.0.1/9'"
      return dropped()
    ]]):format(path))
    assert.equal(3, dropped)
  end)
end)
