-- examples/embed.c is run by embedding_spec.lua, those on probe points by trace_examples_spec.lua, and those that
-- need a PMU by tests/pmu/examples_spec.lua.
local counting = require "tests.support.counting"
local lfs = require "lfs"
local support = require "tests.support"
local waits = require "tests.support.waits"

local WAITS = support.workload "waits"

local function example(name, ...)
  return support.bpfscript { ("%s/examples/%s.lua"):format(support.root, name), ... }
end

local function started(argv)
  local process = support.start(argv)
  support.eventually(function()
    return process:stdout() ~= ""
  end, "the workload")
  return process
end

-- Gives the process that drives the object, and the selector of its program.
local function driven(object)
  local path = ("%s/examples/%s.bpf.o"):format(support.build, object)
  local driver = started(example("drive", path, "sh", "-c", "echo; exec sleep 600"))
  support.defer(function()
    driver:finish(15)
  end)
  return driver, "pid:" .. driver.pid
end

describe("the examples", function()
  it("are under 40 lines, and a spec runs each", function()
    local specs =
      support.must { "sh", "-c", "cat tests/*/*examples_spec.lua tests/machine/embedding_spec.lua" }
    for name in support.must({ "ls", "examples" }):gmatch "[^\n]+" do
      assert.is_true(select(2, support.read("examples/" .. name):gsub("\n", "")) < 40, name)
      assert.matches('["/]' .. name:match "^[^.]+" .. '[".]', specs)
    end
  end)

  it("make demo measures the firewall, and does not link anew what other specs are running", function()
    local linked_at = lfs.attributes(support.binary, "modification")
    local shown = support.must { "make", "-s", "demo", "BUILD=" .. support.build }
    assert.equal(linked_at, lfs.attributes(support.binary, "modification"))
    assert.matches("[1-9][%d,]* +runs +firewall%(%d+%).*run%-time.* ns per run", shown)
  end)

  it("cost_by_agent names the process that drives a program", function()
    local driver = driven "firewall"
    support.undisturbed(function()
      local shown = support.must(example("cost_by_agent", "0.3"))
      assert.is_true(tonumber(shown:match("([%d.]+)%% of a CPU  bpfscript%(" .. driver.pid) or 0) > 0, shown)
    end)
  end)

  it("hot_helpers finds the line that looks up the map", function()
    local _, selector = driven "firewall_hashed"
    local shown = support.must(example("hot_helpers", selector, "1"))
    assert.matches("htab_map_lookup_elem", shown)
    assert.matches("firewall_hashed.bpf.c:29", shown)
  end)

  local function watching(folder, pid, threshold)
    local command = example("record_on_spike", pid, threshold, "2m")
    command.cwd = folder
    local watcher = support.start(command)
    support.eventually(function()
      return watcher:stderr():find "waiting for a spike"
    end, "the example to start")
    return watcher
  end

  it("record_on_spike has a spike from its very beginning, and the wait before it", function()
    local folder = support.folder()
    support.must { "mkfifo", folder .. "/go" }
    local spike = "echo; read _ <go; uname; for i in $(seq 100); do sleep 0.001; done; exec sleep 600"
    local process = started { "sh", "-c", spike, cwd = folder }
    local watcher = watching(folder, process.pid, "10")
    -- The wait before the spike has to be long enough to get its stack for certain.
    require("bpfscript").sleep(0.5)
    support.write(folder .. "/go", "\n")
    assert.matches("switches a second", watcher:finish().stderr)
    local profile = require("bpfscript").load(folder .. "/spike.pb.gz")
    assert.is_true(profile:filter({ comm = "uname" }).total > 0)
    assert.is_true(profile:filter({ comm = "sh", frame = "fifo_open" }).total > 0)
  end)

  it("record_on_spike saves nothing of a quiet process", function()
    local folder, quiet = support.folder(), started { WAITS, "sleepers" }
    local watcher = watching(folder, quiet.pid, "100000")
    quiet:finish(15)
    assert.equal(0, watcher:finish().status)
    assert.same({}, support.names_in(folder))
  end)

  it("kernel_stacks draws the sleep of each thread", function()
    local path = support.folder() .. "/stacks.svg"
    local pid = waits.start("sleepers").pid
    local shown = support.must(example("kernel_stacks", pid, "0.3", path))
    local time, unit = shown:match "([%d.]+) (m?s) +100.0%%[^\n]*nanosleep"
    assert.is_true(tonumber(time) * (unit == "s" and 1000 or 1) >= 3 * 300, shown)
    assert.is_true(tonumber(shown:match "100.0%% +(%d+)") >= 3, shown)
    assert.matches("<svg.*nanosleep.*</svg>", support.read(path))
  end)

  it("kills names the sender and the target of a signal", function()
    local watcher = support.start(example("kills", support.build .. "/examples/kills.bpf.o"))
    support.eventually(function()
      return watcher:stderr():find "waiting for signals"
    end, "the example to start")
    local pid = support.must({ "sh", "-c", "kill -CONT $$; echo $$" }):match "%d+"
    local shown = watcher:finish(2).stdout
    assert.matches(("sh(%d) sent signal 18 to %d\n"):format(pid, pid), shown, 1, true)
  end)

  it("lock_holder names the function that held the mutex", function()
    assert.matches("hold_lock > ", support.must(example("lock_holder", WAITS, "lock", "300")))
  end)

  it("starved_threads names two loops that share a CPU", function()
    local cgroup = counting.cgroup(counting.unique_name())
    local loop = ("echo $$ >%s/cgroup.procs; echo; while :; do :; done"):format(cgroup.path)
    local first = started { "taskset", "-c", "0", "sh", "-c", loop }
    local second = started { "taskset", "-c", "0", "sh", "-c", loop }
    support.undisturbed(function()
      local shown = support.must(example("starved_threads", "0.5", cgroup.name))
      assert.matches("%f[%d]" .. first.pid .. "%f[%D]", shown)
      assert.matches("%f[%d]" .. second.pid .. "%f[%D]", shown)
    end)
  end)

  it("waits_under names the callers of a wait in a recording", function()
    local path = support.folder() .. "/waits.pb.gz"
    local pid = waits.start("sleepers").pid
    support.must(support.bpfscript { "record.lua", "--off-cpu", "-p", pid, "--duration", "0.2", "-o", path })
    assert.matches("second_sleeper", support.must(example("waits_under", path, "usleep")))
  end)
end)
