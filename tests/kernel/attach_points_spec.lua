-- The places that no one system call lists: other network namespaces, sockets, perf events, maps and cgroups.
local bs = require "bpfscript"
local cgroups = require "bpfscript.system.cgroups"
local core = require "bpfscript.core.programs"
local counting = require "tests.support.counting"
local files = require "bpfscript.core.files"
local programs = require "tests.support.programs"
local support = require "tests.support"

-- Runs a shell script in a network namespace that stays until the spec ends, and waits until it says "ready".
local function container(script, ...)
  local inside = support.start { "unshare", "--net", "sh", "-ec", "ip link set lo up; " .. script, "sh", ... }
  support.eventually(function()
    assert(not inside.child:ended(), inside:stderr())
    return inside:stdout():find "ready"
  end, "the container")
  return inside
end

local function place(...)
  return container('exec "$@"', support.workload "placer", ...)
end

local function ids_of(selector)
  return counting.column(bs.programs(selector), "id")
end

local function holds(process, program)
  return bs.lists.set(counting.column(bs.program(program).holders, "pid"))[process.pid] == true
end

-- A new cgroup of v2, removed when the spec ends. Gives its name and its folder.
local function new_cgroup(name)
  local folder = cgroups.hierarchy(true).path .. "/" .. name
  support.must { "mkdir", folder }
  support.defer(function()
    os.remove(folder)
  end)
  return name, folder
end

-- "@" stands for the namespace of the placer. A holder keeps the program loaded by the place alone, which the
-- kernel's own records show, so those cases also run on other kernels.
local PLACES = {
  { "a UDP socket", "on_socket", "socket:udp:5300@", { "udp", 5300 }, holder = true },
  { "a listener and its connections", "on_socket", "socket:tcp:80@,socket:tcp@", { "tcp", 80, 50 } },
  { "a packet socket", "on_socket", "socket:packet:lo@", { "packet" } },
  { "a fanout group", "on_socket", "fanout:packet:lo@", { "fanout" } },
  { "a reuseport group", "on_reuseport", "reuseport:udp:443@", { "reuseport", 443 } },
  { "perf events", "on_sample", "perf_event:cpu-clock", { "event" }, holder = true },
  {
    "perf events by links",
    "on_sample",
    "perf_event:cpu-clock",
    { "event_link" },
    linux = "5.15",
    link = true,
  },
  { "a sockmap", "on_message", "sockmap:placed:sk_msg_verdict", { "sockmap" }, linux = "5.18" },
  { "a devmap", "on_redirect", "devmap:placed[3]", { "devmap" } },
  { "the flows of a namespace", "on_flow", "netns@:flow_dissector", { "dissector" } },
  { "the lookups of a namespace", "on_lookup", "netns@:sk_lookup", { "lookup" }, link = true },
}

