-- Readings that need hardware, given by hand: how they are scaled, summed and printed.
local bs = require "bpfscript"
local column = require("tests.support.counting").column
local counts = require "bpfscript.counts"
local cpus = require "bpfscript.system.cpus"
local events = require "bpfscript.events"
local rows = require "bpfscript.measure.counters.cell_rows"
local support = require "tests.support"
local trees = require "tests.support.sysfs_trees"

-- `reading(event, cpu)` gives the value, the enabled and running times and the span, or nothing.
local function rows_of(text, options, reading)
  local list, cells, totals = events.parse(text), {}, {}
  for _, event in ipairs(list) do
    for _, cpu in ipairs(cpus.within(cpus.online(), event.cpus)) do
      local value, enabled, running, span = reading(event, cpu)
      if value then
        table.insert(cells, { event = event, cpu = cpu, span = span })
        totals[cells[#cells]] = { value, enabled, running }
      end
    end
  end
  local targets, source = { cgroups = {}, cpus = cpus.online() }, { method = "plain", failures = {} }
  return rows
    .layout(list, { { events = list, targets = targets, source = source } }, options)
    :rows(cells, totals)
end

local function printed(flags, found)
  flags.output, flags.no_big_num = support.folder() .. "/out", not flags.big_num
  flags.pid, flags.tid, flags.cgroup = {}, {}, {}
  bs.with(bs.stat.printer(flags), function(printer)
    printer:total(counts.new { rows = found, seconds = 2, method = "plain" })
  end)
  return (support.read(flags.output):gsub("^# started[^\n]*\n\n", ""))
end

describe("rows on a server", function()
  before_each(function()
    trees.use(trees.server())
  end)

  it("scale each CPU by its own running time", function()
    local found = rows_of("cycles", {}, function(_, cpu)
      return cpu < 2 and 100 or nil, 1000, cpu == 0 and 1000 or 250
    end)
    assert.equal("500,,cycles,1250,62.50,,\n", printed({ field_separator = "," }, found))
  end)

  it("give no number for a counter that never ran", function()
    local found = rows_of("cycles", {}, function()
      return 0, 1000, 0
    end)
    assert.equal("<not counted>,,cycles,0,0.00,,\n", printed({ field_separator = "," }, found))
  end)

  for by, expected in pairs {
    core = { "S0-D0-C0,2,17", "S0-D0-C1,2,34", "S1-D0-C0,2,68", "S1-D0-C1,1,8" },
    die = { "S0-D0,4,51", "S1-D0,3,76" },
    socket = { "S0,4,51", "S1,3,76" },
    node = { "N0,4,51", "N1,3,76" },
  } do
    it("sum the CPUs of each " .. by, function()
      local found = rows_of("cs", { by = by }, function(_, cpu)
        return 2 ^ cpu, 1, 1
      end)
      local lines = printed({ field_separator = "," }, found):gsub(",,cs,[^\n]*", "")
      assert.equal(table.concat(expected, "\n") .. "\n", lines)
    end)
  end

  it("merge an uncore event's PMUs, in its unit", function()
    local function reading()
      return 2 ^ 14, 1, 1
    end
    local merged = rows_of("cas_count_read", { merge = "uncore" }, reading)
    assert.equal("6.00,MiB,cas_count_read,6,100.00,,\n", printed({ field_separator = "," }, merged))
    local apart = rows_of("cas_count_read", { merge = "none" }, reading)
    assert.same({ "uncore_imc_0", "uncore_imc_2", "uncore_imc_10" }, column(apart, "pmu"))
  end)

  it("have perf's ratios, between events of the same privilege levels", function()
    local values =
      { ["task-clock"] = 1e9, cycles = 3e9, instructions = 6e9, branches = 2e6, ["branch-misses"] = 5e4 }
    local text = "task-clock,cycles,instructions,instructions:u,branches,branch-misses"
    local found = rows_of(text, {}, function(event, cpu)
      return cpu == 0 and values[event.generic] or nil, 1, 1
    end)
    local expected = [[

 Performance counter stats for 'system wide':

 1,000.00 msec task-clock # 0.500 CPUs utilized
 3,000,000,000 cycles # 3.000 GHz
 6,000,000,000 instructions # 2.00 insn per cycle
 6,000,000,000 instructions:u
 2,000,000 branches # 2.000 M/sec
 50,000 branch-misses # 2.50% of all branches

 2.000000000 seconds time elapsed

]]
    assert.equal(expected, (printed({ big_num = true }, found):gsub(" +", " ")))
  end)
end)

describe("rows of a task on a hybrid processor", function()
  it("do not take time on the other kind of core for multiplexing", function()
    trees.use(trees.hybrid())
    for running, expected in pairs { [250] = 400, [125] = 800 } do
      local span = { whole = true }
      local found = rows_of("cycles", {}, function()
        return 100, 1000, running, span
      end)
      assert.same({ expected }, column(found, "value"))
    end
  end)
end)
