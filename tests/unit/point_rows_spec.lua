-- Rows about probe points, given by hand: how they are summed, ranked, printed, compared and exported.
local bs = require "bpfscript"
local column = require("tests.support.counting").column
local counts = require "bpfscript.counts"
local exported = require "tests.support.exported"
local histogram = require "bpfscript.counts.histogram"
local support = require "tests.support"

local READ = "syscall:read"

local function row(point, keys, runs, value, fields)
  local made = { point = point, keys = keys, runs = runs, value = value, lost = 0, status = "counted" }
  made.key = keys and table.concat(bs.lists.map(keys, tostring), ", ")
  made.event, made.unit, made.scale, made.method = "run-time", "msec", 1e-6, "probe"
  made.enabled, made.running, made.per_run = 1e9, 1e9, runs > 0 and value / runs or 0
  made.raw_per_run = made.per_run
  for name, field in pairs(fields or {}) do
    made[name] = field
  end
  return made
end

local function value_row(keys, runs, value, event)
  return row(READ, keys, runs, value, { event = event or "retval", is_value = true, unit = "", scale = 1 })
end

local function hits(point, keys, runs)
  return row(point, keys, runs, runs, { event = "runs", unit = "", scale = 1 })
end

local function result(rows)
  return counts.new { rows = rows, seconds = 1, method = "probe" }
end

local function parse(words)
  local description = { name = "stat.lua", summary = "", command = true }
  return bs.script.parse(words, description, bs.stat.flags)
end

local function saved(found, ...)
  local path = support.folder() .. "/out"
  bs.with(bs.stat.printer(parse { "--at", READ, "-o", path, ... }), function(printer)
    printer:total(found)
  end)
  return path
end

local function printed(found, ...)
  return (support.read(saved(found, ...)):gsub("^# started[^\n]*\n\n", ""))
end

local function files()
  return result {
    row(READ, { "/slow" }, 2, 9e6),
    value_row({ "/slow" }, 2, 10),
    row(READ, { "/big" }, 4, 8e3),
    value_row({ "/big" }, 4, 40960),
    row(READ, { "" }, 1, 500),
    value_row({ "" }, 1, 0),
  }
end

describe("counts of points", function()
  it("are summed by point and key, and keys that print alike stay apart", function()
    local first =
      result { row(READ, { "a, b", "c" }, 1, 10), row(READ, { false }, 1, 1), row("x", { 1 }, 1, 5) }
    local second =
      result { row(READ, { "a", "b, c" }, 1, 20), row(READ, { "false" }, 1, 2), row("x", { 1 }, 3, 35) }
    local sum = first + second
    assert.same({ 10, 1, 40, 20, 2 }, column(sum.rows, "value"))
    assert.same({ 4, 10 }, { sum.rows[3].runs, sum.rows[3].per_run })
  end)

  it("take a key for zero in the repeats that lack it", function()
    local mean = (result { row(READ, { "a" }, 2, 100) } + result { row(READ, { "b" }, 2, 10) }):mean()
    assert.same(
      { 50, 1, 50, 1 },
      { mean.rows[1].value, mean.rows[1].runs, mean.rows[1].per_run, mean.rows[1].variance }
    )
  end)

  it("are ranked by the value, else by the first event, and by CPU in order", function()
    assert.same({ "/big", "/big", "/slow", "/slow", "", "" }, column(files():ranked().rows, "key"))
    assert.equal("/slow", files().rows[1].key)
    assert.same({ 9, 5 }, column(result({ row("a", nil, 7, 5), row("b", nil, 1, 9) }):ranked().rows, "value"))
    assert.same({ 7, 1 }, column(result({ hits("a", nil, 1), hits("b", nil, 7) }):ranked().rows, "runs"))
    local cpus = result { row(READ, nil, 1, 9, { cpu = 10 }), row(READ, nil, 1, 1, { cpu = 2 }) }
    assert.same({ 2, 10 }, column(cpus:ranked().rows, "cpu"))
    assert.matches("^40,960 +retval +syscall:read /big +# 4 runs", tostring(files()):match "\n(.*)")
  end)

  it("do not take wall time for CPU time", function()
    local found = result {
      row(READ, nil, 1, 1e9, { event = "task-clock" }),
      row(READ, nil, 1, 4e9),
      row(READ, nil, 1, 3e9, { event = "cycles", generic = "cycles" }),
      value_row(nil, 1, 5),
    }
    local ratios = found:ratios()
    assert.equal("calls in progress", ratios[found.rows[2]].unit)
    assert.same({ 3, "GHz" }, { ratios[found.rows[3]].value, ratios[found.rows[3]].unit })
    assert.is_nil(ratios[found.rows[4]])
  end)
end)

