-- What benchmarks share: measuring in turns, and printing a row of the table in docs/performance.md.
-- A benchmark whose first lines hold "-- place: GUEST" runs in that guest. tests/support works here too.

local bs = require "bpfscript"
local support = require "tests.support"

local bench = { missed = 0 }

-- The folder of perf and bpftool built with skeletons.
bench.peers = os.getenv "BPFSCRIPT_PEERS"

local function quantile(values, share)
  local sorted = { unpack(values) }
  table.sort(sorted)
  return sorted[math.floor((#sorted - 1) * share + 1.5)]
end

function bench.median(values)
  return quantile(values, 0.5)
end

-- The units are "ns", "bytes" and any plural noun.
local function shown(value, unit)
  if unit == "ns" then
    return bs.text.time(value)
  end
  return unit == "bytes" and ("%.1f MB"):format(value / 1e6) or bs.text.number(value)
end

local function row(holds, ...)
  bench.missed = bench.missed + (holds and 0 or 1)
  print(("| %s | %s |"):format(table.concat({ ... }, " | "), holds and "holds" or "**misses**"))
  io.stdout:flush()
end

-- Runs a command that must succeed; returns its nanoseconds from start to end, and its peak memory in bytes.
function bench.command(argv)
  local file = os.tmpname()
  support.must { support.workload "timed", file, cwd = argv.cwd, env = argv.env, unpack(argv) }
  local nanoseconds, bytes = support.read(file):match "(%d+) (%d+)"
  os.remove(file)
  return tonumber(nanoseconds), tonumber(bytes)
end

-- Calls the functions in turns. For each, gives a list of lists: its first results, its second results...
local function in_turns(rounds, functions)
  local results = { {}, {} }
  for round = 1, rounds do
    for turn = 1, #functions do
      local side = round % 2 == 1 and turn or #functions + 1 - turn
      for position, value in ipairs { functions[side]() } do
        results[side][position] = results[side][position] or {}
        results[side][position][round] = value
      end
    end
  end
  return results[1], results[2]
end

-- The median of the rounds' ratios, and that with their quartiles in words.
local function ratio_of(numerators, denominators)
  local ratios = {}
  for round, value in ipairs(numerators) do
    ratios[round] = value / denominators[round]
  end
  local median = bench.median(ratios)
  return median, ("%.2f (%.2f to %.2f)"):format(median, quantile(ratios, 0.25), quantile(ratios, 0.75))
end

-- Ours beside a peer: { peer = "perf stat", rounds = 11, ours = fn, theirs = fn, ROW... }.
-- Each function returns a figure for each ROW, which is { work = "...", unit = "ns", target = highest ratio }.
function bench.compare(plan)
  local ours, theirs = in_turns(plan.rounds or 11, { plan.ours, plan.theirs })
  for index, about in ipairs(plan) do
    local ratio, spread = ratio_of(ours[index], theirs[index])
    local our_figure = shown(bench.median(ours[index]), about.unit)
    local their_figure = ("%s: %s"):format(plan.peer, shown(bench.median(theirs[index]), about.unit))
    row(ratio <= about.target, about.work, our_figure, their_figure, spread, "at most " .. about.target)
  end
end

-- The same work at two sizes: { noun = "threads", sizes = { 1000, 10000 }, rounds = 3, measure = fn, ROW... }.
-- `measure(size)` returns a figure for each ROW. A row's target is the ratio of the sizes unless it is given.
function bench.growth(plan)
  local small, large = unpack(plan.sizes)
  local function at(size)
    return function()
      return plan.measure(size)
    end
  end
  local at_small, at_large = in_turns(plan.rounds or 3, { at(small), at(large) })
  for index, about in ipairs(plan) do
    local ratio, spread = ratio_of(at_large[index], at_small[index])
    local work = ("%s, %s %s"):format(about.work, bs.text.number(large), plan.noun)
    local usual = ("at %s: %s"):format(
      bs.text.number(small),
      shown(bench.median(at_small[index]), about.unit)
    )
    local target = about.target or large / small
    local figure = shown(bench.median(at_large[index]), about.unit)
    row(ratio <= target, work, figure, usual, spread, "at most " .. target)
  end
end

-- Figures against limits of their own: { rounds = 11, measure = fn, ROW... }, where a ROW has a `limit`.
function bench.limit(plan)
  local figures = in_turns(plan.rounds or 11, { plan.measure })
  for index, about in ipairs(plan) do
    local values, unit = figures[index], about.unit
    local spread = ("(%s to %s)"):format(
      shown(quantile(values, 0.25), unit),
      shown(quantile(values, 0.75), unit)
    )
    local median = bench.median(values)
    row(
      median <= about.limit,
      about.work,
      shown(median, unit),
      "",
      spread,
      "at most " .. shown(about.limit, unit)
    )
  end
end

-- Runs one benchmark's file and cleans up after it; gives the exit status.
function bench.run(path)
  local ok, failure = xpcall(dofile, debug.traceback, path)
  support.clean_up()
  return ok and math.min(bench.missed, 1) or error(failure, 0)
end

return bench