describe("a program's attach points", function()
  for _, case in ipairs(PLACES) do
    local title, name, expected, words = unpack(case)
    it("include " .. title .. (case.holder and "" or " #portable"), function()
      support.needs_linux(case.linux or "5.10")
      local program =
        support.closing(bs.object(support.workload "placed.bpf.o", { programs = name })):program()
      local placer = place(words[1], program.id, unpack(words, 2))
      local found = bs.program(program.id)
      assert.equal(expected:gsub("@", "@" .. placer.pid), found.attach)
      assert.equal(select(2, expected:gsub("[^,]+", "")), #found.attachments)
      assert.equal(case.link == true, found.attachments[1].link ~= nil)
      if case.holder then
        assert.is_true(holds(placer, program))
        assert.same({ program.id }, ids_of("pid:" .. placer.pid))
      end
    end)
  end

  it("include the interfaces of other namespaces, by which it can be selected and measured", function()
    local object = programs.load "lookup"
    local xdp, tc = object:program "dispatcher", object:program "classifier"
    local script = [[ip link add v0 type veth; bpftool net attach xdpgeneric id "$1" dev v0
      bpftool prog pin id "$2" "$3"; tc qdisc add dev v0 clsact; tc filter add dev v0 ingress bpf da pinned "$3"
      rm "$3"; echo ready; exec sleep 1000]]
    local pids = {}
    for index = 1, 2 do
      pids[index] = container(script, xdp.id, tc.id, "/sys/fs/bpf/" .. counting.unique_name()).pid
      support.await_sleep(pids[index], "sleep")
    end
    table.sort(pids, function(one, other)
      return tostring(one) < tostring(other)
    end)
    local own = files.read_link "/proc/thread-self/ns/net"
    assert.equal(("xdp:v0@%d,xdp:v0@%d"):format(unpack(pids)), bs.program(xdp).attach)
    assert.matches(("tc:v0@%d:ingress"):format(pids[1]), bs.program(tc).attach, 1, true)
    assert.same(bs.lists.sorted_keys { [xdp.id] = true, [tc.id] = true }, ids_of("dev:v0@" .. pids[2]))
    assert.same({}, ids_of("dev:lo@" .. pids[2]))
    local counts = programs.count(object, "dispatcher", 1, { events = "run-time", method = "stats" })
    assert.matches("xdp:v0@" .. pids[1], counts.rows[1].program.attach, 1, true)
    -- A thread is still listed for a moment after it has been joined.
    support.eventually(function()
      return not bs.lists.filter(support.names_in "/proc/self/task", function(tid)
        return files.read_link(("/proc/self/task/%s/ns/net"):format(tid)) ~= own
      end)[1]
    end, "all threads to be in our namespace")
    assert.equal(own, files.read_link "/proc/thread-self/ns/net")
    assert.matches("nonesuch is neither a network", support.failure(bs.program, "dev:v0@nonesuch").message)
  end)

  it("are looked for anew by a new session, however slow that is #portable", function()
    local object = support.closing(bs.object(support.workload "placed.bpf.o", { programs = "on_socket" }))
    local program, seconds = object:program(), 0
    local clock = stub(os, "clock", function()
      seconds = seconds + 0.06
      return seconds
    end)
    support.defer(function()
      clock:revert()
    end)
    for _ = 1, 2 do
      require("bpfscript.bpf.attach_points").far({ program }, true)
    end
    clock:revert()
    local placer = place("udp", program.id, 5300)
    local rows = support.closing(bs.counters { program = program.id, method = "stats" }):run(0).rows
    assert.equal("socket:udp:5300@" .. placer.pid, rows[1].program.attach)
  end)

  it("only lack the sockets where the program that finds those may not be loaded #portable", function()
    local object = support.closing(bs.object(support.workload "placed.bpf.o", { programs = "on_socket" }))
    local attachments = core.attachments
    support.defer(function()
      core.attachments = attachments
    end)
    function core.attachments(kind, ...)
      return kind == "files" and bs.errors.raise("permission", "denied") or attachments(kind, ...)
    end
    assert.equal("", bs.program(object:program().id).attach)
  end)

  it("name a namespace by its mount, though no process is in it #portable", function()
    local id = programs.load("lookup"):program("dispatcher").id
    local found = programs.in_namespace(
      [[
        sh("touch %s; unshare --net=%s bpftool net attach xdpgeneric id %d dev lo", arg[1], arg[1], arg[2])
        return bs.program("dev:lo@blue").attachments
      ]],
      support.folder() .. "/blue",
      id
    )
    assert.same({ { kind = "xdp", target = "lo", netns = "blue" } }, found)
  end)

  it("give a link in another namespace its interface #portable", function()
    support.needs_linux "6.6"
    local program = programs.load("lookup"):program "classifier"
    local placer = place("tcx", program.id)
    local found = bs.program(program)
    assert.same({ ("tcx:lo@%d:egress"):format(placer.pid), 1 }, { found.attach, #found.attachments })
    assert.is_number(found.attachments[1].link)
  end)

  it("include a cgroup's hooks for Unix sockets #portable", function()
    support.needs_linux "6.7"
    local name, folder = new_cgroup(counting.unique_name())
    place("unix_connect", folder)
    assert.equal(("cgroup:/%s:unix_connect"):format(name), bs.program("cgroup:" .. name).attach)
  end)
end)

describe("the selector cgroup:", function()
  it("selects what is attached to a cgroup or below it, and follows that #portable", function()
    local top, top_folder = new_cgroup(counting.unique_name())
    local below, below_folder = new_cgroup(top .. "/below")
    local objects = { programs.load "lookup", programs.load "lookup" }
    local upper, lower = objects[1]:program("egress_guard").id, objects[2]:program("egress_guard").id
    support.must { "bpftool", "cgroup", "attach", top_folder, "egress", "id", upper, "multi" }
    assert.matches("'cgroup:[^']*'$", support.failure(bs.program, "cgroup:" .. below).message)
    local session = support.closing(bs.counters { program = "cgroup:/" .. top, method = "stats" }):start()
    support.must { "bpftool", "cgroup", "attach", below_folder, "egress", "id", lower }
    assert.same({ upper, lower }, ids_of("cgroup:" .. top))
    assert.same({ lower }, ids_of { cgroup = below_folder })
    assert.same({}, ids_of { cgroup = top, type = "xdp" })

    local function measured()
      return bs.lists.unique(bs.lists.map(session:take().rows, function(row)
        return row.program.id
      end))
    end
    assert.same({ upper, lower }, measured())
    support.must { "bpftool", "cgroup", "detach", top_folder, "egress", "id", upper }
    measured()
    assert.same({ lower }, measured())
  end)

  it("says that there is no such cgroup #portable", function()
    local result = support.run(support.bpfscript { "list.lua", "cgroup:/no/such" })
    assert.equal(1, result.status)
    assert.matches("no cgroup '/no/such' under /", result.stderr)
  end)
end)
