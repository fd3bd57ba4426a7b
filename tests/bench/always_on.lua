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

local function traffic()
  local began = bs.now()
  for batch = 1, BATCHES do
    timer:set("calls_wanted", timer:get "calls" + CALLS)
    timer:run { program = "defers" }
    dispatching:run { program = "holder", runs = RUNS }
    bs.sleep(math.max(0, began + batch * PERIOD - bs.now()))
  end
end

local function under_top(selector)
  local top = support.start(support.bpfscript { "top.lua", "-j", "--prog", selector })
  support.eventually(function()
    return select(2, top:stdout():gsub('"programs"', "")) >= 3
  end, "top.lua to settle")
  -- The first seconds in which a program runs are for learning its pace.
  traffic()
  return bench.instructions(traffic), top:finish(SIGINT).stdout
end

bench.limit {
  {
    work = "Share of a CPU that `top.lua` spends on callbacks, freplace and nesting",
    unit = "%",
    target = 1,
  },
  rounds = 1,
  measure = function()
    local idle = under_top "on_overflow"
    local busy, rows = under_top "holder,replacement,defers"
    assert(rows:find '"estimate":true')
    return 100 * (busy - idle) / (BATCHES * PERIOD * 1e9)
  end,
}
