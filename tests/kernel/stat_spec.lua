local bs = require "bpfscript"
local counting = require "tests.support.counting"
local cpus = require "bpfscript.system.cpus"
local support = require "tests.support"
local tasks = require "bpfscript.system.tasks"

local assert_faults, column, rows, stat =
  counting.assert_faults, counting.column, counting.rows, counting.stat
local FAULTS = counting.faults
local SIGINT = 2

local function on_cpu(cpu, pages)
  return ("taskset -c %d %s now %d"):format(cpu, FAULTS, pages)
end

describe("stat.lua's targets", function()
  it("counts a command from its exec", function()
    local idle = rows("-e faults", FAULTS, "now", 0)[1].value
    assert_faults(0, idle, 150)
    assert.near(5000, rows("-e faults --", FAULTS, "now", 5000)[1].value - idle, 15)
    assert.equal(1, rows("-e sched:sched_process_exec true")[1].value)
  end)

  it("includes children unless -i is given", function()
    local script = ("%s now 2000; %s now 3000; true"):format(FAULTS, FAULTS)
    assert_faults(5000, rows("-e faults sh -c", script)[1].value)
    assert_faults(0, rows("-i -e faults sh -c", script)[1].value)
  end)

  it("counts every thread of -p, and one with -t", function()
    local workers = counting.workers(3, 1000)
    local threads = tasks.threads(workers.pid)
    assert.equal(3000, rows("-e faults -p " .. workers.pid, "sh", "-c", workers.round_command)[1].value)
    assert.equal(1000, rows("-e faults -t " .. threads[4].tid, "sh", "-c", workers.round_command)[1].value)

    local each = rows("-e faults --per-thread -p " .. workers.pid, "sh", "-c", workers.round_command)
    assert.same({ 1000, 1000, 1000, 0 }, column(each, "value"))
    assert.same(
      { "worker-" .. threads[2].tid, "faulting-" .. workers.pid },
      { each[1].thread, each[4].thread }
    )
  end)

  it("counts a thread of -p that was not there yet when the threads were listed", function()
    local workers, list = counting.workers(2, 1000), tasks.threads
    support.defer(function()
      tasks.threads = list
    end)
    tasks.threads = function(pid)
      tasks.threads = list
      return { unpack(list(pid), 1, 2) }
    end
    local session = support.closing(bs.counters { pid = workers.pid, events = "faults" }):start()
    workers.round()
    assert.equal(2000, session:read().counts.faults)
  end)

  it("finds the busy threads of the whole machine", function()
    local workers, found = counting.workers(2, 700), {}
    for _, row in ipairs(rows("-e faults -a --per-thread sh -c", workers.round_command)) do
      assert.is_true(row.value > 0)
      found[row.thread] = row.value
    end
    for _, thread in ipairs { unpack(tasks.threads(workers.pid), 2) } do
      assert.equal(700, found["worker-" .. thread.tid])
    end
  end)

  for _, method in ipairs { "", "--bpf-counters " } do
    it(
      ("names the command among the machine's threads, and gives every row a thread %s"):format(method),
      function()
        local file, found = support.folder() .. "/pid", {}
        local flags = method .. "-a --per-thread -e faults,duration_time,software/config=999/ sh -c"
        for _, row in ipairs(rows(flags, ("echo $$ >%s; exec %s now 3000"):format(file, FAULTS))) do
          found[row.thread .. " " .. row.event] = row.value or row["counter-value"]
        end
        assert_faults(3000, found[("sh-%d faults"):format(support.read(file))])
        assert.is_true(found["all-0 duration_time"] > 0)
        assert.equal("<not supported>", found["all-0 software/config=999/"])
      end
    )
  end

  it("ends when the process of -p does", function()
    local workers = counting.workers(1, 1)
    local running = support.start(counting.argv("-x, -e faults -I 50 -p " .. workers.pid))
    support.eventually(function()
      return running:stderr() ~= ""
    end)
    workers.child:close()
    assert.equal(0, running:finish().status)
  end)

  it("prints only rows while threads vanish", function()
    local churn = support.start { FAULTS, "churn" }
    support.eventually(function()
      return churn:stdout() ~= ""
    end)
    for _, flags in ipairs { "--per-thread -p " .. churn.pid, "-a --per-thread", "-p " .. churn.pid } do
      assert.equal("cs", rows("-e {cs,faults} -r 3 --timeout 50 " .. flags)[1].event)
    end
  end)

  it("counts the machine, or some CPUs", function()
    local online = cpus.online()
    local last = online[#online]
    assert.is_true(rows("-a -e faults sh -c", on_cpu(last, 3000))[1].value >= 3000)
    local some = rows("-A -e faults -C " .. last, "sh", "-c", on_cpu(last, 3000))
    assert.same({ tostring(last) }, column(some, "cpu"))
    assert.is_true(some[1].value >= 3000)
    assert.equal("cpu-clock", rows("--timeout 10")[1].event)
  end)

  it("splits a command's counts by CPU", function()
    local online = cpus.online()
    local each = rows("-A -e faults sh -c", on_cpu(online[1], 1000) .. ";" .. on_cpu(online[2], 3000))
    assert_faults(1000, each[1].value, 600)
    assert_faults(3000, each[2].value, 600)
  end)

  for _, level in ipairs { "core", "cluster", "cache", "die", "socket", "node" } do
    it(("puts every CPU in one row of --per-%s"):format(level), function()
      local cpu_count, faults = 0, 0
      for _, row in ipairs(rows("-a -e faults --per-" .. level, FAULTS, "now", 2000)) do
        assert.matches("^[SN]%d", row[level])
        cpu_count, faults = cpu_count + row["aggregate-number"], faults + row.value
      end
      assert.equal(#cpus.online(), cpu_count)
      assert.is_true(faults >= 2000)
    end)
  end

  it("raises the soft limit on descriptors, and names the hard one", function()
    local workers = counting.workers(60, 10)
    local function under(limit)
      local words = counting.argv("-x, -e faults,cs -p " .. workers.pid, "sh", "-c", workers.round_command)
      return support.run { "sh", "-c", limit .. '; exec "$@"', "sh", unpack(words) }
    end
    assert.matches("^600,,faults,", under("ulimit -Sn 32").stderr)
    local refused = under "ulimit -n 32"
    assert.equal(1, refused.status)
    assert.matches("hint: raise the hard limit", refused.stderr)
  end)
end)

describe("stat.lua's cgroups", function()
  local top, first, second, work
  before_each(function()
    top = counting.cgroup(counting.unique_name())
    first, second = counting.cgroup(top.name .. "/first"), counting.cgroup(top.name .. "/second")
    work = first.run(1000) .. ";" .. second.run(3000)
  end)

  it("pairs each name of -G with an event", function()
    local found = rows(("-e faults,faults -G %s,%s sh -c"):format(first.name, second.name), work)
    assert.same({ first.name, second.name }, column(found, "cgroup"))
    assert_faults(1000, found[1].value)
    assert_faults(3000, found[2].value)
  end)

  it("matches --for-each-cgroup's patterns, and includes descendants", function()
    local found = rows(("-e faults --for-each-cgroup ^%s sh -c"):format(top.name), work)
    assert.same({ top.name, first.name, second.name }, column(found, "cgroup"))
    assert_faults(1000, found[2].value)
    assert_faults(3000, found[3].value)
    assert.equal(found[2].value + found[3].value, found[1].value)
  end)

  it("says that one was removed, and keeps all the counts", function()
    local script = ("%s; until rmdir %s 2>&-; do :; done; %s"):format(
      first.run(1000),
      first.path,
      second.run(3000)
    )
    local result =
      stat(("-x, -e faults --for-each-cgroup %s,%s sh -c"):format(first.name, second.name), script)
    local gone, kept, note = result.stderr:match "^(%d+),[^\n]*\n(%d+),[^\n]*\n([^\n]*)\n$"
    assert_faults(1000, tonumber(gone))
    assert_faults(3000, tonumber(kept))
    assert.equal(("note: cgroup %s was removed; its counts end there"):format(first.name), note)
  end)

  it("takes no time from before the start, where the cgroup is running by then", function()
    local argv = counting.argv(("-j -e faults,duration_time --for-each-cgroup %s true"):format(first.name))
    local enter = ('echo $$ >%s/cgroup.procs; exec "$@"'):format(first.path)
    local started = bs.now()
    local found = support.json_lines(support.run({ "sh", "-c", enter, "sh", unpack(argv) }).stderr)
    assert.is_true(found[1]["event-runtime"] <= (bs.now() - started) * 1e9 * #cpus.online())
  end)

  it("suggests the name that is near #portable", function()
    local result = stat(("-e cs -G %s/frist true"):format(top.name))
    assert.equal(1, result.status)
    assert.matches(("hint: did you mean %s?"):format(first.name), result.stderr, 1, true)
  end)
end)

describe("stat.lua's time flags", function()
  it("prints intervals that add up to the summary", function()
    local found = rows("-e faults -I 5 --summary", FAULTS, "now", 30000)
    local summary, sum, time = table.remove(found), 0, 0
    for _, row in ipairs(found) do
      assert.is_true(row.interval > time)
      sum, time = sum + (row.value or 0), row.interval
    end
    assert.is_nil(summary.interval)
    assert.equal(sum, summary.value)
    assert_faults(30000, sum)
  end)

  it("stops after --interval-count, and ends the command #portable", function()
    assert.equal(3, #rows "-e cs -I 10 --interval-count 3 sleep 1000")
  end)

  it("stops at --timeout #portable", function()
    assert.is_true(rows("-e duration_time --timeout 200 sleep 1000")[1].value >= 2e8)
  end)

  it("leaves out what comes before -D", function()
    assert.equal("<not counted>", rows("-e faults -D 600000", FAULTS, "now", 1000)[1]["counter-value"])
    local script = ("%s; %s now 2000"):format(counting.AWAIT_INTERVAL, FAULTS)
    local late = rows("-e duration_time,faults -D 1 -I 10 --summary sh -c", script)
    assert_faults(2000, late[#late].value)
  end)

  it("gives the mean of -r and its standard error #portable", function()
    local file = support.write(support.folder() .. "/pages", "0")
    local script = ("read n <%s; echo $((n + 10000)) >%s; exec %s now $((n + 10000))"):format(
      file,
      file,
      FAULTS
    )
    local row = rows("-r 3 -e faults sh -c", script)[1]
    assert_faults(20000, row.value)
    assert.near(100 * 10000 / math.sqrt(3) / row.value, row.variance, 0.1)
  end)

  it("prints its counts on Ctrl-C #portable", function()
    local running = support.start(counting.argv "-x, -a -e cs -I 20 --summary")
    support.eventually(function()
      return running:stderr() ~= ""
    end)
    local result = running:finish(SIGINT)
    assert.equal(0, result.status)
    assert.matches("\n +summary,%d+,,cs,[^\n]*\n$", result.stderr)
  end)
end)

describe("stat.lua's output #portable", function()
  it("leaves standard output to the command", function()
    local result = stat "-e faults echo hello"
    assert.equal("hello\n", result.stdout)
    assert.matches("Performance counter stats for 'echo hello':\n\n +%d+ +faults\n", result.stderr)
  end)

  it("writes to -o, with --append, and to --log-fd", function()
    local file = support.write(support.folder() .. "/out", "old\n")
    assert.equal("", stat("-x, -e cs -o", file, "true").stderr)
    stat("-j -e faults --append -o", file, "true")
    assert.matches('^# started on [^\n]+\n\n%d+,,cs,[^\n]+\n{"counter[^\n]+}\n$', support.read(file))
    assert.matches("^%d+,,cs,", stat("-x, -e cs --log-fd 1 true").stdout)
  end)

  it("does not run the command if it cannot write", function()
    local mark = support.folder() .. "/ran"
    for _, flags in ipairs { "-o /nowhere/out", "--log-fd 99" } do
      assert.equal(1, stat(flags, "touch", mark).status)
      assert.is_false(support.exists(mark))
    end
  end)

  it("fails when the disk is full", function()
    local result = stat "-e cs -o /dev/full true"
    assert.equal(1, result.status)
    assert.matches("No space left", result.stderr)
  end)

  it("ends, and ends its command, when the reader closes the pipe", function()
    local file = support.folder() .. "/pid"
    local command = ("echo $$ >%s; exec sleep 1000 >&- 2>&-"):format(file)
    local words = counting.argv("-x, -e cs -I 10 --log-fd 1 sh -c", command)
    local reader = ('"$@" | { until [ -s %s ]; do sleep 0.01; done; head -n 2; }'):format(file)
    local result = support.run { "sh", "-c", reader, "sh", unpack(words) }
    assert.equal(2, select(2, result.stdout:gsub("\n", "")))
    local pid = tonumber(support.read(file))
    local alive = tasks.process_of_living(pid)
    if alive then
      support.run { "kill", pid }
    end
    assert.is_nil(alive)
    assert.equal("", result.stderr)
  end)

  it("keeps a thread's name in its field", function()
    local program = support.folder() .. '/a,"b\nc'
    support.must { "ln", "-s", FAULTS, program }
    assert.matches('^a,"b\nc%-%d+$', rows("-e faults --per-thread", program, "now", 1)[1].thread)
    assert.matches(
      '^"a,""b\\x0ac%-%d+",%d+,,faults,[^\n]*\n$',
      stat("-x, -e faults --per-thread", program, "now", 1).stderr
    )
  end)

  it("exits as the command did", function()
    assert.equal(3, stat("-e cs sh -c", "exit 3").status)
    assert.equal(128 + 9, stat("-e cs sh -c", "kill -9 $$").status)
    assert.equal(126, stat("-e cs /dev/null").status)
    assert.equal(127, stat("-e cs no-such-command").status)
  end)
end)

describe("list.lua --events", function()
  it("says when nothing matches #portable", function()
    local result = support.run(support.bpfscript { "list.lua", "-j", "--events", "nonesuch" })
    assert.equal("", result.stdout)
    assert.matches("^note: no such event can be counted here", result.stderr)
  end)

  it("lists events that stat.lua then counts", function()
    local argv = support.bpfscript { "list.lua", "-j", "--events", "software", "pmu", "sched:sched_switch" }
    local names = {}
    for _, event in ipairs(support.json_lines(support.must(argv))) do
      -- Vendor events are listed untried, and some have "software" in their names.
      names[#names + 1] = event.kind ~= "vendor" and event.name or nil
    end
    assert.matches("page%-faults,.*,sched:sched_switch$", table.concat(names, ","))
    -- One at a time, since a PMU has too few counters for all of its events.
    for _, name in ipairs(names) do
      local found = rows("-a -e " .. name .. " true")
      assert.same({ name }, column(found, "event"))
      assert.equal(1, #column(found, "value"))
    end
  end)

  it("lists cycles only where they can be counted", function()
    assert.equal(rows("-a -e cycles true")[1].value ~= nil, bs.events("cycle[s]")[1] ~= nil)
  end)
end)
