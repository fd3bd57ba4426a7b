local bs = require "bpfscript"
local counts = require "bpfscript.counts"
local support = require "tests.support"

local function row(event, value, fields)
  local made = { event = event, value = value, status = value and "counted" or "not counted" }
  made.enabled, made.running, made.method = 10, 10, "plain"
  for key, field in pairs(fields or {}) do
    made[key] = field
  end
  return made
end

local function of_program(id, runs, per_run, fields)
  local made = row("run-time", runs * per_run, fields)
  made.program, made.runs, made.lost = { id = id, name = "p" }, runs, made.lost or 0
  made.raw, made.per_run, made.raw_per_run = runs * (per_run + 1), per_run, per_run + 1
  return made
end

local function result(...)
  return counts.new { rows = { ... }, seconds = 1, method = "plain" }
end

local function values(found)
  return bs.lists.map(found.rows, function(each)
    return each.value or each.status
  end)
end

describe("a sum of counts", function()
  it("matches rows by event and subject, and changes neither term", function()
    local a = result(row("cs", 1, { cpu = 0 }), row("cs", 2, { cpu = 1 }), row("cycles", nil))
    local b = result(row("cs", 20, { cpu = 1 }), row("faults", 7), row("cycles", nil))
    local sum = a + b
    assert.same({ 1, 22, "not counted", 7 }, values(sum))
    assert.same({ { cs = 23, faults = 7 }, 2, 2, true }, { sum.counts, sum.seconds, sum.parts, sum.complete })
    assert.same({ 20, "CPU1", "22" }, { sum.rows[2].enabled, sum.rows[2]:place(), sum.rows[2]:amount() })
    assert.same({ { 1, 2, "not counted" }, { 20, 7, "not counted" } }, { values(a), values(b) })
  end)

  it("keeps an event that was named twice apart", function()
    local twice = result(row("cs", 1), row("cs", 2))
    assert.same({ 3, 6 }, values(twice:merge(twice, twice)))
  end)

  it("has the same mean and error however it was bracketed", function()
    local parts = bs.lists.map({ 90, 110, 95, 105, 100 }, function(value)
      return result(row("cs", value))
    end)
    local a, b, c, d, e = unpack(parts)
    for _, sum in ipairs { a:merge(b, c, d, e), (a + b) + (c + (d + e)) } do
      local mean = sum:mean()
      assert.same({ 100, 5, 1, 0 }, { mean.counts.cs, mean.repeats, mean.seconds, mean.variance })
      assert.near(math.sqrt(62.5 / 5) / 100, mean.rows[1].variance, 1e-12)
    end
    assert.equal(a, a:mean())
  end)

  it("takes a row's mean over the results that counted it", function()
    local mean = (result(row("cs", 10)) + result(row("cs", nil)) + result(row("cs", 20))):mean()
    assert.same({ 15 }, values(mean))
  end)

  it("weighs the cost of a run by the runs", function()
    local sum = (result(of_program(1, 30, 10)) + result(of_program(1, 10, 50))).rows[1]
    assert.same({ 40, 800, 20, 21 }, { sum.runs, sum.value, sum.per_run, sum.raw_per_run })
  end)

  it("over programs counts nested time once, and has no value if a part has none", function()
    local sum = result(of_program(1, 10, 100), of_program(2, 10, 40, { nested = 300 })):sum_programs()
    assert.same({ { 1100 }, 20, 55 }, { values(sum), sum.rows[1].runs, sum.rows[1].per_run })
    local uncounted = of_program(2, 5, 0, { status = "not counted", reason = "every run was lost" })
    uncounted.value = nil
    for _, rows in ipairs { { of_program(1, 10, 100), uncounted }, { uncounted, of_program(1, 10, 100) } } do
      local partial = result(unpack(rows)):sum_programs().rows[1]
      assert.same(
        { "not counted", "every run was lost", 15 },
        { partial.status, partial.reason, partial.runs }
      )
      assert.is_nil(partial.value or partial.per_run)
    end
  end)

  it("refuses what is not counts", function()
    assert.error_matches(function()
      return result() + 1
    end, "merge: expected counts, got number")
  end)
end)

describe("a tally", function()
  it("averages runs that are each a sum of intervals", function()
    local runs, interval = bs.stat.tally(), result(row("cs", 10))
    runs:add(interval + interval)
    assert.same({ 20 }, values(runs:mean()))
    runs:add(interval:merge(interval, interval, interval))
    assert.same({ { 30 }, 2, 3 }, { values(runs:mean()), runs:mean().repeats, runs:mean().seconds })
  end)

  it("takes no more memory for more results", function()
    local tally = bs.stat.tally()
    tally:add(result(row("cs", 1), row("faults", 1)))
    local function kilobytes_after(count)
      for _ = 1, count do
        tally:add(result())
      end
      collectgarbage()
      return collectgarbage "count"
    end
    local before = kilobytes_after(1000)
    assert.is_true(kilobytes_after(10000) - before < 500)
    assert.equal(11001, tally:sum().seconds)
  end)
end)

describe("bs.stat.json", function()
  it("writes a row of one's own as -j does", function()
    local found = bs.json.decode(bs.stat.json(row("bytes", 12), { { "file", 'a"b' } }))
    assert.same({ "12.000000", "bytes", 'a"b' }, { found["counter-value"], found.event, found.file })
    assert.is_nil(found.complete)
    assert.has_error(function()
      bs.stat.json(row("bytes", 12), { { 'a"', 1 } })
    end)
  end)
end)

describe("bs.statistics", function()
  it("gives a mean and its standard error", function()
    local estimate = bs.statistics.mean { 90, 110, 95, 105, 100 }
    assert.same({ 100, 4, "100 +- 3.53553" }, { estimate.mean, estimate.freedom, tostring(estimate) })
    assert.near(2.78 * math.sqrt(12.5), bs.statistics.margin(estimate), 1e-9)
    assert.is_nil(bs.statistics.margin(bs.statistics.mean { 1 }, bs.statistics.mean { 2 }))
  end)

  it("divides by the weights", function()
    assert.equal(10, bs.statistics.mean({ 10, 30 }, { 1, 3 }).mean)
    assert.is_nil(bs.statistics.mean({ 0 }, { 0 }))
  end)

  it("trims outliers", function()
    local estimate = bs.statistics.trimmed_mean { 1000, 2, 3, 4, -50 }
    assert.equal(3, estimate.mean)
    assert.near(math.sqrt(4 / 6), estimate.error, 1e-12)
  end)
end)

describe("bs.parse_events", function()
  it("numbers the names, and refuses an unknown one", function()
    local events = bs.parse_events { "cs:u,{faults,task-clock}", "duration_time" }
    assert.same(
      { "context-switches", 4, "duration_time" },
      { events[1].generic, events[4].item, events[4].tool }
    )
    assert.equal("not_found", support.failure(bs.parse_events, "cycels").kind)
  end)
end)
