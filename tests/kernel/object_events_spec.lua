local bs = require "bpfscript"
local integers = require "bpfscript.util.integers"
local support = require "tests.support"

local SENDING = support.workload "sending.bpf.o"
-- Nothing reaches this tracepoint while the specs run, so only their test runs send events.
local QUIET = { programs = "to_ring", at = { to_ring = "cgroup_transfer_tasks" } }
local NOW = { wait = false }

local function open(sizes)
  local object = support.closing(bs.object(SENDING, { sizes = sizes }))
  return support.closing(object:attach(QUIET)), object
end

describe("the events of an object", function()
  for _, name in ipairs { "ring", "perf" } do
    it("are decoded from a " .. name .. " buffer, with 64-bit values exact", function()
      local session, object = open()
      object:run { program = "to_" .. name }
      local pid = tonumber(support.read("/proc/self/stat"):match "%d+")
      local event =
        { serial = 1, wide = integers.from_halves(0xffff8000, 2), pid = pid, negative = -7, text = "hello" }
      local events = support.all(session:events(name, "struct event", 0))
      assert.same({ event }, events)
      assert.is_true(rawequal(event.wide, events[1].wide))
      local result = session:read()
      assert.same({ "attach", 1, true }, { result.method, result.received, result.complete })
    end)
  end

  it("that a perf buffer lost are counted", function()
    local session, object = open { perf = 4096 }
    object:run { program = "to_perf", runs = 3000 }
    local received = #support.all(session:events("perf", NOW))
    local result = session:read()
    assert.is_false(result.complete)
    assert.is_true(received < 3000)
    if support.has_linux "6.0" then
      assert.same(
        { name = "perf", type = "perf", received = received, lost = 3000 - received },
        result.buffers[1]
      )
      assert.matches("^perf was full, and lost [%d,]+ events", result.warnings[1])
    end
  end)
end)

describe("the events of an object #portable", function()
  it("that a ring dropped are unknown, and the result says whether there can be any", function()
    local session, object = open { ring = 65536 }
    for _ = 1, 20 do
      object:run { program = "to_ring", runs = 200 }
      support.all(session:events("ring", NOW))
    end
    local result = session:take()
    assert.same({ name = "ring", type = "ring", received = 4000 }, result.buffers[2])
    assert.is_nil(result.lost)
    assert.is_true(result.complete)
    assert.matches("ring +ring +4,000 +unknown.*never nearly full", tostring(result))

    object:run { program = "to_ring", runs = 2000 }
    assert.is_true(object:get "dropped" > 0)
    assert.matches("may have dropped.*have not been read", tostring(session:read()))
    support.all(session:events("ring", NOW))
    assert.is_false(session:take().complete)
    assert.is_true(session:take().complete)
    assert.is_false(session:read().complete)
    assert.equal(object:get "sent", session:read().received + object:get "dropped")
  end)

  it("that a perf buffer lost last are not taken for none where the kernel does not count them", function()
    local source = ([[
      local object = bs.object(%q, { sizes = { perf = 4096 } })
      local session = object:attach { programs = "to_ring", at = { to_ring = %q } }
      object:run { program = "to_perf", runs = 3000 }
      for _ in session:events("perf", { wait = false }) do end
      print(session:read().complete, session:read().buffers[1].lost)
    ]]):format(SENDING, QUIET.at.to_ring)
    assert.equal(
      "false\tnil\n",
      support.must(support.bpfscript { "-e", source, env = support.lacking "format_lost" })
    )
  end)

  it("are bytes without a type, which object:decoder decodes", function()
    local session, object = open()
    object:run { program = "to_ring" }
    local bytes = session:events("ring", "1ms")()
    assert.equal(40, #bytes)
    assert.equal("hello", object:decoder "event"(bytes).text)
  end)

  it("lack the members that a short record does not have", function()
    local session, object = open()
    for _, length in ipairs { 27, 22, 0 } do
      object:set("length", length)
      object:run { program = "to_ring" }
    end
    local events = support.all(session:events("ring", "struct event", NOW))
    assert.same({ -7, "hel" }, { events[1].negative, events[1].text })
    assert.same({ "pid", "serial", "wide" }, bs.lists.sorted_keys(events[2]))
    assert.same({}, events[3])
    assert.matches("3 bytes is too short for __u64", support.failure(object:decoder "__u64", "abc").message)
  end)

  it("need a buffer and a type that the object has", function()
    local session = open()
    local failure = support.failure(session.events, session, "ring", "struct other")
    assert.matches("has no type struct other .*const struct other %*unused;", tostring(failure))
    failure = support.failure(session.events, session, "rink")
    assert.matches("no ring or perf buffer named rink %(it has perf, ring%)", tostring(failure))
    assert.equal("ready", session.state)
    assert.matches("no map named rink", support.failure(bs.object, SENDING, { sizes = { rink = 1 } }).message)
    assert.matches("from 1 to", support.failure(bs.object, SENDING, { sizes = { ring = 0 } }))
  end)

  it("end at Ctrl-C although the ring is never empty, and those that are left still come", function()
    local source = ([[
      local object = bs.object %q
      local session, count = object:attach { programs = "to_ring", at = { to_ring = %q } }, 0
      object:run { program = "to_ring", runs = 100 }
      for _ in session:events("ring", "struct event") do
        count = count + 1
        if count == 1000 then print "reading" io.stdout:flush() end
        if session.state == "running" then object:run { program = "to_ring" } end
      end
      print(count == object:get "sent", session.state)
    ]]):format(SENDING, QUIET.at.to_ring)
    local command = support.start(support.bpfscript { "-e", source })
    support.eventually(function()
      return command:stdout() ~= "" or command.child:ended()
    end, "the loop")
    assert.equal("reading\ntrue\tstopped\n", command:finish(2).stdout)
  end)
end)
