-- stat.lua, diff.lua and export.lua on probe points, from the command line.
local bs = require "bpfscript"
local counting = require "tests.support.counting"
local exported = require "tests.support.exported"
local support = require "tests.support"

local it = support.needing_linux("6.1", it)

local CALLS = support.workload "calls"
local TAKES = "uprobe:" .. CALLS .. ":takes"
local SIGUSR1, SIGINT = 10, 2

local function stat(...)
  return support.must(support.bpfscript { "stat.lua", ... })
end

local function rows(...)
  return support.json_lines(stat("-j", ...))
end

-- The runs of each key, from rows of one event.
local function runs_by(name, found)
  local runs = {}
  for _, row in ipairs(found) do
    runs[row[name] or ""] = (runs[row[name] or ""] or 0) + row.runs
  end
  return runs
end

local function waiting(...)
  local process = support.start { CALLS, "wait", ... }
  support.eventually(function()
    return process:stdout() ~= ""
  end, "the workload")
  return process
end

describe("stat.lua --at #portable", function()
  it("lists the bytes read by file, the largest first", function()
    local folder = support.folder()
    local small = support.write(folder .. "/small\27", ("x"):rep(20000))
    local large = support.write(folder .. "/large", ("x"):rep(50000))
    local shown = stat(
      "--at",
      "syscall:read",
      "--by",
      "file(arg0)",
      "--value",
      "retval",
      CALLS,
      "reads",
      1000,
      small,
      large
    )
    assert.matches(
      "file%(arg0%)\n +51 [^\n]* 50,000 [^\n]*/large\n +21 [^\n]* 20,000 [^\n]*/small\\x1b\n",
      shown
    )
  end)

  it("prints keys, values and quantiles in -j and -x", function()
    local flags =
      { "--at", TAKES, "--by", "str(arg1)", "--by", "arg2", "--value", "arg0", "--where", "retval > 0" }
    bs.lists.extend(flags, { "--hist", CALLS, "takes", 9 })
    local found = rows(unpack(flags))
    assert.same({ "run-time", "arg0", "run-time", "arg0" }, counting.column(found, "event"))
    local largest = found[2]
    assert.same({ TAKES, "even, 18446744073709551615" }, { largest.point, largest.key })
    assert.same(
      { 3, 14, 4, 8 },
      { largest.runs, tonumber(largest["counter-value"]), largest.p50, largest.max }
    )
    assert.matches(
      '\n13,,arg0,[^\n]*:takes,"odd, 18446744073709551614",uprobe,3,4.333,',
      stat("-x,", unpack(flags))
    )
  end)

  it("finds the negative results of a function whose types are not known", function()
    local stripped = support.folder() .. "/calls"
    support.must { "strip", "--strip-debug", "-o", stripped, CALLS }
    assert.equal(3, rows("--at", "uprobe::takes", "--where", "retval < 0", stripped, "takes", 9)[1].runs)
  end)

  it("does not take a system call's large values for negative ints", function()
    local file = support.write(support.folder() .. "/sparse", "")
    local words = { "--at", "syscall:lseek", "--by", "retval", "--where", "retval > 0 && arg1 > 0" }
    bs.lists.extend(words, { "dd", "of=" .. file, "bs=1", "seek=3000000000", "count=0", "conv=notrunc" })
    local found = rows(unpack(words))
    assert.is_truthy(runs_by("key", found)["3000000000"])
  end)

  it("takes perf's flags for places and repeats", function()
    assert.same({ 9 }, counting.column(rows("--at", TAKES, "--per-thread", CALLS, "takes", 9), "runs"))
    local cpu = tostring(require("bpfscript.system.cpus").online()[1])
    assert.same(
      { [cpu] = 9 },
      runs_by("cpu", rows("--at", TAKES, "-A", "taskset", "-c", cpu, CALLS, "takes", 9))
    )
    local mean = rows("--at", TAKES, "--by", "pid", "--value", "1", "-r", "2", CALLS, "takes", 8)
    assert.same({ 4, 4, 100 }, { #mean, tonumber(mean[2]["counter-value"]), mean[2].variance })
  end)

  it("adds its intervals up to the summary", function()
    local process = waiting("takes", 9)
    local words =
      { "stat.lua", "--at", TAKES, "--by", "str(arg1)", "-p", process.pid, "-I", "20", "--summary", "-j" }
    local running = support.start(support.bpfscript(words))
    support.eventually(function()
      return running:stdout() ~= ""
    end, "an interval")
    process:finish(SIGUSR1)
    local found = support.json_lines(running:finish().stdout)
    local summary = bs.lists.filter(found, function(row)
      return not row.interval
    end)
    assert.same({ even = 5, odd = 4 }, runs_by("key", summary))
    assert.same({ even = 10, odd = 8, [""] = 0 }, runs_by("key", found))
  end)

  it("marks the place in a bad expression, and does not run the command", function()
    local mark = support.folder() .. "/ran"
    local result =
      support.run(support.bpfscript { "stat.lua", "--at", TAKES, "--where", "1 + retvl", "touch", mark })
    assert.equal(1, result.status)
    assert.matches("\n  1 + retvl\n      ^~~~~\nhint: did you mean retval?\n", result.stderr, 1, true)
    assert.is_false(support.exists(mark))
  end)

  it("writes files that diff.lua compares, also of builds in different places", function()
    local folder = support.folder()
    for name, count in pairs { old = 5, new = 9 } do
      local build = ("%s/%s"):format(folder, name)
      support.must { "cp", CALLS, build }
      stat("--at", "uprobe::takes", "--value", "arg0", "-j", "-o", build .. ".json", build, "takes", count)
    end
    local words = { "diff.lua", "old.json", "new.json", "-e", "arg0", "--fail-above", "50%", cwd = folder }
    local result = support.run(support.bpfscript(words))
    assert.equal(3, result.status)
    assert.matches("/new:takes +arg0 +2.0/run +4.0/run +%+100.0%% +REGRESSED", result.stdout)
  end)
end)

describe("export.lua --at #portable", function()
  it("publishes runs, values and histograms, for a bounded number of keys", function()
    local process = waiting("takes", 100)
    local flags = { "--at", TAKES, "-p", process.pid, "--by", "arg0", "--value", "arg0", "--hist" }
    -- Only the scrape reads, so that it has every call.
    local server = exported.start("--max-keys", "3", "--interval", "1h", unpack(flags))
    server.scrape() -- which waits for the exporter's own first read
    process:finish(SIGUSR1)
    local other = ('{point="%s",key="[other]"}'):format(TAKES)
    local values = server.await("point_runs_total" .. other, 97)
    local keys, sum = 0, 0
    for series, value in pairs(values) do
      if series:find "^point_value_total" then
        keys, sum = keys + 1, sum + value
      end
    end
    assert.same({ 4, 4950 }, { keys, sum })
    assert.equal(97, values["point_duration_seconds_count" .. other])
    assert.equal(1, values[('point_runs_total{point="%s",key="99"}'):format(TAKES)])
    assert.equal(0, server:finish(SIGINT).status)
  end)

  it("can rely on a session to forget the keys that have stopped", function()
    local process = waiting("takes", 10)
    local session = support.closing(bs.counters { at = TAKES, pid = process.pid, by = "arg0", forget = true })
    session:start()
    process:finish(SIGUSR1)
    assert.equal(10, #session:take().rows)
    assert.is_nil(session:read().rows[1].key)
  end)
end)
