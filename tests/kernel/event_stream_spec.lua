local bs = require "bpfscript"
local event_buffer = require "bpfscript.core.event_buffer"
local event_stream = require "bpfscript.session.event_stream"
local session = require "bpfscript.session"
local support = require "tests.support"

local function serial_of(bytes, offset)
  local low, middle, high = bytes:byte(offset + 1, offset + 3)
  return low + middle * 2 ^ 8 + high * 2 ^ 16
end

local function up_to(last)
  local serials = {}
  for serial = 1, last do
    serials[#serials + 1] = serial
  end
  return serials
end

-- A session that only reads, so that the spec decides when events are sent.
local function open(name, options)
  local object = support.closing(bs.object(support.workload "sending.bpf.o"))
  local map = bs.lists.filter(object.file:handle():maps(), function(map)
    return map.name == name
  end)[1]
  local stream = support.closing(event_stream.new(event_buffer.open(map.fd, 2 ^ 18)))
  local function nothing() end
  local opened = session.open("events", options or {}, function()
    return {
      start = nothing,
      stop = nothing,
      close = nothing,
      events = function(_, ...)
        return stream, serial_of, ...
      end,
    }
  end)
  local function send(count)
    object:run { program = "to_" .. name, runs = count }
  end
  return support.closing(opened), send, stream, object
end

local function sorted(list)
  table.sort(list)
  return list
end

for _, name in ipairs { "ring", "perf" } do
  describe("session:events on a " .. name .. " buffer", function()
    it("gives what is left when the time is up, and stops the session", function()
      local opened, send, stream = open(name)
      send(3000)
      assert.same(up_to(3000), sorted(support.all(opened:events(0))))
      assert.equal("stopped", opened.state)
      assert.equal(3000, stream:received())
      assert.equal(0, stream.buffer:status().times_near_full)
    end)

    it("goes on where a loop was left", function()
      local opened, send = open(name)
      send(100)
      local serials = {}
      for _ = 1, 10 do
        table.insert(serials, opened:events()())
      end
      assert.equal("running", opened.state)
      bs.lists.extend(serials, support.all(opened:events { wait = false }))
      assert.same(up_to(100), sorted(serials))
      assert.equal("running", opened.state)
    end)

    it("serves timers while it waits, and ends when one stops the session", function()
      local opened, send = open(name)
      local ticks = 0
      support.closing(bs.timer("2ms", function()
        ticks = ticks + 1
        if ticks <= 5 then
          send(1)
        else
          opened:stop()
        end
      end))
      assert.same(up_to(5), sorted(support.all(opened:events())))
    end)

    it("ends with the command although events come faster than they are read", function()
      local child = support.closing(bs.spawn { "true" })
      local opened, send, stream, object = open(name, { child = child })
      send(8000)
      for _ in opened:events() do
        if stream:received() % 100 == 0 then
          send(150)
        end
      end
      assert.equal(0, child.status)
      support.all(opened:events { wait = false })
      assert.equal(object:get "sent", stream:received() + object:get "dropped")
      local status = stream.buffer:status()
      assert.is_true(status.times_near_full > 0 or object:get "dropped" == 0)
      if name == "perf" and support.has_linux "6.0" then
        assert.is_true(status.counts_all_losses)
        assert.equal(object:get "dropped", status.lost)
      end
    end)

    it("wakes a host's event loop, and does not wait in it", function()
      local opened, send = open(name)
      local descriptor, serials = opened:start():fd(), {}
      for round = 1, 3 do
        send(10)
        repeat
          assert.equal(descriptor, bs.wait(descriptor, 30))
          assert.is_false(opened:poll())
          bs.lists.extend(serials, support.all(opened:events { wait = false }))
        until #serials == 10 * round
      end
      assert.same(up_to(30), sorted(serials))
    end)

    it("ends when the loop closes the session", function()
      local opened, send, stream = open(name)
      send(10)
      for _ in opened:events() do
        opened:close()
      end
      assert.equal(1, stream:received())
    end)
  end)
end

describe("session:events #portable", function()
  it("finds events that were sent without a wake-up", function()
    local opened, send, _, object = open "ring"
    object:set("ring_flags", 1)
    local timer
    timer = support.closing(bs.timer("5ms", function()
      send(1)
      timer:close()
    end))
    assert.equal(1, opened:events()())
  end)

  it("refuses a session without events, and options that contradict each other", function()
    local counters = support.closing(bs.counters { events = "cs" })
    assert.matches("this kind of session has none", support.failure(counters.events, counters))
    local opened = open "ring"
    assert.matches(
      "cannot be combined",
      support.failure(opened.events, opened, { wait = false, duration = 1 })
    )
    assert.equal("ready", opened.state)
  end)
end)
