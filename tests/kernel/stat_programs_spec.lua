local bs = require "bpfscript"
local programs = require "tests.support.programs"
local support = require "tests.support"

local SIGHUP, SIGINT, SIGTERM = 1, 2, 15
local RUNS = 2000

describe("stat.lua --prog", function()
  local object, program
  before_each(function()
    object = programs.load "known"
    program = object:program "large"
  end)

  -- Runs stat.lua around RUNS runs of the program.
  local function stat(words)
    for _, word in ipairs { "--", programs.driver(program, RUNS) } do
      words[#words + 1] = word
    end
    local result = support.run(support.bpfscript { "stat.lua", unpack(words) })
    assert.equal(0, result.status, result.stderr)
    return result
  end

  it("keeps a command's output out of rows that are parsed, and only those #portable", function()
    local file = support.folder() .. "/rows"
    for _, case in ipairs {
      { "stderr", "stat.lua", "--prog", program.id, "-j" },
      { "stderr", "stat.lua", "--prog", program.id, "-x,", "-o", "/dev/stdout" },
      { "stderr", "profile.lua", "--prog", program.id, "-j" },
      { "stderr", "profile.lua", "id", program.id, "run-time", "-j" },
      { "stdout", "stat.lua", "--prog", program.id },
      { "stdout", "stat.lua", "--prog", program.id, "-j", "-o", file },
      { "stdout", "stat.lua", "-e", "cs", "-j" },
    } do
      local stream = table.remove(case, 1)
      table.move({ "--", "echo", "chatter" }, 1, 3, #case + 1, case)
      local result = support.run(support.bpfscript(case))
      assert.equal(0, result.status, result.stderr)
      assert.matches("chatter", result[stream])
      assert.not_matches("chatter", result[stream == "stdout" and "stderr" or "stdout"])
    end
  end)

  it("is suggested when a program is given as the command #portable", function()
    local result = support.run(support.bpfscript { "stat.lua", program.id })
    assert.equal(127, result.status)
    assert.matches(("\nhint: .* %%-%%-prog %d\n$"):format(program.id), result.stderr)
    assert.not_matches("hint", support.run(support.bpfscript { "stat.lua", "no-such-command" }).stderr)
  end)

  it("prints the runs, then the value, the event and the figure per run", function()
    local result = stat { "--prog", program.id }
    assert.matches(("\n +2,000 +runs +large%%(%d%%) +# method %%a+\n"):format(program.id), result.stdout)
    assert.matches(
      "\n +[%d.]+ msec run%-time +large%(%d+%) +# [%d,.]+ ns per run %(raw [%d,.]+ ns%)",
      result.stdout
    )
    assert.equal("", result.stderr)
  end)

  it("gives a JSON row for each program and event, and keeps notes off standard output", function()
    local idle = object:program "small"
    local result = stat { "--prog", program.id .. "," .. idle.id, "-e", "run-time", "-j" }
    local rows = support.json_lines(result.stdout)
    local row = programs.row(rows, { prog = "large" })
    assert.same({ 2, program.id, "", RUNS, 0 }, { #rows, row["prog-id"], row.attach, row.runs, row.lost })
    assert.same({ "msec", "run-time", 100 }, { row.unit, row.event, row["pcnt-running"] })
    assert.near(tonumber(row["counter-value"]) * 1e6 / RUNS, row["per-run"], 0.01)
    assert.is_true(row["per-run"] > 0 and row["raw-per-run"] > row["per-run"])
    assert.equal("did not run", programs.row(rows, { prog = "small" }).reason)
    assert.equal("", result.stderr)

    local called = programs.load("lookup"):program "balancer_ingress_v6"
    result = stat { "--prog", called.id, "-e", "run-time", "-j" }
    assert.equal(1, #support.json_lines(result.stdout))
    assert.matches("balancer_ingress_v6 did not run; .*tail call", result.stderr)
  end)

  it("counts above zero with and without -I, also when the interval outlasts the command", function()
    local events = programs.can_probe(program) and { "run-time", "cpu-clock" } or { "run-time" }
    for _, timing in ipairs { {}, { "-I", "10000000" }, { "-I", "50" } } do
      local totals, runs = {}, 0
      local result = stat { "--prog", program.id, "-j", "-e", table.concat(events, ","), unpack(timing) }
      for _, row in ipairs(support.json_lines(result.stdout)) do
        totals[row.event] = (totals[row.event] or 0) + tonumber(row["counter-value"])
        runs = runs + (row.event == "run-time" and row.runs or 0)
      end
      assert.equal(RUNS, runs)
      for _, event in ipairs(events) do
        assert.is_true(totals[event] > 0, event)
      end
    end
  end)

  it("sums intervals with --summary, and averages runs with -r #portable", function()
    local rows = support.json_lines(stat({ "--prog", program.id, "-j", "-I", "20", "--summary" }).stdout)
    assert.same({ nil, RUNS }, { rows[#rows].interval, rows[#rows].runs })
    local mean = support.json_lines(stat({ "--prog", program.id, "-j", "-r", "2" }).stdout)[1]
    assert.equal(RUNS, mean.runs)
    assert.near(tonumber(mean["counter-value"]) * 1e6 / RUNS, mean["per-run"], 0.01)
    assert.is_number(mean.variance)
  end)

  it("puts its own fields after perf's in -x, and only rows in a -j file #portable", function()
    local line = stat({ "--prog", program.id, "-e", "run-time", "-x", ";" }).stdout
    local perf_fields = "^[%d.]+;msec;run%-time;%d+;100.00;[%d.]+;CPUs utilized;"
    assert.matches(perf_fields .. "large;" .. program.id .. ";;%a+;2000;[%d.]+;[%d.]+;0;;;;;;;;\n$", line)
    local path = support.folder() .. "/rows"
    assert.equal("", stat({ "--prog", program.id, "-e", "run-time", "-j", "-o", path }).stdout)
    assert.equal(RUNS, support.json_lines(support.read(path))[1].runs)
  end)

  it("sums the programs of -b into perf's rows on standard error", function()
    local result = stat { "-b", program.id .. "," .. object:program("small").id, "-e", "run-time", "-j" }
    local rows = support.json_lines(result.stderr)
    assert.same({ "", 1 }, { result.stdout, #rows })
    assert.is_true(tonumber(rows[1]["counter-value"]) > 0)
    assert.is_nil(rows[1].prog)
  end)

  it("prints histograms and verdicts", function()
    if not programs.can_probe(program) then
      pending "this kernel refuses fentry"
    end
    program = object:program "verdicts"
    local shown = stat({ "--prog", program.id, "--hist", "--by", "retval" }).stdout
    assert.matches("500 +runs +verdicts%(%d+%) XDP_DROP", shown)
    assert.matches(
      "p50 [%d,]+ ns +p99 [%d,]+ ns +p99.9 [%d,]+ ns +max [%d,]+ ns\n +[%d,]+ to [%d,]+ +[%d,]+ #",
      shown
    )
    local rows = support.json_lines(stat({ "--prog", program.id, "--hist", "--by", "retval", "-j" }).stdout)
    local row = programs.row(rows, { retval = "XDP_PASS", runs = 1500 })
    assert.is_true(row.p50 <= row.p99 and row.p99 <= row["p99.9"] and row["p99.9"] <= row.max)
  end)

  for name, signal in pairs { SIGINT = SIGINT, SIGTERM = SIGTERM, SIGHUP = SIGHUP } do
    it("reports what it has on " .. name, function()
      local command =
        support.start(support.bpfscript { "stat.lua", "--prog", program.id, "-j", "-I", "20", "--summary" })
      support.eventually(function()
        return command:stdout() ~= ""
      end, "the first interval")
      object:run { program = "large", runs = 77 }
      local result = command:finish(signal)
      local rows = support.json_lines(result.stdout)
      assert.same({ 0, 77 }, { result.status, rows[#rows].runs })
    end)
  end

  it("refuses flags that mean nothing for programs, by name #portable", function()
    for complaint, words in pairs {
      ["--prog cannot be combined with -C"] = { "--prog", "1", "-C", "0" },
      ["--prog cannot be combined with --per-core"] = { "--prog", "1", "--per-core" },
      ["--hist needs --prog"] = { "--hist" },
      ["'200' is not a percentage"] = { "--prog", "1", "--duty", "200" },
    } do
      local result = support.run(support.bpfscript { "stat.lua", unpack(words) })
      assert.equal(2, result.status)
      assert.matches(complaint, result.stderr, 1, true)
    end
  end)
end)

describe("a program's name #portable", function()
  it("stays text in every format", function()
    local program = programs.load("known"):program "small"
    program.attach = 'xdp:e\27[2J",\n\255'
    local row = { program = program, event = "run-time", status = "counted", value = 1, runs = 1, lost = 0 }
    row.enabled, row.running, row.per_run, row.raw_per_run, row.method = 1, 1, 1, 2, "stats"
    local result = require("bpfscript.counts").new { rows = { row }, seconds = 1, method = "stats" }
    for _, format in ipairs { {}, { "-j" }, { "-x," } } do
      local path = support.folder() .. "/out"
      local words = { "--prog", "1", "-o", path, unpack(format) }
      local flags = bs.script.parse(words, { name = "stat.lua", summary = "" }, bs.stat.flags)
      bs.with(bs.stat.printer(flags), function(printer)
        printer:total(result)
      end)
      assert.matches("xdp:e", support.read(path))
      assert.is_nil(support.read(path):find "[\27\255]")
    end
  end)
end)
