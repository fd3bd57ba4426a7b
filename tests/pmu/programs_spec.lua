-- Probes against the truth: a program's instructions with nothing attached, less an empty program's.
local bs = require "bpfscript"
local lists = require "bpfscript.util.lists"
local programs = require "tests.support.programs"
local support = require "tests.support"

local RUNS = 40000

-- Two lengths of run, so that what a test run costs to set up drops out.
local function instructions_of_test_run(object, name)
  -- The kernel's other work can only add to a count, so the least of a few is the true one.
  local function total(runs)
    local least = math.huge
    for _ = 1, 5 do
      bs.with(bs.counters { cpus = "all", events = "instructions" }, function(session)
        session:start()
        object:run { program = name, runs = runs }
        least = math.min(least, session:stop():read().counts.instructions)
      end)
    end
    return least
  end
  return (total(RUNS + 2) - total(2)) / RUNS
end

local function assert_true_count(truth, measured)
  assert.near(truth, measured, math.max(3, truth / 100))
end

-- As programs.count, with each row's median of three sessions. A rare long interrupt within a probe shifts a mean.
local function count_thrice(object, name, runs, options)
  local results = {}
  for index = 1, 3 do
    results[index] = programs.count(object, name, runs, options)
  end
  for index, row in ipairs(results[1].rows) do
    row.per_run = lists.median(lists.map(results, function(result)
      return result.rows[index].per_run
    end))
  end
  return results[1]
end

