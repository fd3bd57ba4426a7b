-- place: arm64
-- What top.lua does to see callbacks, an freplace program and nesting, where they are too busy to watch whole.
-- An instruction takes a nanosecond here, and all that the machine does counts.
local bench = require "tests.bench.support"
local bs = require "bpfscript"
local programs = require "tests.support.programs"
local support = require "tests.support"

local BATCHES, RUNS, CALLS, PERIOD, SIGINT = 500, 300, 100, 0.02, 2

local timer, dispatching = programs.load "timer", programs.load "dispatching"
programs.replace(dispatching:program "holder", "slot")
timer:set("steps", 10)
timer:set("pause_ns", 100000)
support.closing(require("bpfscript.core.statistics").enable())

local function instructions()
  return bs.with(bs.counters { cpus = "all", events = "instructions" }, function(session)
    local began = bs.now()
    session:start()
    for batch = 1, BATCHES do
      timer:set("calls_wanted", timer:get "calls" + CALLS)
      timer:run()
      dispatching:run { program = "holder", runs = RUNS }
      bs.sleep(math.max(0, began + batch * PERIOD - bs.now()))
    end
    return session:stop():read().counts.instructions
  end)
end

local function under_top(selector)
  local top = support.start(support.bpfscript { "top.lua", "-j", "--prog", selector })
  support.eventually(function()
    return select(2, top:stdout():gsub('"programs"', "")) >= 3
  end, "top.lua to settle")
  -- The first seconds in which a program runs are for learning its pace.
  instructions()
  return instructions(), top:finish(SIGINT).stdout
end

bench.limit {
  { work = "What `top.lua` spends a second on callbacks, freplace and nesting", unit = "ns", limit = 1e7 },
  rounds = 3,
  measure = function()
    local idle = under_top "on_overflow"
    local busy, rows = under_top "holder,replacement,defers"
    assert(rows:find '"estimate":true')
    return (busy - idle) / (BATCHES * PERIOD)
  end,
}
