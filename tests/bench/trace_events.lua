-- What the events of a trace cost their reader. A million a second is 1 us each.
local bench = require "tests.bench.support"
local bs = require "bpfscript"
local support = require "tests.support"

local CALLS = support.workload "calls"

-- The buffer is filled first, so that the time is the reader's alone. It includes the thread that unwinds.
local function cpu_time_per_event(count, options, make_action)
  return bs.with(bs.spawn { CALLS, "library", tostring(count) }, function(child)
    options.at, options.child, options.buffer = "syscall:getppid", child, 2 ^ 27
    return bs.with(bs.trace(options), function(session)
      session:start()
      child:wait()
      local look_at = make_action(session:stop())
      local seen, started = 0, os.clock()
      for event in session:events() do
        seen = seen + (look_at(event) and 1 or 0)
      end
      assert(seen == count)
      return (os.clock() - started) * 1e9 / count
    end)
  end)
end

local function checking()
  return function(event)
    return event.comm == "calls" and event.pid > 0 and event.time > 0
  end
end

local function formatting(session)
  return bs.trace_format(session).line
end

local FIELDS = "uid, small = arg0 & 255, cmdline"

bench.limit {
  {
    work = "CPU time to bring an event of a trace into Lua, with two numbers and a text",
    unit = "ns",
    target = 1000,
  },
  { work = "The same, and to format it as `trace.lua` does", unit = "ns", target = 10000 },
  { work = "The same, unformatted, with a stack of six frames", unit = "ns", target = 15000 },
  measure = function()
    return cpu_time_per_event(500000, { fields = FIELDS }, checking),
      cpu_time_per_event(100000, { fields = FIELDS }, formatting),
      cpu_time_per_event(30000, { fields = FIELDS, stack = true }, checking)
  end,
  rounds = 3,
}
