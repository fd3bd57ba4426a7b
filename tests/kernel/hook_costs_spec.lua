-- Which rows get the cost of a hook, and how tools show it. tests/pmu and tests/bench check the figures.
local bs = require "bpfscript"
local exported = require "tests.support.exported"
local hooks = require "tests.support.hooks"
local programs = require "tests.support.programs"
local support = require "tests.support"

local HITS = 100
local STATS = { method = "stats" }

-- Returns the programs, and a command that hits their uprobes.
local function on_stepped(...)
  local path, at = hooks.private_workload(), {}
  for _, name in ipairs { ... } do
    at[name] = path .. ":stepped"
  end
  return hooks.attach({ ... }, at), { path, "stepped", 1 }
end

local function during(session, command)
  return bs.with(session, function()
    session:start()
    support.must(command)
    return session:stop():read()
  end)
end

local function count(program, command, options)
  options = options or {}
  options.program, options.events, options.method = program, "run-time", "stats"
  return during(bs.counters(options), command)
end

describe("the cost of a hook", function()
  it("is divided among the programs that share it, whose runs the trial leaves alone #portable", function()
    local attached, command = on_stepped("at_uprobe", "at_uretprobe")
    local rows = count(attached, command).rows
    assert.is_true(assert(rows[1].hook_per_run, rows[1].hook_reason) > 0)
    for _, row in ipairs(rows) do
      assert.same({ HITS, 2, rows[1].hook_per_run }, { row.runs, row.hook_shared, row.hook_per_run })
      assert.is_nil(row.hook_per_run_max)
    end
    local alone = count(attached[1], command).rows[1]
    assert.is_true(alone.hook_per_run > 0)
    assert.is_nil(alone.hook_shared)
  end)

  it("is not shared with a program on the same function of another file #portable", function()
    local one, first = on_stepped "at_uprobe"
    local other, second = on_stepped "at_uprobe"
    local script = '"$1" stepped 1 && "$2" stepped 1'
    local rows = count({ one, other }, { "sh", "-c", script, "sh", first[1], second[1] }).rows
    assert.same({ HITS, HITS }, { rows[1].runs, rows[2].runs })
    assert.same({}, { rows[1].hook_shared, rows[2].hook_shared })
    assert.equal(assert(rows[1].hook_per_run), rows[2].hook_per_run)
  end)

  it("is found for uprobes that only a link holds", function()
    if not support.has_linux "6.12" or support.guest == "newest" then
      pending "older kernels do not say where such a link leads, and Linux 6.12 stands for the newer ones"
    end
    local path = hooks.private_workload()
    support.closing(bs.counters { at = ("uprobe:%s:stepped"):format(path), cpus = "all" }):start()
    local row = bs.lists.filter(count(exported.OURS, { path, "stepped", 1 }).rows, function(each)
      return each.program.attach:find "uprobe_multi" and each.runs > 0
    end)[1]
    assert.is_true(assert(row.hook_per_run, row.hook_reason) > 0)
  end)

  it("is tried for each kind of hook in the kernel", function()
    -- Trials are slow under emulation, so each place tries what it adds to the others.
    -- On the machine, at_syscall would hide the entries of getppid from the specs that count them meanwhile.
    local names = ({
      machine = { "at_tracepoint", "at_raw_tracepoint", "at_syscall_exit" },
      ["5.10"] = { "at_tracepoint", "at_kprobe", "at_fexit" },
      ["6.12"] = { "at_kprobes" },
    })[support.guest or "machine"]
    if not names then
      pending "an older and a newer kernel run it"
    end
    local script = '"$1" getppid 1 && "$1" signal 1'
    local result = count(hooks.attach(names), { "sh", "-c", script, "sh", hooks.workload })
    assert.equal(#names, #result.rows)
    for _, row in ipairs(result.rows) do
      -- The cheapest hooks can be lost in the noise of a busy machine.
      assert(row.hook_per_run or row.hook_reason == "its trials were disturbed", row.hook_reason)
    end
  end)

  it("is tried without hiding a tracepoint's hits from perf events #portable", function()
    local name = "syscalls:sys_enter_sched_get_priority_max"
    local trial = support.closing(require("bpfscript.core.hooks").open_trial())
    trial:attach("tracepoint", "perf_event", { id = tonumber(bs.parse_events(name)[1].config) })
    local session = support.closing(bs.counters { tid = require("bpfscript.core.wait").pid(), events = name })
    session:start()
    trial:time("sched_get_priority_max", HITS)
    assert.equal(HITS, session:stop():read().counts[name])
  end)

  it("is unknown, and not zero, for a program whose hook is not found #portable", function()
    local object =
      support.closing(bs.object(support.workload "hook_costs.bpf.o", { programs = "at_raw_syscall" }))
    local row = programs.count(object, "at_raw_syscall", 1, STATS).rows[1]
    assert.same({ 1, nil, "no hook was found that runs it" }, { row.runs, row.hook_per_run, row.hook_reason })
  end)

  it("is unknown if the look for hooks fails, which loses no counts #portable", function()
    local attached, command = on_stepped "at_uprobe"
    local open = stub(require "bpfscript.core.readers", "open", function()
      bs.errors.raise("limit", "out of memory")
    end)
    support.defer(function()
      open:revert()
    end)
    local row = count(attached, command).rows[1]
    assert.same({ HITS, nil, "out of memory" }, { row.runs, row.hook_per_run, row.hook_reason })
  end)

  it("is a range if reading the probed file would block #portable", function()
    local attached = on_stepped "at_uprobe"
    local program = require("bpfscript.bpf.programs").complete(attached)[1]
    local function yes()
      return true
    end
    local open = stub(require "bpfscript.core.readers", "open", function()
      return { is_file = yes, blocks = yes, close = yes }
    end)
    support.defer(function()
      open:revert()
    end)
    local found = require("bpfscript.measure.programs.hook_sites").of { program }
    assert.same({ "emulated", "stepped" }, found[program.id].sites[1].instructions)
  end)

  it("is absent for a program that has none, and with hooks = false #portable", function()
    local row = programs.count(programs.load "known", "small", 10, STATS).rows[1]
    assert.same({ 10 }, { row.runs, row.hook_per_run, row.hook_reason })
    local attached, command = on_stepped "at_uprobe"
    row = count(attached, command, { hooks = false }).rows[1]
    assert.same({ HITS }, { row.runs, row.hook_per_run, row.hook_reason })
  end)

  it("is in each of stat.lua's formats, which diff.lua still reads #portable", function()
    local attached, command = on_stepped "at_uprobe"
    local path = support.folder() .. "/rows"
    local function stat(...)
      local words = { "stat.lua", "--prog", attached[1].id, "-e", "run-time", "-o", path, ... }
      support.must(support.bpfscript(bs.lists.extend(words, command)))
      return support.read(path)
    end
    assert.matches("msec %+ hook +at_uprobe%(%d+%) +# [%d,.]+ ns hook%-per%-run\n", stat "--")
    assert.matches(";[1-9][%d.]+;;;\n$", stat("-x", ";", "--"))
    assert.is_true(support.json_lines(stat("-j", "--"))[1]["hook-per-run"] > 0)
    assert.matches("at_uprobe", support.must(support.bpfscript { "diff.lua", path, path }))
  end)

  it("is part of top's shares and total #portable", function()
    local attached, command = on_stepped("at_uprobe", "at_uprobe_too")
    local snapshot = during(bs.top { program = attached }, command)
    local row, total = snapshot.rows[1], snapshot.total
    assert.near(HITS * row.hook_per_run / 1e9 / snapshot.seconds, row.hook_cpu, 1e-9)
    assert.near(HITS * row.per_run / 1e9 / snapshot.seconds + row.hook_cpu, row.cpu, 1e-9)
    assert.is_true(row.hook_cpu > 0)
    assert.near(row.cpu + snapshot.rows[2].cpu, total.cpu, 1e-9)
    assert.near(2 * row.hook_cpu, total.hook_cpu, 1e-9)
    assert.is_true(support.json_lines(snapshot:json())[1]["hook-per-run"] > 0)
    assert.matches("; hooks [<>%d.]+%%\n.* HOOK ", tostring(snapshot))
  end)

  it("is exported #portable", function()
    local attached, command = on_stepped "at_uprobe"
    local metrics = exported.parse(during(bs.metrics { program = attached }, command).text)
    local labels = '{prog="at_uprobe",type="kprobe"}'
    assert.is_true(metrics["program_hook_seconds_total" .. labels] > 0)
    assert.equal(0, metrics["program_hook_unknown_runs_total" .. labels])
  end)
end)
