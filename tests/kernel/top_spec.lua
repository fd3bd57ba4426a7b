local bs = require "bpfscript"
local drive = require "tests.support.driver"
local programs = require "tests.support.programs"
local support = require "tests.support"

local function top(...)
  return support.must(support.bpfscript { "top.lua", "--duration", "1s", ... })
end

local function open(options)
  local watcher = support.closing(bs.top(options))
  return watcher:every(0.01)
end

local function names(snapshot)
  local list = {}
  for index, row in ipairs(snapshot.rows) do
    list[index] = row.name
  end
  return table.concat(list, " ")
end

describe("bs.top", function()
  it("keeps nothing of the programs that have gone", function()
    local stem = ("gone_%d_"):format(programs.load("gated"):program().id)
    local folder = support.folder()
    local model = support.read(support.workload "named.bpf.o")
    local function load(number)
      local name = (stem .. number .. ("_"):rep(24)):sub(1, 24)
      return bs.object(support.write(folder .. "/named.o", (model:gsub("a_name_of_24_characters_", name))))
    end
    support.closing(load(0))
    local watcher = support.closing(bs.top { program = stem .. "*" })
    local next_snapshot = watcher:every(0.01)
    for number = 1, 5 do
      assert.is_true(bs.with(load(number), next_snapshot).programs > 1)
    end
    support.eventually(function()
      return next_snapshot().programs == 1
    end)
    local state = watcher.top_state
    assert.same({ 1 }, { #state.counters:read().rows, next(state.history.unloaded) })
  end)

  -- If another session held the brief program for long, this one would let go of it and report a gap.
  it("is a session, whose read covers the whole time and leaves the intervals alone #alone", function()
    local object, brief = programs.load "known", programs.load "gated"
    local watcher = support.closing(bs.top { program = { object:program "small", brief:program() } })
    local function runs(snapshot)
      return { programs.row(snapshot, { name = "small" }).runs, snapshot.total.runs }
    end
    assert.same({ 0, true }, { watcher:read().total.runs, watcher:read().complete })
    watcher:start()
    object:run { program = "small", runs = 300 }
    brief:run { runs = 7 }
    assert.same({ 300, 307 }, runs(watcher:read()))
    object:run { program = "small", runs = 20 }
    assert.same({ 320, 327 }, runs(watcher:take()))
    brief:close()
    support.eventually(function()
      return watcher:take().programs == 1
    end)
    watcher:stop()
    object:run { program = "small", runs = 4000 }
    watcher:take()
    assert.same({ 0, 0 }, runs(watcher:take()))
    watcher:start()
    object:run { program = "small", runs = 1 }
    assert.is_number(watcher:fd())
    assert.is_false(watcher:poll())
    local whole = watcher:run(0)
    assert.same({ 321, 328 }, runs(whole))
    assert.same({ "stats", true, whole.time }, { whole.method, whole.complete, whole.seconds })
    assert.near(321 / whole.seconds, whole.rows[1].runs_per_second, 1e-6)
  end)

  it("counts every run, puts the costliest first, and adds up", function()
    local object = programs.load "known"
    local next_snapshot = open { program = object.programs }
    object:run { program = "small", runs = 300 }
    object:run { program = "large", runs = 20000 }
    local snapshot = next_snapshot()
    assert.equal("large small empty spiky verdicts calls_twice", names(snapshot))
    local large, small, idle = unpack(snapshot.rows)
    assert.same({ 20000, 300, 0, 20300 }, { large.runs, small.runs, idle.runs, snapshot.total.runs })
    assert.near(20000 / snapshot.seconds, large.runs_per_second, 1e-6)
    assert.near(large.per_run * 20000 / 1e9 / snapshot.seconds, large.cpu, 1e-9)
    assert.near(large.cpu + small.cpu, snapshot.total.cpu, 1e-9)
    assert.is_true(large.cpu > 0 and large.cpu < 1 and snapshot.overhead.statistics > 0)
    assert.is_nil(idle.per_run)

    local later = programs.row(next_snapshot(), { name = "large" })
    assert.same({ 0, large.per_run, { large.cpu, 0 } }, { later.runs, later.mean_per_run, later.history })
  end)

  it("sorts, filters and rolls up, and the total stays whole #portable", function()
    local one, other = programs.load "known", programs.load "known"
    local both = { one.programs, other.programs }
    local rolled = open { program = both, by_name = true, filter = "S", sort = "name", reverse = true }
    one:run { program = "small", runs = 10 }
    other:run { program = "small", runs = 5 }
    other:run { program = "large", runs = 1 }
    local snapshot = rolled()
    assert.equal("verdicts spiky small calls_twice", names(snapshot))
    assert.same({ one:program("small").id, other:program("small").id }, snapshot.rows[3].ids)
    assert.same({ 15, 16, 12 }, { snapshot.rows[3].runs, snapshot.total.runs, snapshot.programs })
  end)

  it("adds up by owner: a process, or the top folder of pins #portable", function()
    local object, folder = programs.load "known", "/sys/fs/bpf/" .. support.folder():match "[^/]*$"
    support.defer(function()
      support.must { "rm", "-r", folder }
    end)
    support.must { "mkdir", "-p", folder .. "/deeper" }
    for _, name in ipairs { "/one", "/deeper/other" } do
      support.must { "bpftool", "prog", "load", support.workload "gated.bpf.o", folder .. name }
    end
    local own = ("%s(%d)"):format(
      support.read("/proc/self/comm"):match ".*%S",
      support.read("/proc/self/stat"):match "^%d+"
    )
    -- Any process that lists programs holds each like an owner for a moment.
    support.undisturbed(function()
      local selected = { object.programs, folder .. "/one", folder .. "/deeper/other" }
      local next_snapshot = open { program = selected, by_owner = true }
      object:run { program = "small", runs = 10 }
      object:run { program = "large", runs = 2000 }
      local snapshot = next_snapshot()
      local ours, pinned = unpack(snapshot.rows)
      assert.same({ 2, own, 6, 2010 }, { #snapshot.rows, ours.owner, #ours.ids, ours.runs })
      assert.same({ folder, 2, 0 }, { pinned.owner, #pinned.ids, pinned.runs })
      assert.matches("^large, .* and 3 more$", ours.name)
      assert.near(snapshot.total.cpu, ours.cpu, 1e-9)
      assert.same(ours.ids, support.json_lines(snapshot:json() .. "\n")[1]["prog-ids"])
    end)
  end)

  it("follows a reload, lets the old program go, and hands its history on", function()
    local old = programs.load "known"
    local old_id = old:program("large").id
    local own_pid = tonumber(support.read("/proc/self/stat"):match "^%d+")
    local next_snapshot = open { program = { name = "large", pid = own_pid } }
    local function row_of(id)
      local snapshot = next_snapshot()
      for _, row in ipairs(snapshot.rows) do
        if row.ids[1] == id then
          return row
        end
      end
    end
    old:run { program = "large", runs = 1000 }
    local before = row_of(old_id).cpu
    local new = programs.load "known"
    new:run { program = "large", runs = 7 }
    assert.equal(7, row_of(new:program("large").id).runs)
    old:close()
    -- Another process may hold it for a while, and a history is only a few intervals long.
    support.eventually(function()
      return not programs.is_loaded(old_id)
    end, "the old program to go")
    support.eventually(function()
      return not row_of(old_id)
    end, "the old row to go")
    assert.is_true(before > 0)
    assert.equal(before, row_of(new:program("large").id).history[1])
  end)
end)

describe("bs.top's total", function()
  it("counts a program that runs inside another once, and one that runs apart", function()
    local result = programs.in_namespace(
      [[
        local object = bs.object(arg[1])
        sh(([=[set -e; mount -t bpf bpf /sys/fs/bpf; bpftool prog pin id %d /sys/fs/bpf/inner
          ip link add v0 index 50 type veth peer name v1; sysctl -qw net.ipv6.conf.all.disable_ipv6=1 || true
          ip link set v0 up; ip link set v1 up; tc qdisc add dev v0 clsact
          tc filter add dev v0 egress bpf da pinned /sys/fs/bpf/inner]=]):format(object:program("inner").id))
        local next_snapshot, snapshot = bs.top { program = object.programs }:every(0.001), nil
        -- By then each program has had some dozens of samples. In a guest, the first snapshots alone can take as long.
        local seconds_running, rounds = 0, 0
        repeat
          local began = os.clock()
          object:run { program = "outer", runs = 200 }
          object:run { program = "apart", runs = 200 }
          seconds_running, rounds = seconds_running + os.clock() - began, rounds + 1
          snapshot = next_snapshot()
        until seconds_running > 1.5 and rounds >= 10
        local shares = { total = snapshot.total.cpu }
        for _, row in ipairs(snapshot.rows) do
          shares[row.name] = row.cpu
        end
        return shares
      ]],
      support.workload "nested.bpf.o"
    )
    assert.is_true(result.inner > result.outer / 4)
    assert.near(result.outer + result.apart, result.total, result.inner / 10)
  end)
end)

describe("top.lua into a pipe", function()
  it("prints plain rows with owners, a total, its overhead and a mark for tail calls", function()
    local driver = drive("sampled", "chain_first")
    local output = top("--filter", ("(%d)"):format(driver.pid))
    assert.not_matches("[^\n -~]", output)
    assert.matches(
      "\ntotal: [%d,]+ programs, [%d.<]+%% of a CPU %([%d.<]+%% of %d+ CPUs?%), [%d,]+ runs/s[;\n]",
      output
    )
    assert.matches(
      "\noverhead: [%d.<]+%% of a CPU in this process, at least [%d.<]+%% in run statistics\n",
      output
    )
    -- A process that lists programs holds each for a moment.
    local row = "OWNER\n *%d  %%+chain_first +xdp +[%%d.<]+ +[%%d,]+ [^\n]*[ ,]bpfscript%%(%d%%)[,\n]"
    assert.matches(row:format(driver.ids.chain_first, driver.pid), output)
    assert.matches(" chain_third +xdp +0.00 +0 +%- ", output)
    -- Warnings about other programs on the machine share this line.
    assert.matches("[\n ]%+ includes the programs that it reaches by tail calls[;\n]", output)
  end)

  it("prints JSON, with the attach point", function()
    local driver = drive("known", "large")
    local script =
      'ip link add top0 type veth; bpftool net attach xdpgeneric id "$1" dev top0; shift; exec "$@"'
    local command = { "top.lua", "-j", "-I", "500", "--duration", "1s", "--prog", driver.ids.large }
    local output = support.must {
      "unshare",
      "-n",
      "sh",
      "-ec",
      script,
      "sh",
      driver.ids.large,
      support.binary,
      unpack(command),
    }
    local row, total = unpack(support.json_lines(output))
    assert.same(
      { "large", driver.ids.large, false, 1 },
      { row.prog, row["prog-id"], row["tail-calls"], total.programs }
    )
    assert.matches("top0", row.attach)
    assert.same({ row.runs, row["cpu-percent"] }, { total.runs, total["cpu-percent"] })
  end)

  it("ends when its reader does #portable", function()
    assert.matches(
      "^at [%d.]+ s\n$",
      support.must { "sh", "-c", '"$0" top.lua -I 10 | head -1', support.binary }
    )
  end)

  it("refuses what it cannot do #portable", function()
    for status, words in pairs { [2] = { "-I", "0" }, [1] = { "--prog", "no_such_program" } } do
      local result = support.run(support.bpfscript { "top.lua", unpack(words) })
      assert.same({ status, "" }, { result.status, result.stdout })
      assert.matches("^bpfscript: [^\n]+\nhint: [^\n]+\n$", result.stderr)
    end
  end)
end)
