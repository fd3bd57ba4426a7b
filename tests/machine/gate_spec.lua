-- A real clock is noisy, so reruns and small changes are judged in tests/pmu/gate_spec.lua and by `make bench`.
local bs = require "bpfscript"
local gate = require "tests.support.gate"
local support = require "tests.support"

local function check(subject, measure, ...)
  local words = { ... }
  local baseline, slower, found, growth
  -- The slower build does eight times the work, but a stall of the CPU within a run counts as that run's time.
  support.undisturbed(function()
    baseline, slower = measure "gated", measure "gated_slower"
    found, growth = gate.fails(baseline, slower, 200, unpack(words))
  end)
  assert.equal(subject, found)
  gate.fails(baseline, slower, growth - 0.1, ...)
  gate.passes(baseline, slower, growth + 0.1, ...)
  gate.passes(baseline, baseline, 0, ...)
  gate.passes(slower, baseline, 0, ...)
end

describe("bs.compare", function()
  local function benchmark(build)
    return bs.bench(support.workload(build .. ".bpf.o"), { runs = 5000 })
  end

  local function counts(build)
    local object = support.closing(bs.object(support.workload(build .. ".bpf.o")))
    local options = { program = object:program(), events = "run-time", method = "stats" }
    local session = support.closing(bs.counters(options)):start()
    object:run { runs = 5000 }
    return session:stop():read()
  end

  for name, measure in pairs { benchmarks = benchmark, ["the counts of programs"] = counts } do
    it("takes " .. name .. " as values", function()
      local before, after = measure "gated", measure "gated_slower"
      local row = bs.compare(before, after).rows[1]
      assert.same({ "gated", "run-time", "run" }, { row.prog, row.event, row.per })
      assert.near(before.rows[1].per_run, row.before, 0.001)
      assert.near(after.rows[1].per_run, row.after, 0.001)
    end)
  end
end)

describe("a slower build fails the gate at any limit below its growth, and at no other,", function()
  it("by stat.lua", function()
    check("run-time of gated", function(build)
      return gate.measure(build, 100000, { "stat.lua", "-j", "-e", "run-time" })
    end)
  end)

  it("by bench.lua", function()
    check("run-time of gated", function(build)
      return gate.bench(build, 100000)
    end)
  end)

  it("by record.lua", function()
    check("running of gated", function(build)
      return gate.measure(build, 200000, { "record.lua" })
    end, "--totals", "--prog=gated")
  end)
end)
