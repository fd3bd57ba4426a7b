local bs = require "bpfscript"
local example_profiles = require "tests.support.example_profiles"
local support = require "tests.support"

local function merged(defaults, fields)
  for key, value in pairs(fields or {}) do
    defaults[key] = value or nil
  end
  return defaults
end

-- A row about a process. A field given as false is left out.
local function count(value, fields)
  local shown = type(value) == "number" and ("%f"):format(value) or value
  local row = { ["counter-value"] = shown, unit = "", event = "page-faults", ["pcnt-running"] = 100 }
  return bs.json.encode(merged(row, fields))
end

local function program(per_run, fields)
  local row = { event = "run-time", unit = "ns", prog = "lb", ["prog-id"] = 7, attach = "xdp eth0", lost = 0 }
  row.method, row.runs, row["per-run"] = "probe", 1000, per_run
  row = merged(row, fields)
  return count(row["counter-value"] or row["per-run"] * row.runs, row)
end

-- A row for each figure, as intervals of a second.
local function intervals(row, figures)
  local lines = {}
  for index, figure in ipairs(figures) do
    lines[index] = row(figure, { interval = index })
  end
  return lines
end

local function file(input)
  local path = support.folder() .. "/input"
  if input.save then
    input:save(path)
    return path
  end
  return support.write(path, type(input) == "string" and input or table.concat(input, "\n") .. "\n")
end

local function compare(before, after, options)
  return bs.compare(file(before), file(after), merged({ fail_above = "5%" }, options))
end

local function diff(before, after, ...)
  return support.run(support.bpfscript { "diff.lua", file(before), file(after), ... })
end

