-- stat.lua beside the installed perf, and what it refuses.
local counting = require "tests.support.counting"
local cpus = require "bpfscript.system.cpus"
local support = require "tests.support"
local trees = require "tests.support.sysfs_trees"

local FAULTS = counting.faults

-- We print as perf 6.1 does. This undoes the three changes that 6.12 has: it names the PMU under -A, quotes a
-- metric's value, and does not pad the time in -x.
local function as_perf_6_1(text)
  if support.must({ "perf", "--version" }):find "^perf version 6%.1%." then
    return text
  end
  local undone = text:gsub(" %[software%]", ""):gsub('("metric%-value" : )"([%d.]+)"', "%1%2")
  return (
    undone:gsub("[^\n]+", function(line)
      local time, rest = line:match "^([^,]+)(,.*)"
      local is_time = time and (time == "summary" or time:find("^%d+%." .. ("%d"):rep(9) .. "$"))
      return is_time and ("%16s%s"):format(time, rest)
    end)
  )
end

local function perf(flags, ...)
  local argv = counting.argv(flags, ...)
  argv[1], argv[2] = "perf", "stat"
  local result = support.run(argv)
  result.stderr = as_perf_6_1(result.stderr)
  return result
end

-- Keeps every name, separator and number of decimals, and hides only what differs from run to run.
local function shape(text)
  local kept = text:gsub('"%(null%)"', '""'):gsub("[KMG]/sec", "/sec"):gsub("%f[%w.]%d+", "N")
  return (kept:gsub("%.(%d+)", function(decimals)
    return "." .. ("d"):rep(#decimals)
  end))
end

local function assert_like_perf(flags, ...)
  for _, format in ipairs { "-x, ", "-j " } do
    local theirs, ours = perf(format .. flags, ...), counting.stat(format .. flags, ...)
    assert.same({ 0, 0 }, { theirs.status, ours.status })
    assert.matches("%d", ours.stderr)
    assert.equal(shape(theirs.stderr), shape(ours.stderr))
  end
end

describe("stat.lua beside perf stat", function()
  for _, flags in ipairs {
    "-e task-clock,cs,faults",
    "-e {cs,faults}:u,faults:k,cs/name=mine/,software/config=2/,software/config=999/",
    "-e sched:sched_process_exec,duration_time",
    "-r 2 -e task-clock,faults",
    "-a -e cpu-clock,cs",
    "-a -A -e cs,faults",
    "-C 0 -e cs",
    "-a --per-core -e cs,faults",
    "-a --per-die -e cs,faults",
    "-a --per-socket -e cs,faults",
    "-a --per-node -e cs,faults",
  } do
    it("has the same fields with " .. flags, function()
      assert_like_perf(flags, FAULTS, "now", 100)
    end)
  end

  for _, flags in ipairs { "--summary", "-A", "--per-socket", "--summary --no-csv-summary" } do
    it("has the same fields with -I " .. flags, function()
      assert_like_perf("-a -e cs -I 20 --interval-count 2 " .. flags)
    end)
  end

  it("has the same fields for threads", function()
    local workers = counting.workers(2, 100)
    assert_like_perf("-e faults -p " .. workers.pid, "sh", "-c", workers.round_command)
    local tid = require("bpfscript.system.tasks").threads(workers.pid)[2].tid
    assert_like_perf("-e faults --per-thread -t " .. tid, "sh", "-c", workers.round_command)
    assert_like_perf("-e faults --per-thread -t " .. workers.pid, "true")
  end)

  it("has the same fields for cgroups", function()
    local cgroup = counting.cgroup(counting.unique_name())
    local everywhere = {}
    for index, cpu in ipairs(cpus.online()) do
      everywhere[index] = ("taskset -c %d %s"):format(cpu, cgroup.run(100))
    end
    for _, flags in ipairs { "-G ", "--for-each-cgroup ", "-r 2 -G " } do
      assert_like_perf("-a -e faults,cs " .. flags .. cgroup.name, "sh", "-c", table.concat(everywhere, ";"))
    end
  end)

  it("has the same table", function()
    local function lines(result)
      return (shape(result.stderr):gsub(" +", " "):gsub(" \n", "\n"))
    end
    for _, flags in ipairs { "-e task-clock,faults", "-a -A -e cs", "-a --per-core -e cs" } do
      assert.equal(lines(perf(flags, "true")), lines(counting.stat(flags, "true")))
    end
  end)

  it("counts the same faults", function()
    local theirs = tonumber(perf("-x, -e faults", FAULTS, "now", 20000).stderr:match "^%d+")
    assert.near(theirs, counting.rows("-e faults", FAULTS, "now", 20000)[1].value, 15)
  end)

  it("adds the same events with each -d", function()
    for _, flags in ipairs { "-d", "-dd", "-ddd" } do
      local names = table.concat(counting.column(counting.rows(flags .. " -e cs true"), "event"), " ")
      local theirs = support.json_lines(perf("-j -e cs " .. flags, "true").stderr)
      assert.equal(table.concat(counting.column(theirs, "event"), " "), names)
    end
  end)
end)

describe("stat.lua refuses", function()
  for flags, expected in pairs {
    ["-aS true"] = { 2, "-S is a flag of perf stat" },
    ["--td-level=2 true"] = { 2, "--td-level is a flag of perf stat" },
    ["record true"] = { 2, "perf stat's 'record'" },
    ["-j -x, true"] = { 2, "-j and -x cannot be combined" },
    ["--interval-count 2"] = { 2, "--interval-count needs -I" },
    ["-D -1 true"] = { 2, "'-1'" },
    ["-I 0.1"] = { 2, "limit of 1 ms" },
    ["-r 2 -a"] = { 2, "-r needs a command" },
    ["-C 1-x"] = { 2, "not a list of CPUs" },
    ["-e cs -G a,b true"] = { 2, "more cgroups than there are events" },
    ["-C 60000"] = { 1, "CPU 60000 is not online" },
    ["-p 2147483647"] = { 1, "no process with id 2147483647" },
    ["-t 2147483647"] = { 1, "no thread with id 2147483647" },
    ["--for-each-cgroup ^no-such-cgroup$"] = { 1, "no cgroup matches" },
    ["-e sched:sched_swich true"] = { 1, "did you mean sched:sched_switch?" },
  } do
    it(flags, function()
      local result = counting.stat(flags)
      assert.equal(expected[1], result.status)
      assert.matches(expected[2], result.stderr, 1, true)
    end)
  end
end)

describe("stat.lua on PMUs that cover some CPUs", function()
  local online = cpus.online()
  local work = ("taskset -c %d $0 now 2000; taskset -c %d $0 now 5000"):format(online[1], online[2])

  it("counts a command on both kinds of core", function()
    trees.use(trees.disguised("core", { cpu_core = online[1], cpu_atom = online[2] }))
    -- Unlike a real one, this PMU would follow a task to any CPU; -A opens a counter on each.
    local each = counting.rows("-A -e misses sh -c", work, FAULTS)
    assert.same({ "cpu_atom/misses/", "cpu_core/misses/" }, counting.column(each, "event"))
    counting.assert_faults(5000, each[1].value, 600)
    counting.assert_faults(2000, each[2].value, 600)
    local merged = counting.rows("-A --hybrid-merge -e misses sh -c", work, FAULTS)
    assert.same({ "misses", "misses" }, counting.column(merged, "event"))
  end)

  it("counts uncore events machine-wide, merged unless --no-merge is given", function()
    trees.use(trees.disguised("uncore", { uncore_box_0 = online[1], uncore_box_1 = online[2] }))
    local merged = counting.rows("-e box/misses/ sh -c", work, FAULTS)
    assert.same({ "box/misses/" }, counting.column(merged, "event"))
    assert.is_true(merged[1].value >= 7000)
    local apart = counting.rows("--no-merge -e box/misses/ sh -c", work, FAULTS)
    assert.same({ "uncore_box_0/misses/", "uncore_box_1/misses/" }, counting.column(apart, "event"))
  end)
end)
