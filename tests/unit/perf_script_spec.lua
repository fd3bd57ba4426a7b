local bs = require "bpfscript"
local gzip = require "tests.support.gzip"
local support = require "tests.support"

local CHAINS = [[
worker 2   100/101 [001]  17.000100:     300000 cpu-clock:pppH:
	ffffffffc0001000 bpf_prog_6deef7357e7b4530_filter+0x1f (bpf_prog_6deef7357e7b4530_filter)
	ffffffff81000010 do_syscall_64+0x3b ([kernel.kallsyms])
	            1200 apply(void (*)(int)) const+0x10 (inlined)
	            1200 run (app.py:4)+0x10 (/opt/my app (deleted))
	           2724a [unknown] (/usr/lib/libc.so.6)

tmux: server   200/200 [000]  17.000200:  900000000 offcpu-time:
	            1300 poll+0x1 (/usr/bin/tmux)

]]

local function load(content, options)
  return bs.load(support.write(support.folder() .. "/perf.txt", content), options)
end

local function flat(event, period)
  return ("%16s %5d %12s: %10d %s: %16x main+0x1 (/bin/a)\n"):format(
    "a",
    7,
    "1.000000",
    period,
    event,
    0x401136
  )
end

describe("the text of perf script", function()
  it("gives threads, periods, and frames of each kind", function()
    local profile = load(CHAINS)
    local running, waiting = unpack(support.all(profile:samples()))
    assert.same(
      { "nanoseconds", 900300000, 2, {} },
      { profile.unit, profile.total, profile.count, profile.notes }
    )
    assert.same(
      { "worker 2", 100, 101, "running" },
      { running.comm, running.pid, running.tid, running.state }
    )
    assert.same({ "tmux: server", 9e8 }, { waiting.comm, waiting.total, waiting.state })
    assert.same({
      { name = "[libc.so.6]", kind = "user", mapping = { path = "/usr/lib/libc.so.6" } },
      { name = "run (app.py:4)", kind = "user", mapping = { path = "/opt/my app (deleted)" } },
      { name = "apply(void (*)(int)) const", kind = "user" },
      { name = "do_syscall_64", kind = "kernel", mapping = { path = "[kernel.kallsyms]" } },
      { name = "bpf_prog_6deef7357e7b4530_filter", kind = "bpf", program = "filter" },
    }, running.stack)
  end)

  it("reads alike however it was saved", function()
    for name, content in pairs {
      crlf = CHAINS:gsub("\n", "\r\n"),
      mark = "\239\187\191" .. CHAINS,
      spaces_for_tabs = CHAINS:gsub("\t", "        "),
      last_spaces = CHAINS:gsub("\n", " \n"),
      no_blank_lines = CHAINS:gsub("\n\n", "\n"):sub(1, -2),
      no_times = CHAINS:gsub(" +17%.%d+:", ""),
      header = "# ========\n# captured on : Thu\n# cmdline : sh -c a\nb 1\n# ========\n#\n" .. CHAINS,
      packed = gzip.pack(CHAINS),
    } do
      assert.same(support.all(load(CHAINS):samples()), support.all(load(content):samples()), name)
    end
  end)

  it("adds up no two events but one that two kinds of core counted", function()
    local content = flat("branches", 1)
      .. flat("cpu_core/cycles/P", 20)
      .. flat("cpu_atom/cycles/P", 300)
      .. flat("cycles:u", 4000)
    local profile = load(content)
    assert.same({ "cycles", "events", 320 }, { profile.event, profile.unit, profile.total })
    assert.same(
      { "perf sampled cycles, cycles:u, branches; this is cycles, and --values names another" },
      profile.notes
    )
    assert.same({ true }, { profile.estimated, load(content, { values = "branches" }).estimated })
    assert.equal(4000, load(content, { values = "cycles:u" }).total)
    assert.equal(5, load(flat("task-clock", 7) .. flat("cpu-clock", 5)).total)
    assert.equal(7, load(flat("cycles", 5) .. flat("offcpu-time", 7)).total)
    assert.matches(
      "only cycles, cycles:u, branches",
      support.failure(load, content, { values = "x" }).message
    )
  end)

  it("counts what perf lost, and takes its other records for no samples", function()
    local start = "a     7  1.000000: PERF_RECORD_"
    local profile = load(start .. "COMM exec: a:7/7\n" .. flat("cycles", 5) .. start .. "LOST lost 12\n")
    assert.same({ 5, { samples = 12 } }, { profile.total, profile.lost })
  end)

  it("names the threads that had ended when perf wrote their off-CPU time", function()
    local content = flat("cpu-clock", 1) .. "idle one     8  2.000000: PERF_RECORD_EXIT(8:8):(1:1)\n"
    for tid = 7, 9 do
      content = content .. (":%d %5d 18446744069.414584: %10d offcpu-time: \n\n"):format(tid, tid, tid)
    end
    assert.equal("a 7\nidle one 8\n:9 9\n", load(content, { values = "offcpu-time" }):render "folded")
  end)

  it("says so where it lacks what the figures need", function()
    local no_periods = CHAINS:gsub(": +%d+ ", ": ")
    assert.matches("has no periods", support.failure(load, no_periods).message)
    local counted = load(no_periods:gsub("offcpu%-time", "cycles"), { values = "cycles" })
    assert.same({ "samples", 1 }, { counted.unit, counted.total })
    assert.matches("no periods", counted.notes[1])
    local unnamed = load((CHAINS:gsub(" [%a-]+:%a*:?\n", "\n")))
    assert.same({ "weight", 900300000 }, { unnamed.unit, unnamed.total })
    assert.matches("no events", unnamed.notes[1])
    assert.matches("no time and no event", support.failure(load, "\n\t          401136 main\n\n").message)
    assert.matches("holds no samples", support.failure(load, "# ========\n# captured on : Thu\n").message)
    assert.matches("line 11, 'Warning:'", support.failure(load, CHAINS .. "Warning:\n").message)
  end)
end)