describe("probes on an exact PMU", function()
  local object, truth
  before_each(function()
    object = programs.load "known"
    if not truth then
      local base = instructions_of_test_run(object, "empty")
      truth = { empty = 0 }
      truth.small = instructions_of_test_run(object, "small") - base
      truth.large = instructions_of_test_run(object, "large") - base
    end
  end)

  for _, name in ipairs { "empty", "small", "large" } do
    for _, events in ipairs { "instructions", "run-time,cycles,instructions,cpu-clock" } do
      it(("read the true instructions of the %s program with %s"):format(name, events), function()
        local row =
          programs.row(count_thrice(object, name, RUNS, { events = events }), { event = "instructions" })
        assert.same({ RUNS, 0, "probe" }, { row.runs, row.lost, row.method })
        assert_true_count(truth[name], row.per_run)
        assert.is_true(row.raw_per_run > row.per_run + 100)
      end)
    end
  end

  local function assert_within_2_percent(expected, rows)
    for _, row in ipairs(rows) do
      assert.near(expected, row.per_run, expected * 0.02)
    end
  end

  it("read the truth from twelve counters that take turns", function()
    local options = { events = ("instructions,"):rep(12):sub(1, -2), hist = true }
    local rows = count_thrice(object, "small", RUNS, options).rows
    assert_within_2_percent(truth.small, rows)
    for _, row in ipairs(rows) do
      assert.is_true(row.running < row.enabled * 0.8)
      assert.near(truth.small, row.histogram.p50, truth.small * 0.05)
    end
  end)

  for _, moment in ipairs { "before", "after" } do
    it(("read the truth beside a tool that crowds the PMU %s they start"):format(moment), function()
      local crowd =
        support.closing(bs.counters { cpus = "all", events = ("instructions,"):rep(12):sub(1, -2) })
      local session =
        support.closing(bs.counters { program = object:program "small", events = "instructions" })
      for _, one in ipairs(moment == "before" and { crowd, session } or { session, crowd }) do
        one:start()
      end
      object:run { program = "small", runs = 4 * RUNS }
      local result = session:stop():read()
      assert_within_2_percent(truth.small, result.rows)
      assert.equal(4 * RUNS, result.runs)
      assert.is_true(result.rows[1].running < result.rows[1].enabled * 0.8)
    end)
  end

  it("read the truth while another process turns statistics on and off", function()
    local session = support.closing(bs.counters { program = object:program "small", events = "instructions" })
    session:start()
    object:run { program = "small", runs = RUNS }
    local other = support.closing(bs.counters { program = object:program "large", method = "stats" }):start()
    object:run { program = "small", runs = RUNS }
    other:stop()
    assert_true_count(truth.small, session:stop():read().rows[1].per_run)
  end)

  it("read the truth of a program that runs seldom", function()
    local session = support.closing(bs.counters { program = object:program "small", events = "instructions" })
    session:start()
    local costs = {}
    for index = 1, 60 do
      object:run { program = "small" }
      bs.sleep(0.005)
      costs[index] = session:take().rows[1].per_run
    end
    assert_true_count(truth.small, lists.median(costs))
  end)

  it("keep the probes of an freplace program out of its holder's figures", function()
    local dispatching = programs.load "dispatching"
    local holder = dispatching:program "holder"
    local replacement = programs.replace(holder, "slot")
    local function count(selected)
      return bs.with(bs.counters { program = selected, events = "instructions" }, function(session)
        session:start()
        dispatching:run { program = "holder", runs = RUNS }
        return session:stop():read().rows
      end)
    end
    local alone, both = count(holder), count { holder, replacement }
    assert_true_count(alone[1].per_run, both[1].per_run)
    assert_true_count(alone[1].per_run, both[2].per_run)
  end)

  it("never give a count of 0 for a program that runs while the PMU is stopped", function()
    local program = programs.load("dispatching"):program "on_overflow"
    programs.attach("overflow", program)
    local session = support.closing(bs.counters { program = program, events = "run-time,cycles" }):start()
    local result = support.eventually(function()
      local so_far = session:read()
      return so_far.runs > 10 and so_far
    end, "overflows")
    assert.is_true(result.rows[1].raw > 0)
    assert.same({ "not supported" }, { result.rows[2].status, result.rows[2].value })
    assert.matches("PMU is stopped", result.rows[2].reason)
  end)

  it("count the events of a timer's callback", function()
    local timer = programs.load "timer"
    local session =
      support.closing(bs.counters { program = timer:program "defers", events = "run-time,instructions" })
    session:start()
    timer:set("calls_wanted", 1e9)
    timer:run { program = "defers" }
    local first = support.eventually(function()
      local row = session:read().rows[4]
      return row and row.value and row
    end, "the callback to be probed")
    -- A tick within a call is a large part of it.
    local result = support.eventually(function()
      local so_far = session:read()
      return so_far.rows[4].runs >= first.runs + 200 and so_far
    end, "more calls")
    -- An instruction takes a nanosecond here. A call can come between two readings, and they then disagree.
    local own_time = support.eventually(function()
      local calls = timer:get "calls"
      local nanoseconds = timer:get "nanoseconds"
      return timer:get "calls" == calls and nanoseconds / calls
    end, "two readings that agree")
    assert.same({ "collect_garbage", true }, { result.rows[4].func, result.rows[4].callback })
    assert_within_2_percent(own_time, { result.rows[3], result.rows[4] })
  end)

  it("count run-time, cycles and instructions by default", function()
    local counts = programs.count(object, "small", 100).counts
    assert.is_true(counts["run-time"] > 0 and counts.cycles > 0 and counts.instructions > 0)
  end)

  it("show one slow run in a hundred", function()
    local spread =
      programs.count(object, "spiky", 5000, { events = "instructions", hist = true }).rows[1].histogram
    -- The slow run has four times the large program's loop on top of the small one's.
    local slow = truth.small + 4 * truth.large
    assert.near(truth.small, spread.p50, truth.small * 0.08)
    assert.near(slow, spread.p99, slow * 0.05)
    assert.is_true(spread.p99 <= spread.p999 and spread.p999 <= spread.max)
  end)

  it("put a steady program's quantiles within 5% of its cost", function()
    local spread =
      programs.count(object, "small", 5000, { events = "instructions", hist = true }).rows[1].histogram
    assert.near(truth.small, spread.p50, truth.small * 0.05)
    assert.near(truth.small, spread.p99, truth.small * 0.05)
  end)

  it("give each verdict its own cost", function()
    local result = programs.count(object, "verdicts", RUNS, { events = "instructions", by = "retval" })
    local drop, pass =
      programs.row(result, { retval = "XDP_DROP" }), programs.row(result, { retval = "XDP_PASS" })
    assert.near(
      drop.per_run * 0.25 + pass.per_run * 0.75,
      instructions_of_test_run(object, "verdicts") - instructions_of_test_run(object, "empty"),
      20
    )
    assert.is_true(drop.per_run > 10 * pass.per_run)
  end)

  it("read a subprogram alone", function()
    local result = count_thrice(object, "calls_twice", 5000, { events = "instructions", func = "inner_work" })
    assert_true_count(truth.large, result.rows[1].per_run)
  end)

  it("read the true cost in bursts, and estimate the runs between them", function()
    local program = object:program "large"
    local row
    -- While the guest is idle its clock follows the host's, so a stall of the host is a gap in the load.
    support.undisturbed(function()
      local session =
        support.closing(bs.counters { program = program, events = "instructions", duty = 20 }):start()
      local runs, deadline = 0, bs.now() + 1.5
      repeat
        object:run { program = "large", runs = 200 }
        runs = runs + 200
        bs.sleep(0.001)
      until bs.now() > deadline
      row = session:stop():read().rows[1]
      assert.near(runs, row.runs, runs * 0.25)
    end)
    assert.is_true(row.estimate)
    assert_true_count(truth.large, row.per_run)
  end)

  it("give bpftool's keys bpftool's meaning, with true figures beside them", function()
    local program = object:program "small"
    local words = { "id", program.id, "cycles", "instructions" }
    local bpftool =
      support.start { os.getenv "BPFSCRIPT_PEERS" .. "/bpftool", "-j", "prog", "profile", unpack(words) }
    support.eventually(function()
      return programs.is_probed(program)
    end, "the probes")
    object:run { program = "small", runs = RUNS }
    local theirs = bs.json.decode(bpftool:finish(2).stdout)
    -- Ours are attached a moment before they count, so it is given a command.
    lists.extend(words, { "--", programs.driver(program, RUNS) })
    local ours = bs.json.decode(support.must(support.bpfscript { "profile.lua", "-j", unpack(words) }))
    assert.equal(#theirs, #ours)
    for index, their_row in ipairs(theirs) do
      local row = ours[index]
      assert.same({ their_row.metric, their_row.run_cnt }, { row.metric, row.run_cnt })
      assert.near(their_row.value, row.value, their_row.value * 0.3)
      assert.near(their_row.enabled, row.enabled, their_row.enabled * 0.7)
      assert.equal(row.enabled, row.running)
      assert.is_true(their_row.value / RUNS > 3 * truth.small)
      assert_true_count(truth.small, row.corrected / RUNS)
    end
  end)
end)