describe("comparing the sizes of programs", function()
  local function sized(insns)
    return program(100, { ["verified-insns"] = insns, ["jited-bytes"] = 300 })
  end

  it("shows them beside times, and judges them only on request", function()
    local result = compare(sized(511), sized(20011))
    assert.equal("passed: no regression over 5% in 1 figure", result.summary)
    assert.matches("verified%-insns +511 +20,011 +%+3816.0%% +grew %(not judged%)", tostring(result))
    assert.matches("fails only if %-%-event names it", result.notes[1])
    assert.equal("regressed", compare(sized(511), sized(537), { event = "verified-insns" }).verdict)
    assert.equal("pass", compare(sized(511), sized(536), { event = "verified-insns" }).verdict)
    assert.equal("pass", compare(sized(511), sized(20011), { event = "jited-bytes" }).verdict)
  end)

  it("takes a baseline from before there were any, unless they are asked for", function()
    local result = compare(program(100), sized(511))
    assert.same({ "pass", 1 }, { result.verdict, #result.rows })
    result = compare(program(100), sized(511), { event = "verified-insns" })
    assert.matches("^cannot compare verified%-insns of lb on xdp eth0: missing before", result.summary)
  end)

  it("matches those of a container's program whatever its network namespace is called", function()
    local function placed(attach, insns)
      return program(100, { attach = attach, ["verified-insns"] = insns })
    end
    local result =
      compare(placed("xdp:eth0@41", 100), placed("xdp:eth0@52", 200), { event = "verified-insns" })
    assert.matches("^regressed: verified%-insns of lb on xdp:eth0 grew", result.summary)
  end)

  it("judges them where there is nothing else, as in the lines of list.lua", function()
    local function listed(bytes)
      return bs.json.encode { id = bytes, name = "lb", tag = "0", attach = "", ["jited-bytes"] = bytes }
    end
    assert.matches("^regressed: jited%-bytes of lb grew by 10.0%%", compare(listed(100), listed(110)).summary)
  end)
end)

describe("comparing values", function()
  local function counts(value)
    local row =
      { event = "cs", status = "counted", value = value, unit = "", scale = 1, enabled = 1, running = 1 }
    return require("bpfscript.counts").new { rows = { row }, seconds = 1, method = "plain" }
  end

  it("takes counts, beside counts or a file", function()
    assert.equal("regressed", bs.compare(counts(100), counts(106), { fail_above = "5%" }).verdict)
    assert.equal(6, bs.compare(file(count(100, { event = "cs" })), counts(106)).rows[1].change)
  end)

  it("takes a list for several runs", function()
    local before, after = bs.lists.map({ 90, 110, 100 }, counts), bs.lists.map({ 100, 120, 110 }, counts)
    local row = bs.compare(before, after, { fail_above = "5%" }).rows[1]
    assert.same({ 100, 110, "noise" }, { row.before, row.after, row.verdict })
  end)

  it("does not pass a program that cannot be run, if it no longer loads", function()
    local function verdict(jited_bytes)
      local function row(name, status, side, before)
        return { name = name, status = status, side = side, before = before, reason = "", jited_bytes = 9 }
      end
      local timed, traced = row("lb", "counted", 1), row("tracer", "not supported", 1)
      local rows =
        { timed, row("lb", "counted", 2, timed), traced, row("tracer", "not supported", 2, traced) }
      timed.per_run, rows[2].change, rows[4].jited_bytes = 70, { nanoseconds = 0, noise = 1 }, jited_bytes
      local benchmark = { method = "test-run", json = error, objects = 2, rows = rows }
      return bs.compare(benchmark, nil, { fail_above = "5%" }).verdict
    end
    assert.same({ "pass", "error" }, { verdict(9), verdict(nil) })
  end)

  it("refuses anything else", function()
    for _, value in ipairs { {}, { counts(1), 2 }, 3 } do
      assert.matches(
        "after: expected a path, a profile, counts",
        support.failure(bs.compare, counts(1), value)
      )
    end
  end)
end)

describe("comparing counts", function()
  it("matches a container's programs whatever its network namespace is called", function()
    local result = compare(
      program(100, { attach = "tc:eth0@41:ingress,tc:eth0@52:ingress" }),
      program(100, { attach = "tc:eth0@cni-7:ingress" })
    )
    assert.same({ "pass", 1 }, { result.verdict, #result.rows })
    local one, other =
      { attach = "cgroup:/user@1.service:device" }, { attach = "cgroup:/user@2.service:device" }
    assert.not_equal("pass", compare(program(100, one), program(100, other)).verdict)
  end)

  it("matches programs by name and attach point, per run", function()
    local before = { program(100), program(50, { attach = "xdp eth1", ["prog-id"] = 8 }) }
    local after =
      { program(40, { attach = "xdp eth1", runs = 9 }), program(110, { ["prog-id"] = 99, runs = 5 }) }
    local result = compare(before, after)
    local first = { prog = "lb", attach = "xdp eth0", event = "run-time", unit = "ns", per = "run" }
    merged(first, { before = 100, after = 110, change = 10, relative = 0.1, verdict = "regressed" })
    assert.same(first, result.rows[1])
    assert.same({ -10, "shrank" }, { result.rows[2].change, result.rows[2].verdict })
    assert.equal("regressed", result.verdict)
  end)

  it("fails above the limit, not at it", function()
    assert.equal("pass", compare(program(100), program(105)).verdict)
    assert.equal("regressed", compare(program(100), program(105.01)).verdict)
    assert.equal("pass", compare(program(100), program(100), { fail_above = 0 }).verdict)
    assert.equal("regressed", compare(program(0), program(1)).verdict)
    assert.equal("regressed", compare(program(-2, { ["counter-value"] = "0" }), program(1)).verdict)
    assert.equal("pass", compare(program(100), program(900), { fail_above = false }).verdict)
  end)

  it("passes growth under the floor, and holds a time to times alone", function()
    assert.equal("pass", compare(program(10), program(13), { floor = "3ns" }).verdict)
    assert.equal("regressed", compare(program(10), program(14), { floor = 3 }).verdict)
    assert.equal("regressed", compare(count(10), count(13), { floor = "1ms" }).verdict)
    local clock = { event = "task-clock", unit = "msec" }
    assert.equal("pass", compare(count(1, clock), count(1.5, clock), { floor = "0.6ms" }).verdict)
  end)

  it("takes noise from intervals, as Welch's test does", function()
    local before = intervals(program, { 90, 110, 95, 105, 100 })
    local result = compare(before, intervals(program, { 98, 118, 103, 113, 108 }))
    local row = result.rows[1]
    assert.equal(
      "cannot tell: the noise in run-time of lb on xdp eth0 is 11.6%, wider than the limit of 5%",
      result.summary
    )
    -- Both deviate by sqrt(62.5), so the error of the difference is 5; t is 2.31 at 8 degrees of freedom.
    assert.near(11.55, row.noise, 1e-6)
    assert.equal("noise", row.verdict)
    assert.matches("cannot tell", row.reason)
    assert.equal("regressed", compare(before, intervals(program, { 105, 125, 110, 120, 115 })).verdict)
  end)

  it("takes noise from appended runs and from -r", function()
    local function runs(...)
      local lines = {}
      for index, figure in ipairs { ... } do
        lines[index] = program(figure, { ["prog-id"] = index })
      end
      return lines
    end
    assert.equal("noise", compare(runs(90, 110, 100), runs(100, 120, 110)).rows[1].verdict)
    assert.equal("regressed", compare(runs(99, 101, 100), runs(109, 111, 110)).verdict)
    assert.equal("noise", compare(count(100, { variance = 4 }), count(110, { variance = 4 })).rows[1].verdict)
    assert.equal("regressed", compare(count(100, { variance = 1 }), count(110, { variance = 1 })).verdict)
  end)

  -- A row as bench.lua writes it, whose loads agree closely.
  local function benched(per_run, fields)
    return program(
      per_run,
      merged({ method = "test-run", ["raw-per-run"] = per_run + 100, variance = 0.5 }, fields)
    )
  end

  it("allows for what differs between runs, however well each agrees with itself", function()
    for _, variance in ipairs { false, 0.01, 0.6 } do
      local before = benched(70, { variance = variance })
      local rerun = diff(before, benched(70 * 1.274, { variance = variance }), "--fail-above", "5%")
      assert.equal(0, rerun.status)
      assert.matches("\ncannot tell: the noise in .* is 30.0%%, wider than the limit of 5%%\n$", rerun.stderr)
      assert.equal("regressed", compare(before, benched(105, { variance = variance })).verdict)
    end
    assert.equal("noise", compare(benched(2), benched(6)).rows[1].verdict)
    local clock = { event = "task-clock", unit = "msec", variance = 0.1 }
    assert.equal("noise", compare(count(100, clock), count(120, clock)).rows[1].verdict)
  end)

  it("cannot tell whenever the noise is wider than the limit, and only then", function()
    assert.equal(1, compare(benched(70), benched(69)).undecided)
    assert.matches("^passed", compare(benched(70), benched(80), { fail_above = "40%" }).summary)
    assert.matches("^passed", compare(benched(70), benched(80), { floor = "25ns" }).summary)
    assert.matches("^passed", compare(benched(70), benched(30)).summary)
  end)

  it("judges finely once each file has five runs, and takes no interval for a run", function()
    local function five(base, key)
      local lines = {}
      for index = 1, 5 do
        lines[index] = benched(base + index / 10, { [key] = index })
      end
      return lines
    end
    assert.equal("regressed", compare(five(70, "prog-id"), five(77, "prog-id")).verdict)
    assert.matches("^passed", compare(five(70, "prog-id"), five(71, "prog-id")).summary)
    assert.equal(1, compare(five(70, "interval"), five(77, "interval")).undecided)
    assert.equal(1, compare(five(70, "prog-id"), benched(77)).undecided)
  end)

  it("does not judge our own programs, unless they are named", function()
    local leader = { prog = "on_switch", attach = "raw_tracepoint:sched_switch" }
    local before = { program(1), program(1, leader), program(1, { prog = "bpfscript_exit" }) }
    local after = { program(1), program(9, leader), program(1, { prog = "bpfscript_entry" }) }
    local result = compare(before, after)
    assert.same({ "pass", 2, "not judged" }, { result.verdict, #result.rows, result.rows[2].reason })
    assert.equal("pass", compare(before, program(1)).verdict)
    assert.equal("regressed", compare(before, after, { prog = "on_switch" }).verdict)
    local theirs = { prog = "on_switch" }
    assert.equal("regressed", compare(program(1, theirs), program(9, theirs)).verdict)
  end)

  it("lets no stub of an interval pass for noise", function()
    local after = { program(200, { interval = 1 }), program(9000, { interval = 1.01, runs = 2 }) }
    assert.equal("regressed", compare(program(100), after).verdict)
  end)

  it("counts a summary once, and idle intervals not at all", function()
    local after = intervals(program, { 100, 120 })
    after[3], after[4] = program(0, { interval = 3, runs = 0 }), program(110, { runs = 2000 })
    after[5] = program(200, { runs = 1000 })
    assert.equal(140, compare(program(100), after).rows[1].after)
  end)

  it("compares processes per second where both files tell their length", function()
    local short, long = intervals(count, { 100, "<not counted>" }), intervals(count, { 50, 50, 50, 50 })
    local result = compare(short, long)
    assert.same({ "second", 50, 50 }, { result.rows[1].per, result.rows[1].before, result.rows[1].after })
    assert.matches("over 2.00 s before and 4.00 s after", result.notes[1])
    assert.equal("regressed", compare(short, long, { totals = true }).verdict)

    local timed = { count(500), count(10e9, { event = "duration_time", unit = "ns" }) }
    local longer = { count(1000), count(20e9, { event = "duration_time", unit = "ns" }) }
    assert.equal("pass", compare(timed, longer).verdict)
    assert.equal("regressed", compare(timed, longer, { event = "duration_time" }).verdict)

    result = compare(count(100), long)
    assert.same({ "total", 200 }, { result.rows[1].per, result.rows[1].after })
    assert.matches("compared totals", result.notes[1])
  end)

  it("adds up threads of one name", function()
    local before = { count(1, { thread = "a-b-10" }), count(2, { thread = "a-b-11" }) }
    local row = compare(before, count(3, { thread = "a-b-77" })).rows[1]
    assert.same({ "a-b", "same" }, { row.thread, row.verdict })
  end)

  local UNCOUNTED = { ["counter-value"] = "<not counted>", ["per-run"] = false, reason = "no PMU" }
  local UNSUPPORTED = { ["counter-value"] = "<not supported>", ["per-run"] = false }
  for reason, pair in pairs {
    ["missing after"] = { { program(1), program(1, { prog = "fw" }) }, program(1) },
    ["missing before"] = { program(1), { program(1), program(1, { attach = "tc eth0" }) } },
    ["from several objects after"] = {
      program(1),
      { program(1, { object = "a" }), program(1, { object = "b" }) },
    },
    ["no runs after"] = { program(100), program(0, { runs = 0, ["counter-value"] = "<not counted>" }) },
    ["no runs before"] = { program(0, { runs = 0 }), program(0, { runs = 0 }) },
    ["not counted after: no PMU"] = { program(100), program(nil, UNCOUNTED) },
    ["not counted before"] = { intervals(count, { "<not counted>" }), intervals(count, { "<not counted>" }) },
    ["not supported before; --event chooses what to judge"] = {
      program(nil, UNSUPPORTED),
      program(nil, UNSUPPORTED),
    },
    ["different methods: probe before, stats after"] = { program(1), program(1, { method = "stats" }) },
    ["different methods: probe before, probe and stats after"] = {
      program(1),
      { program(1), program(1, { method = "stats" }) },
    },
  } do
    it("never passes by accident: " .. reason, function()
      local result = diff(pair[1], pair[2], "--fail-above", "5%")
      assert.equal(1, result.status)
      assert.matches(": " .. reason .. "\n", result.stderr, 1, true)
    end)
  end

  it("skips what neither machine supports, unless it is a gate or nothing is left", function()
    local cycles = count("<not supported>", { event = "cycles" })
    assert.equal(0, diff({ cycles, count(1) }, { cycles, count(1) }).status)
    assert.equal(0, diff({ cycles, count(1) }, { cycles, count(1) }, "--fail-above=0%", "-e", "page*").status)
    assert.matches("nothing to compare", diff(cycles, cycles).stderr)
  end)

  it("refuses an event or a program that matches nothing", function()
    local result = diff(program(1), program(1), "--event", "run-time,cycels")
    assert.same({ 1, "" }, { result.status, result.stdout })
    assert.equal("bpfscript: neither input has an event 'cycels'\nhint: they have run-time\n", result.stderr)
    assert.equal(1, diff(program(1), program(1), "--prog", "fw").status)
    local raw = count(1, { event = "cpu/event=1,umask=2/" })
    assert.equal(0, diff(raw, raw, "-e", "cpu/event=1,umask=2/").status)
  end)
end)

describe("stat files as people save them", function()
  local first, second = program(90), program(110)
  local function indented(line)
    return (line:gsub("^{", "{\n  "):gsub(',"', ',\n  "'):gsub("}$", "\n}"))
  end

  for name, content in pairs {
    ["CRLF and a byte-order mark"] = "\239\187\191" .. first .. "\r\n" .. second .. "\r\n",
    ["blank lines, and no last newline"] = "\n \n  " .. first .. " \n\n" .. second,
    ["comments and notes"] = "# started on Monday\n\n" .. first .. "\nnote: hello\n" .. second,
    ["indented by jq"] = indented(first) .. "\n" .. indented(second) .. "\n",
    ["an array"] = "[\n" .. indented(first) .. ",\n" .. indented(second) .. "\n]\n",
    ["an array on one line"] = "[" .. first .. "," .. second .. "]",
    ["perf's further ratios"] = first .. '\n{"metric-value" : 1, "metric-unit" : "x"}\n' .. second,
  } do
    it("reads " .. name, function()
      assert.same(compare({ first, second }, first).rows, compare(content, first).rows)
    end)
  end

  for complaint, content in pairs {
    ["line 2: the JSON is damaged or cut short"] = first .. "\r\n" .. second:sub(1, -9) .. "\r\n" .. first,
    ["line 3: not a row of JSON"] = first .. "\n\nmake: done\n",
    ["line 13: not a row of stat.lua"] = indented(program(1, { lost = false })) .. '\n{"a": 1}',
    ['line 1: counter-value is "1,5"'] = count "1,5",
    ['line 1: counter-value is "nan"'] = count "nan",
    ["line 1: runs is -1"] = program(-1, { runs = -1 }),
    ["line 1: prog is not a string"] = program(1, { prog = { 1 } }),
  } do
    it("says " .. complaint, function()
      local failure = support.failure(compare, first, content)
      assert.equal("bad_data", failure.kind)
      assert.matches("/input: " .. complaint, failure.message, 1, true)
    end)
  end

  it("points from separated fields to -j", function()
    assert.matches("with %-j", support.failure(compare, first, "12,,page-faults,99,100.00,,\n").hint)
  end)

  it("keeps hostile names as text", function()
    local name = table.concat(example_profiles.HOSTILE)
    local result = diff(program(1, { prog = name }), program(2, { prog = name }), "--fail-above", "1%")
    assert.equal(3, result.status)
    assert.is_nil((result.stdout .. result.stderr):find "[%z\27\255]")
    assert.equal(2, select(2, result.stdout:gsub("\n", "")))
  end)
end)

describe("comparing recordings", function()
  local function verdicts(result)
    local found = {}
    for _, row in ipairs(result.rows) do
      found[row.prog or row.event] = row.verdict
    end
    return found
  end

  it("judges each kind of time and each program, per second", function()
    local result = compare(
      example_profiles.server(),
      example_profiles.server { filter = 1.1, schedule = 0.5, seconds = 20 }
    )
    assert.same(
      { running = "grew", runnable = "same", blocked = "shrank", filter = "regressed" },
      verdicts(result)
    )
    assert.near(0.22e9, result.rows[4].after, 1)
    assert.equal("pass", compare(example_profiles.server(), example_profiles.server { seconds = 20 }).verdict)
    assert.equal(
      "regressed",
      compare(example_profiles.server(), example_profiles.server { seconds = 6 }, { totals = true }).verdict
    )
  end)

  it("takes noise from the number of samples", function()
    local before, after =
      example_profiles.server { seconds = 0.01 }, example_profiles.server { parse = 1.2, seconds = 0.01 }
    assert.equal("noise", verdicts(bs.compare(before, after, { fail_above = 0.05 })).running)
  end)

  it("fails on a small part of the whole only when that is asked for", function()
    local before, after =
      example_profiles.server { preempt = 0.01 }, example_profiles.server { preempt = 0.03 }
    assert.equal("pass", compare(before, after).verdict)
    assert.equal("regressed", compare(before, after, { event = "runnable" }).verdict)
  end)

  it("never passes by accident", function()
    local server = example_profiles.server()
    assert.matches("filter: missing after", compare(server, example_profiles.server { filter = 0 }).summary)
    assert.matches("running: missing after", compare(server, server:filter { state = "preempted" }).summary)
    assert.matches("different methods", compare(server, example_profiles.server { method = "other" }).summary)
    assert.matches("no samples", support.failure(compare, server, server:filter { comm = "none" }).message)
    assert.matches("with a recording", support.failure(compare, server, program(1)).message)
  end)

  it("draws the difference, and still judges it", function()
    for ending, start in pairs { html = "<!DOCTYPE html>", svg = "<svg " } do
      local path = support.folder() .. "/change." .. ending
      local result = diff(
        example_profiles.server(),
        example_profiles.server { parse = 2 },
        "--fail-above",
        "5%",
        "-o",
        path
      )
      assert.equal(3, result.status)
      assert.equal(start, support.read(path):sub(1, #start))
      assert.matches("running +400 ms/s", support.read(path), 1, true)
    end
  end)

  it("writes no file that would not be what its name says, nor over an input", function()
    local folder = support.folder()
    local input = support.write(folder .. "/in.svg", "main;work 1\n")
    for _, name in ipairs { "x.png", "x.folded", "in.svg" } do
      local result = support.run(support.bpfscript { "diff", input, input, "-o", folder .. "/" .. name })
      assert.not_equal(0, result.status)
    end
    assert.same({ "in.svg" }, require("bpfscript.system.sysfs").list(folder))
    assert.equal("main;work 1\n", support.read(input))
  end)

  it("lists the largest changes after the verdicts", function()
    local result = diff(
      example_profiles.server(),
      example_profiles.server { parse = 2 },
      "-j",
      "--by",
      "func",
      "--top",
      "1"
    )
    local rows = support.json_lines(result.stdout)
    assert.same(
      { 0, 5, "running", "parse", 4e8 },
      { result.status, #rows, rows[1].event, rows[5].func, rows[5].change }
    )
  end)
end)

describe("diff.lua", function()
  it("prints a table, and exits with 3 on a regression", function()
    assert.same({
      status = 3,
      stdout = "SUBJECT         EVENT         BEFORE       AFTER  CHANGE\n"
        .. "lb on xdp eth0  run-time  100 ns/run  120 ns/run  +20.0%  REGRESSED\n",
      stderr = "regressed: run-time of lb on xdp eth0 grew by 20.0%, over the limit of 5%\n",
    }, diff(program(100), program(120), "--fail-above", "5%"))
  end)

  it("reads pipes", function()
    local script = '"$0" diff.lua <(cat "$1") - --fail-above 1% <"$1"'
    for _, input in ipairs { program(1), example_profiles.server() } do
      assert.equal(0, support.run({ "bash", "-c", script, support.binary, file(input) }).status)
    end
  end)

  it("refuses flags that would not do what they say", function()
    for _, words in ipairs {
      { "--fail-above", "5" },
      { "--fail-above=" },
      { "--fail-above=-5%" },
      { "--fail-above", "5%", "--floor", "nan" },
      { "--floor", "3" },
      { "-o", support.folder() .. "/x.html" },
    } do
      assert.equal(2, diff(program(1), program(1), unpack(words)).status)
    end
  end)

  it("does not write its report over an input, and neither do the other scripts", function()
    local folder, stacks = support.folder(), "main;work 1\n"
    support.write(folder .. "/in", stacks)
    for _, words in ipairs { { "diff", "in", "in" }, { "report", "in" }, { "bench", "a.o", "--data", "in" } } do
      table.move({ "-o", "./in" }, 1, 2, #words + 1, words).cwd = folder
      local result = support.run(support.bpfscript(words))
      assert.same({ 2, "bpfscript: will not write ./in: it is an input\n" }, { result.status, result.stderr })
      assert.equal(stacks, support.read(folder .. "/in"))
    end
  end)
end)
