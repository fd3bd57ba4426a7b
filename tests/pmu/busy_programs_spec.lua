-- Method auto on programs that run too often to be probed. An instruction takes a nanosecond here, so a probe adds
-- about a microsecond to a run, and 5% of a CPU are some 50,000 runs a second.
local bs = require "bpfscript"
local programs = require "tests.support.programs"
local support = require "tests.support"

local EVENTS = "instructions,run-time"

-- Runs a program in batches, between which the session can act, and gives the number of runs. The seconds are
-- of CPU time: while the guest is idle its clock follows the host's, so a stall of the host could use them up.
local function drive(object, name, batch, seconds)
  local runs, deadline = 0, os.clock() + seconds
  repeat
    object:run { program = name, runs = batch }
    runs = runs + batch
    bs.sleep(0.001)
  until os.clock() > deadline
  return runs
end

describe("a program that becomes busy", function()
  it("has exact runs and time from statistics, and events from bursts, until it calms down", function()
    local object = programs.load "known"
    local busy, quiet = object:program "small", object:program "large"
    local session = support.closing(bs.counters { program = { busy, quiet }, events = EVENTS }):start()
    local function row_of(result, program, event)
      return bs.lists.filter(result.rows, function(row)
        return row.program.id == program.id and row.event == event
      end)[1]
    end

    object:run { program = "small", runs = 10000 }
    local probed = row_of(session:take(), busy, "instructions")
    assert.same({ "probe" }, { probed.method, probed.estimate })

    local runs = drive(object, "small", 30000, 0.6)
    object:run { program = "large", runs = 7 }
    local result = session:take()
    local events, time = row_of(result, busy, "instructions"), row_of(result, busy, "run-time")
    assert.same({ runs, "stats" }, { time.runs, time.method, time.estimate })
    assert.same(
      { runs, "probe", "stats", true },
      { events.runs, events.method, events.runs_method, events.estimate }
    )
    assert.near(probed.per_run, events.per_run, probed.per_run * 0.03)
    assert.near(probed.per_run * runs, events.value, probed.per_run * runs * 0.03)
    assert.near(probed.per_run, time.per_run, probed.per_run * 0.06)
    assert.is_true(events.running < events.enabled * 0.9)
    assert.matches("probing small throughout would take over 5%% of a CPU", tostring(result))
    local other = row_of(result, quiet, "run-time")
    assert.same({ 7, "probe" }, { other.runs, other.method, other.estimate })

    support.eventually(function()
      object:run { program = "small" }
      runs = runs + 1
      bs.sleep(0.5)
      return row_of(session:take(), busy, "run-time").method == "probe"
    end, "the probe to return")
    assert.equal(10000 + runs, row_of(session:read(), busy, "run-time").runs)
  end)

  it("loses its probe to samples if the session asks who pays, and keeps every run", function()
    local object = programs.load "known"
    local program = object:program "small"
    local session = support.closing(bs.counters { program = program, by = "comm" }):start()
    object:run { program = "small", runs = 100 }
    local probed = session:read().rows[1]
    assert.same({ 100, "probe" }, { probed.runs, probed.method, probed.estimate })

    local runs = drive(object, "small", 30000, 0.5)
    assert.is_false(programs.is_probed(program))
    local result = session:read()
    assert.near(100 + runs, result.runs, 1)
    local row = programs.row(result, { key = probed.key })
    assert.same({ "run-time", "sample", true }, { row.event, row.method, row.estimate })
    assert.is_true(row.runs > 100)
    assert.matches("probing small throughout would take over 5%% of a CPU", tostring(result))
  end)

  it("is probed throughout if that was asked for", function()
    local object = programs.load "known"
    local options = { program = object:program "small", events = EVENTS, method = "probe" }
    local session = support.closing(bs.counters(options)):start()
    local runs = drive(object, "small", 10000, 0.4)
    local row = session:read().rows[1]
    assert.same({ runs, row.enabled }, { row.runs, row.running, row.estimate })
  end)
end)

describe("a program that is busy already", function()
  it("gets no probe for its time alone, nor to tell who pays", function()
    local program = programs.load("known"):program "small"
    -- One endless test run, since the kernel pauses between two for longer than a session looks at the rate.
    support.start { support.workload "paced", program.id, 2000000000, 1 }
    support.eventually(function()
      return bs.with(bs.counters { program = program, method = "stats" }, function(session)
        return session:run(0.01).runs > 0
      end)
    end, "the runs to begin")
    support.undisturbed(function()
      bs.with(bs.counters { program = program, events = "run-time" }, function(session)
        session:start()
        assert.is_false(programs.is_probed(program))
        local row = session:run(0.05).rows[1]
        assert.same({ "stats", true }, { row.method, row.runs > 0, row.estimate })
      end)
      bs.with(bs.counters { program = program, by = "comm" }, function(session)
        session:start()
        assert.is_false(programs.is_probed(program))
        local row = session:run(0.05).rows[1]
        assert.same({ "sample", true, true }, { row.method, row.runs > 0, row.estimate })
      end)
    end)
  end)
end)
