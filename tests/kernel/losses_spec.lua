-- Real losses: that results report them, and what the gate then makes of their figures.
local bs = require "bpfscript"
local counting = require "tests.support.counting"
local lfs = require "lfs"
local programs = require "tests.support.programs"
local support = require "tests.support"
local waits = require "tests.support.waits"

local function gate(before, after, event)
  return bs.compare(before, after, { fail_above = "5%", totals = true, event = event })
end

local function saved(profile)
  local path = support.folder() .. "/r.pb.gz"
  profile:save(path)
  return path
end

describe("a recording", function()
  it("whose samples were not read in time is incomplete, and its exact total is still judged", function()
    local workers = counting.workers(1, 5000)
    local function record(rounds)
      local session = support.closing(bs.oncpu { pid = workers.pid, event = "faults" }):start()
      support.stopped_during(workers.round_command:rep(rounds, ";"))
      return saved(session:stop():read())
    end
    local before = record(2)
    local loaded = bs.load(before)
    assert.is_false(loaded.complete)
    assert.matches("not read in time", loaded.warnings[1])
    local same = gate(before, record(2))
    assert.same({ "pass", false }, { same.verdict, same.complete })
    assert.equal("regressed", gate(before, record(3)).verdict)
  end)

  it("of waits is complete until its ring fills, and its totals are judged even then", function()
    -- Other processes can overflow the ring of mappings.
    support.undisturbed(function()
      local calm = waits.open({ pid = waits.start("sleepers").pid }):run(0.1)
      assert.same({ true, {} }, { calm.complete, calm.warnings })
    end)

    local napper = waits.ready(support.start(waits.argv "mixed"))
    local session = waits.open({ pid = napper.pid, memory = 2 ^ 20, threshold = "1ms" }):start()
    local pause = 0.1
    support.eventually(function()
      pause = 2 * pause
      support.stopped_during("sleep " .. pause)
      return session:read().lost.ring
    end, "the ring to fill")
    local path = saved(session:stop():read())
    local result = gate(path, path)
    assert.same({ "pass", false }, { result.verdict, result.complete }, result.summary)
    assert.matches("the recording before is incomplete: .* found the ring full", result.warnings[1])
  end)

  it("that the kernel throttled does not pass", function()
    if not support.guest then
      return pending "the limit is machine-wide"
    end
    support.set_sysctl("kernel/perf_event_max_sample_rate", "250")
    local spinner = support.start { "sh", "-c", "while :; do :; done" }
    local session =
      support.closing(bs.oncpu { pid = spinner.pid, event = "cpu-clock", period = 500000 }):start()
    support.eventually(function()
      return session:read().gap
    end, "throttling")
    local path = saved(session:stop():read())
    local result = gate(path, path)
    assert.equal("error", result.verdict)
    assert.matches("the kernel paused sampling", table.concat(result.warnings))
  end)
end)

describe("counts", function()
  it("of a removed cgroup are complete, until another takes its name", function()
    local cgroup, other = counting.cgroup(counting.unique_name()), counting.cgroup(counting.unique_name())
    local function count(script)
      local path = support.folder() .. "/counts.json"
      local flags = ("-j -o %s -e faults --for-each-cgroup %s,%s sh -c"):format(path, cgroup.name, other.name)
      local remove = ("%s; %s; until rmdir %s 2>&-; do :; done; "):format(
        cgroup.run(5000),
        other.run(5000),
        cgroup.path
      )
      assert.equal(0, counting.stat(flags, remove .. script).status)
      return path
    end
    local before = count "true"
    assert.is_true(gate(before, before).complete)
    assert(lfs.mkdir(cgroup.path))
    local result = gate(before, count(("mkdir %s; %s"):format(cgroup.path, cgroup.run(50000))))
    assert.matches("incomplete after: cgroup .* was created again", result.summary)
    assert.same({ "error", "error" }, { result.verdict, result.rows[1].verdict })
    assert.is_nil(result.rows[2].reason)
  end)

  it("of a program that lost half of its runs do not pass", function()
    -- Programs of type syscall.
    support.needs_linux "5.14"
    local object = programs.load "sleepy"
    if not programs.can_probe(object:program()) then
      return pending "this kernel refuses fentry"
    end
    local session = support.closing(bs.counters { program = object:program(), events = "cpu-clock" }):start()
    for _ = 1, 10 do
      object:run()
    end
    local result = session:read()
    assert.is_false(result.complete)
    assert.matches("counted as lost", result.warnings[1])
    local note = stub(bs.script, "note")
    support.defer(function()
      note:revert()
    end)
    for _, selecting in ipairs { "--prog", "-b" } do
      local path = support.folder() .. "/counts.json"
      local words = { selecting, "1", "-j", "-o", path }
      local flags = bs.script.parse(words, { name = "stat.lua", summary = "" }, bs.stat.flags)
      bs.with(bs.stat.printer(flags), function(printer)
        printer:total(selecting == "-b" and result:sum_programs() or result)
      end)
      assert.matches("incomplete before: 5 runs lost; incomplete after", gate(path, path).summary)
    end
    assert.stub(note).was_called_with(result.warnings[1])
  end)
end)
