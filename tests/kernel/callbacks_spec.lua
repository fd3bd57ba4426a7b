-- Timers and work queues, whose callbacks count and time themselves.
local bs = require "bpfscript"
local exported = require "tests.support.exported"
local programs = require "tests.support.programs"
local support = require "tests.support"

-- The callbacks call bpf_loop.
local it = support.needing_linux("5.17", it)

local CALLS = support.guest and 50 or 500

-- Some hosts keep tracepoint hits from every BPF program, so the workload counts the calls that can be seen.
local function load_witnessed()
  local object = programs.load "timer"
  return object, support.closing(object:attach { programs = "witness" }):start()
end

local function seen_calls(object)
  local seen = object:get "seen_calls"
  assert.is_true(seen == object:get "calls" or not support.guest and seen > 0, seen)
  return seen
end

local function set_off(object, calls)
  object:set("calls_wanted", object:get "calls" + calls)
  object:run { program = "defers" }
  support.eventually(function()
    return object:get "calls" == object:get "calls_wanted"
  end, "the callbacks")
  -- The last one has yet to return.
  bs.sleep(0.05)
end

local function assert_own_time(object, nanoseconds)
  local share = nanoseconds / object:get "seen_nanoseconds"
  -- A guest's CPUs take turns, and a turn can end between our clock and the callback's own.
  assert.is_true(share > 0.8 and (share < 1.2 or support.guest ~= nil), share)
end

describe("a callback", function()
  it("of a timer has a row of its own, with its calls and their time", function()
    local object = load_witnessed()
    local session =
      support.closing(bs.counters { program = object:program "defers", method = "stats" }):start()
    set_off(object, CALLS)
    local entry, callback = unpack(session:read().rows)
    assert.same({ 1, "collect_garbage", true }, { entry.runs, callback.func, callback.callback })
    assert.equal(seen_calls(object), callback.runs)
    assert_own_time(object, callback.value)
  end)

  it("covers its program's time, though it first runs later", function()
    local object = programs.load "timer"
    local session =
      support.closing(bs.counters { program = object:program "defers", method = "stats" }):start()
    bs.sleep(0.05)
    assert.equal(1, #session:take().rows)
    bs.sleep(0.05)
    session:read()
    set_off(object, CALLS)
    for _, result in ipairs { session:read(), session:take() } do
      local entry, callback = unpack(result.rows)
      assert.is_true(callback.enabled >= entry.enabled and callback.enabled < 1.5 * entry.enabled)
      assert.equal(callback.enabled, callback.running)
    end
  end)

  it("of a work queue has too", function()
    support.needs_linux "6.12"
    if not support.guest then
      pending "only a guest's tracepoint hits are all seen"
    end
    local is_renamed = support.read("/proc/kallsyms"):find(" bpf_wq_set_callback\n", 1, true)
    -- A guest's CPU can stall between our clock and the callback's own.
    support.undisturbed(function()
      local object = programs.load(is_renamed and "queued_implicit" or "queued")
      local session =
        support.closing(bs.counters { program = object:program "defers", method = "stats" }):start()
      set_off(object, CALLS)
      local callback = programs.row(session:read(), { func = "collect_garbage" })
      assert.equal(CALLS, callback.runs)
      -- Its own clock goes on while it is preempted.
      local share = callback.value / object:get "nanoseconds"
      assert.is_true(share > 1 / 3 and share < 1.2, share)
    end)
  end)

  it("is probed when its program is, and its program is still let go", function()
    local object = programs.load "timer"
    local program = object:program "defers"
    if not programs.can_probe(program) then
      pending "this kernel refuses fentry"
    end
    local session = support.closing(bs.counters { program = program, events = "run-time,cpu-clock" }):start()
    set_off(object, 1)
    session:take()
    set_off(object, CALLS)
    local callback = programs.row(session:take(), { func = "collect_garbage", event = "cpu-clock" })
    assert.same({ CALLS, "probe", "counted" }, { callback.runs, callback.method, callback.status })
    assert.equal(CALLS + 3, session:read().runs)
    object:close()
    support.eventually(function()
      return not programs.is_loaded(program.id)
    end, "the program to go")
  end)

  it("keeps its last runs when its program is unloaded", function()
    local object, witness = load_witnessed()
    local program = object:program "defers"
    local session = support.closing(bs.counters { program = program, method = "stats" }):start()
    set_off(object, 1)
    session:read()
    local entry = session.collector.subjects.list[1]
    set_off(object, CALLS)
    -- As when the program's entry has long been idle.
    session.collector.methods.stats:let_go(entry)
    local calls = seen_calls(object)
    witness:close()
    object:close()
    repeat
    until not programs.is_loaded(program.id)
    assert.equal(calls, session:read().rows[2].runs)
  end)

  it("has its own samples", function()
    local object = programs.load "timer"
    local options = { program = object:program "defers", method = "sample", events = "cpu-clock" }
    local session = support.closing(bs.counters(options)):start()
    set_off(object, CALLS * 4)
    local entry, callback = unpack(session:read().rows)
    assert.is_true(callback.samples > 10 * (entry.samples or 0) and callback.value > 0)
  end)

  it("is estimated from its own bursts under a duty", function()
    local object = programs.load "timer"
    if not programs.can_probe(object:program "defers") then
      pending "this kernel refuses fentry"
    end
    local session =
      support.closing(bs.counters { program = object:program "defers", duty = 10, events = "run-time" })
    session:start()
    object:set("steps", 10)
    object:set("calls_wanted", CALLS)
    object:run { program = "defers" }
    repeat
    until object:get "calls" == CALLS
    -- All of them came before its first burst, so there is nothing to scale.
    assert.same({ "not counted", 0 }, { session:read().rows[2].status, session:read().rows[2].runs })
  end)

  -- Beside specs that set thousands of timers, these sessions would turn to bursts and estimate.
  it("is part of its program in top and in the metrics #alone", function()
    local object = load_witnessed()
    local next_snapshot = support.closing(bs.top { program = object:program "defers" }):every(0.01)
    local metrics = support.closing(bs.metrics { program = object:program "defers" }):start()
    set_off(object, CALLS)
    local snapshot, values = next_snapshot(), exported.parse(metrics:take().text)
    local labels = '{prog="defers",type="sched_cls"}'
    assert.same({ 1, 1 }, { #snapshot.rows, values["program_instances" .. labels] })
    assert.equal(seen_calls(object) + 1, snapshot.rows[1].runs)
    assert.equal(seen_calls(object) + 1, values["program_runs_total" .. labels])
    assert_own_time(object, snapshot.total.cpu * snapshot.seconds * 1e9)
    assert_own_time(object, values["program_run_seconds_total" .. labels] * 1e9)
  end)

  it("is timed in bursts where timers fire too often to watch them all", function()
    if support.guest then
      pending "an emulated machine has too few timers"
    end
    local object = programs.load "timer"
    object:set("steps", 0)
    object:set("pause_ns", 50000)
    local session = support
      .closing(bs.counters { program = object:program "defers", method = "stats", frugal = true })
      :start()
    object:set("calls_wanted", 1e12)
    object:run { program = "defers" }
    local row = support.eventually(function()
      local latest = session:take().rows[2]
      return latest and latest.estimate and latest.running == 0 and latest
    end, "a time without the tracepoints")
    assert.is_true(row.runs > 0 and row.raw > 0)
  end)
end)