describe("stat.lua --at", function()
  it("gives each key a line, the largest first", function()
    assert.matches(
      [[
  RUNS  run-time  PER RUN  retval   PER RUN  file(arg0)
     4   8.00 us  2.00 us  40,960  10,240.0  /big
     2   9.00 ms  4.50 ms      10       5.0  /slow
     1    500 ns   500 ns       0       0.0  ""
]],
      printed(files(), "--by", "file(arg0)"),
      1,
      true
    )
  end)

  it("says what --top leaves out, and which points did not run", function()
    assert.matches("/big\n  and 2 more, with 3 runs", printed(files(), "--by", "file(arg0)", "--top", "1"))
    assert.equal(2, #support.json_lines(printed(files(), "--by", "file(arg0)", "--top", "1", "-j")))
    local shown = printed(result { row("uprobe:/a/shop:f", nil, 0, 0), row("uprobe:/a/shop:g", nil, 1, 5) })
    assert.matches("5.00 ns  uprobe:shop:g\n  did not run: uprobe:shop:f\n", shown)
    assert.matches("nothing ran", printed(result {}, "--by", "comm"))
  end)

  it("keeps the largest keys on a terminal's screen, and gives a file all of them", function()
    local rows = {}
    for key = 1, 100 do
      rows[key] = hits(READ, { key }, key)
    end
    assert.matches(" 1  1\n", printed(result(rows), "--by", "arg0"))
    local path = support.folder() .. "/out"
    bs.with(bs.stat.printer(parse { "--at", READ, "--by", "arg0", "-o", path }), function(printer)
      printer.output.is_terminal = true
      printer:total(result(rows))
    end)
    assert.matches(" 71  71\n  and 70 more", support.read(path))
  end)

  it("prints one point as it prints a program", function()
    local shown =
      printed(result { row(READ, nil, 3, 6e6, { histogram = histogram.summarise { [500] = 3 } }) }, "--hist")
    assert.matches(
      "3 +runs +syscall:read +# method probe\n +6.00 msec run%-time +syscall:read +# 2.00 ms per run",
      shown
    )
    assert.matches("s +3 #+\n", shown)
    assert.equal(1, select(2, printed(result { hits(READ, nil, 3) }):gsub("runs", "")))
  end)

  it("keeps a target's text as text, and a 64-bit key exact", function()
    local keys = { 'a\27[2J",\n\255', bs.integer "18446744073709551615" }
    local found = result { value_row(keys, 1, 5, "str(arg0, 5) == 'a'") }
    for _, format in ipairs { "--hist", "-B", "-j", "-x," } do
      local shown = printed(found, "--by", "comm, arg0", format)
      assert.is_nil(shown:find "[\27\255]", format)
      assert.is_nil(shown:find '",\n', format)
    end
    assert.matches('^5,,"str%(arg0, 5%) == \'a\'",.*,syscall:read,"a\\x1b%[2J"",\\x0a', printed(found, "-x,"))
    assert.matches(",18446744073709551615]}", printed(found, "-j"), 1, true)
    assert.matches('^a\27%[2J",\n', bs.json.decode(printed(found, "-j")).key)
  end)

  it("turns its flags into options", function()
    local words = { "--at", "a", "--at", "b", "--by", "x", "--by", "y", "-A", "-p", "7", "-i", "--hist" }
    bs.lists.extend(words, { "--where", "p || q", "--where", "r", "--value", "-arg0", "--max-points", "5" })
    local expected = { at = { "a", "b" }, by = "cpu, x, y", pid = { 7 }, inherit = false, hist = true }
    expected.where, expected.value, expected.max_points = "(p || q) && (r)", "-arg0", 5
    assert.same(expected, bs.stat.options(parse(words)))
    assert.equal("thread", bs.stat.options(parse { "--at", "a", "--per-thread" }).by)
  end)

  it("refuses the flags that cannot work, with the reason", function()
    for complaint, words in pairs {
      ["calls that outlast them"] = { "--at", "a", "--duty", "5" },
      ["in two runs"] = { "--at", "a", "--prog", "1" },
      ["'stats' is not one of auto, probe, fentry, kprobe"] = { "--at", "a", "--method", "stats" },
      ["'kprobe' is not one of auto, probe, stats, sample"] = { "--prog", "1", "--method", "kprobe" },
      ["'uid' is not one of retval, cpu, comm, pid, cgroup"] = { "--prog", "1", "--by", "uid" },
      ["--where needs --at"] = { "--prog", "1", "--where", "1" },
      ["--by needs --prog or --at"] = { "--by", "comm" },
      ["at most 1 time"] = { "--at", "a", "--value", "1", "--value", "2" },
    } do
      local failure = support.failure(function()
        bs.stat.options(parse(words))
      end)
      assert.equal("usage", failure.kind)
      assert.matches(complaint, failure.message, 1, true)
    end
  end)
end)

describe("comparing points", function()
  local function compare(before, after, options)
    options = options or {}
    options.fail_above = "5%"
    return bs.compare(saved(result(before), "-j"), saved(result(after), "-j"), options)
  end

  it("matches keys, per run, and sets aside those that only one side has", function()
    local before = { row(READ, { "a" }, 10, 1000), row(READ, { "gone" }, 1, 5) }
    local found = compare(before, { row(READ, { "a" }, 1, 200), row(READ, { "new" }, 1, 5) })
    assert.same({ "regressed", "skipped", "skipped" }, column(found.rows, "verdict"))
    assert.same({ 100, 200, "run" }, { found.rows[1].before, found.rows[1].after, found.rows[1].per })
    assert.matches("run-time of syscall:read a grew by 100.0%", found.summary, 1, true)
    assert.equal(1000, compare(before, before, { totals = true }).rows[1].before)
  end)

  it("never passes a point that ran on one side only, or that has no key in common", function()
    local other = row("x", nil, 1, 5)
    assert.equal("error", compare({ other, row(READ, nil, 1, 5) }, { other }).verdict)
    assert.equal("error", compare({ other, row(READ, nil, 1, 5) }, { other, row(READ, nil, 0, 0) }).verdict)
    assert.equal(
      "error",
      compare({ other, row(READ, { 1 }, 1, 5) }, { other, row(READ, { 2 }, 1, 5) }).verdict
    )
    assert.equal("error", compare({ row(READ, nil, 0, 0) }, { row(READ, nil, 0, 0) }).verdict)
    assert.equal("pass", compare({ other, row(READ, nil, 0, 0) }, { other, row(READ, nil, 0, 0) }).verdict)
  end)

  it("matches the points of builds in different places, unless that takes a guess", function()
    local function build(...)
      return bs.lists.map({ ... }, function(point)
        return row(point, nil, 1, #point:match "[^:]*$")
      end)
    end
    local before = build("uprobe:/old/shop:ns::f", "uprobe:/old/lib.so:ns::f", "usdt:/v1:p:a..usdt:/v1:p:b")
    local after = build("uprobe:/new/shop:ns::f", "uprobe:/new/lib.so:ns::f", "usdt:/v2:p:a..usdt:/v2:p:b")
    assert.same({ "same", "same", "same" }, column(compare(before, after).rows, "verdict"))
    assert.equal(
      "error",
      compare(build("uprobe:/a:f", "uprobe:/b:f"), build("uprobe:/c:f", "uprobe:/d:f")).verdict
    )
  end)

  it("compares the hits of a point without an end, negative values, and threads by name", function()
    assert.equal("regressed", compare({ hits(READ, nil, 10) }, { hits(READ, nil, 20) }).verdict)
    assert.equal(-5, compare({ value_row(nil, 2, -10) }, { value_row(nil, 2, -10) }).rows[1].after)
    local function thread(tid)
      return row(READ, nil, 1, 5, { tid = tid, comm = "w" })
    end
    assert.same({ "same" }, column(compare({ thread(1), thread(2) }, { thread(3) }).rows, "verdict"))
  end)
end)

describe("the metrics of points", function()
  local function exporter(options)
    local store = require("bpfscript.tools.export.metric_store").new()
    local source = require("bpfscript.tools.export.point_metrics").new(options)
    return function(rows, now)
      source:add(store, result(rows), now)
      store:forget_before(now - 10)
      return exported.parse(store:render())
    end
  end

  local function runs_of(key)
    return ('point_runs_total{point="syscall:read",key="%s"}'):format(key)
  end

  it("label the largest keys, add up the others, and reuse the labels of forgotten keys", function()
    local add = exporter { by = "comm", max_keys = 1 }
    local values = add({ row(READ, { "b" }, 2, 2), row(READ, { "c" }, 3, 3), row(READ, { 'a"\n' }, 1, 9) }, 0)
    assert.same({ 1, 5 }, { values[runs_of 'a\\"\\\\x0a'], values[runs_of "[other]"] })
    assert.equal(7, add({ row(READ, { "b" }, 2, 2) }, 20)[runs_of "[other]"])
    assert.equal(2, add({ row(READ, { "b" }, 2, 2) }, 21)[runs_of "b"])
  end)

  it("keep the bucket of a run that an earlier read counted", function()
    local add = exporter { by = "comm", hist = true }
    add({ row(READ, { "a" }, 1, 5) }, 0)
    local values = add({ row(READ, { "a" }, 0, 0, { histogram = histogram.summarise { [5] = 1 } }) }, 1)
    assert.equal(1, values['point_duration_seconds_count{point="syscall:read",key="a"}'])
  end)

  it("keep a value that falls exact, and have cumulative histograms", function()
    local add = exporter { hist = true }
    local spread = histogram.summarise { [5] = 2, [500] = 1 }
    add({ row(READ, nil, 3, 6e5, { histogram = spread }), value_row(nil, 3, 10) }, 0)
    local values = add({ value_row(nil, 1, -4) }, 1)
    local function of(metric, more)
      return values[('point_%s{point="syscall:read"%s}'):format(metric, more or "")]
    end
    assert.same({ 4, 10, 4 }, { of "runs_total", of "value_total", of "negative_value_total" })
    assert.equal(2, of("duration_seconds_bucket", ',le="1.024e-06"'))
    assert.same({ 3, 3 }, { of("duration_seconds_bucket", ',le="+Inf"'), of "duration_seconds_count" })
    assert.near(6e-4, of "duration_seconds_sum", 1e-12)
  end)
end)
