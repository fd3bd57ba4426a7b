-- What benchmarks share: measuring in turns, and printing rows for the tables in docs/performance.md.
-- A benchmark whose first lines hold "-- place: GUEST" runs in that guest. tests/support works here too.
--
-- A ROW is { work = "...", unit = "ns", target = highest figure }. The units are "ns", "bytes", "%" and any plural
-- noun. A row that is known to miss its target also has a `ceiling`, and its cause is in docs/performance.md.

local bs = require "bpfscript"
local support = require "tests.support"
local verdict = require "tests.bench.support.verdict"

local bench = { failed = 0 }

-- The folder of perf and bpftool built with skeletons.
bench.peers = os.getenv "BPFSCRIPT_PEERS"

function bench.median(values)
  return verdict.estimate(values).median
end

local function shown(value, unit)
  if value < 0 then
    return "-" .. shown(-value, unit)
  elseif unit == "ns" then
    return bs.text.time(value)
  elseif unit == "bytes" then
    return ("%.1f MB"):format(value / 1e6)
  elseif unit == "ratio" then
    return ("%.3g"):format(value)
  elseif unit == "%" then
    return ("%.3g%%"):format(value)
  end
  return value >= 1e6 and ("%.1f million"):format(value / 1e6) or bs.text.number(math.floor(value + 0.5))
end

-- Prints the table's name, for tests/bench/run, then `cells`, then the columns that all tables end with.
local function print_row(table_name, cells, rounds, unit, about)
  local estimate = verdict.estimate(rounds)
  local outcome = verdict.of(estimate, about.target, about.ceiling)
  local low, high = shown(estimate.low, unit), shown(estimate.high, unit)
  local figure = shown(estimate.median, unit) .. (low == high and "" or (" (%s to %s)"):format(low, high))
  local target = shown(about.target, unit)
    .. (about.ceiling and "; ceiling " .. shown(about.ceiling, unit) or "")
  local words = outcome == "holds" and outcome or ("**%s**"):format(outcome)
  print(("%s | %s | %s | %s | %s |"):format(table_name, table.concat(cells, " | "), figure, target, words))
  io.stdout:flush()
  bench.failed = bench.failed + (outcome == "fails" and 1 or 0)
end

-- Runs a command that must succeed. Gives its nanoseconds from start to end, its peak memory in bytes, and the
-- nanoseconds of CPU time that it and its children took.
function bench.command(argv)
  local file = os.tmpname()
  support.must { support.workload "timed", file, cwd = argv.cwd, env = argv.env, unpack(argv) }
  local nanoseconds, bytes, cpu_time = support.read(file):match "(%d+) (%d+) (%d+)"
  os.remove(file)
  return tonumber(nanoseconds), tonumber(bytes), tonumber(cpu_time)
end

-- The instructions and the context switches of the whole machine, during a call of `action`.
function bench.instructions(action, ...)
  local arguments = { ... }
  return bs.with(bs.counters { cpus = "all", events = "instructions,cs" }, function(session)
    session:start()
    action(unpack(arguments))
    local counts = session:stop():read().counts
    return counts.instructions, counts.cs
  end)
end

-- Calls the functions in turns. For each, gives a list of lists: its first results, its second results...
local function in_turns(rounds, functions)
  local results = {}
  for round = 1, rounds do
    for turn = 1, #functions do
      local side = round % 2 == 1 and turn or #functions + 1 - turn
      results[side] = results[side] or {}
      for position, value in ipairs { functions[side]() } do
        results[side][position] = results[side][position] or {}
        results[side][position][round] = value
      end
    end
  end
  return unpack(results)
end

local function less(values, baselines)
  local differences = {}
  for round, value in ipairs(values) do
    differences[round] = value - (baselines and baselines[round] or 0)
  end
  return differences
end

local function print_ratio(table_name, work, ours, beside, theirs, about)
  local ratios = {}
  for round, value in ipairs(ours) do
    -- Where noise swallows the other's figure, the round counts against us.
    ratios[round] = value / math.max(theirs[round], 1e-9)
  end
  local their_figure = ("%s: %s"):format(beside, shown(bench.median(theirs), about.unit))
  print_row(table_name, { work, shown(bench.median(ours), about.unit), their_figure }, ratios, "ratio", about)
end

-- Ours beside a peer: { peer = "perf stat", rounds = 11, ours = fn, theirs = fn, baseline = fn, ROW... }.
-- Each function returns a figure for each ROW, whose target is a ratio. A baseline is taken off both sides.
function bench.compare(plan)
  local ours, theirs, baseline = in_turns(plan.rounds or 11, { plan.ours, plan.theirs, plan.baseline })
  for index, about in ipairs(plan) do
    local base = baseline and baseline[index]
    print_ratio("peers", about.work, less(ours[index], base), plan.peer, less(theirs[index], base), about)
  end
end

-- The same work at two sizes: { noun = "threads", sizes = { 1000, 10000 }, rounds = 7, measure = fn, ROW... }.
-- `measure(size)` returns a figure for each ROW. A row's target is the ratio of the sizes unless it is given.
function bench.growth(plan)
  local small, large = unpack(plan.sizes)
  local function at(size)
    return function()
      return plan.measure(size)
    end
  end
  local at_small, at_large = in_turns(plan.rounds or 7, { at(small), at(large) })
  for index, about in ipairs(plan) do
    local work = ("%s, %s %s"):format(about.work, bs.text.number(large), plan.noun)
    about.target = about.target or large / small
    print_ratio("growth", work, at_large[index], "at " .. bs.text.number(small), at_small[index], about)
  end
end

-- Figures against targets in their own units: { rounds = 11, measure = fn, ROW... }.
function bench.limit(plan)
  local figures = in_turns(plan.rounds or 11, { plan.measure })
  for index, about in ipairs(plan) do
    print_row("limits", { about.work }, figures[index], about.unit, about)
  end
end

-- Runs one benchmark's file and cleans up after it; gives the exit status.
function bench.run(path)
  local ok, failure = xpcall(dofile, debug.traceback, path)
  support.clean_up()
  return ok and math.min(bench.failed, 1) or error(failure, 0)
end

return bench
