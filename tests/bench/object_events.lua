-- Events of 40 bytes with five members, from a ring into a Lua loop that looks at each.
-- A million a second is 1 us each.
local bench = require "tests.bench.support"
local bs = require "bpfscript"
local integers = require "bpfscript.util.integers"
local support = require "tests.support"

local PATH = support.workload "sending.bpf.o"
local EVENTS, BURST = 1e6, 100

local object =
  support.closing(bs.object(PATH, { programs = { "to_ring", "burst" }, sizes = { ring = 2 ^ 26 } }))
local session =
  support.closing(object:attach { programs = "to_ring", at = { to_ring = "cgroup_transfer_tasks" } })

-- The ring is filled first, so that the time is the reader's alone.
local function cpu_time_per_event(type_name, look_at)
  object:run { program = "burst", runs = EVENTS / BURST }
  local count, started = 0, os.clock()
  for event in session:events("ring", type_name) do
    count = count + look_at(event)
    if count == EVENTS then
      break
    end
  end
  return (os.clock() - started) * 1e9 / EVENTS
end

local function decoded(first_wide)
  object:set("first_wide", first_wide)
  return cpu_time_per_event("struct event", function(event)
    return event.serial > 0 and event.wide ~= 0 and event.text == "hello" and 1
  end)
end

bench.limit {
  { work = "CPU time to bring an event of five members from a ring into Lua", unit = "ns", target = 1000 },
  {
    work = "The same, where one member is a new value above 2^53 each time",
    unit = "ns",
    target = 1000,
  },
  { work = "The same, as a string of bytes", unit = "ns", target = 1000 },
  measure = function()
    local small, large = decoded(1), decoded(integers.from_halves(0xffff8000, 1))
    return small, large, cpu_time_per_event(nil, function(bytes)
      return #bytes == 40 and 1
    end)
  end,
  rounds = 7,
}
