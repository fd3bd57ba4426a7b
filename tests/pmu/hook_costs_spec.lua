-- Bodies and hooks against the slowdown that a workload measures. The clock here advances by one nanosecond for
-- each instruction.
local bs = require "bpfscript"
local hooks = require "tests.support.hooks"
local programs = require "tests.support.programs"

local ROUNDS = 5

local function assert_within_a_quarter(slowdown, result)
  assert.near(1, hooks.whole_cost(result) / slowdown, 0.25, ("%.0f against\n%s"):format(slowdown, result))
end

describe("hook costs on a PMU", function()
  for _, name in ipairs(bs.lists.sorted_keys(hooks.CASES)) do
    it("make up the slowdown from " .. name, function()
      local slowdown, result = hooks.measure(hooks.CASES[name], ROUNDS, { method = "stats" })
      assert_within_a_quarter(slowdown, result)
    end)
  end

  it("are given in instructions too", function()
    local case = hooks.CASES["a kprobe and a kretprobe"]
    local slowdown, result = hooks.measure(case, ROUNDS, { events = "instructions", method = "probe" })
    assert.equal("instructions", result.rows[1].event)
    assert_within_a_quarter(slowdown, result)
  end)

  -- This kernel can put trampolines only on BPF programs.
  for _, way in ipairs { "fentry", "fexit", "both" } do
    it("make up the slowdown from a trampoline with " .. way, function()
      local object = programs.load "known"
      local function time_of_a_run()
        return object:run({ program = "small", runs = 40000 }).nanoseconds
      end
      local bare = time_of_a_run()
      local attacher = programs.attach(way, object:program "small")
      local slowdown = time_of_a_run() - bare
      local options =
        { program = { pid = attacher.pid, type = "tracing" }, method = "stats", events = "run-time" }
      local result = bs.with(bs.counters(options), function(session)
        session:start()
        time_of_a_run()
        return session:stop():read()
      end)
      assert_within_a_quarter(slowdown, result)
    end)
  end

  it("are right while run statistics are on", function()
    local case = hooks.CASES["a raw tracepoint"]
    local bare = hooks.hit(case.work, ROUNDS)
    -- No other spec has tried two programs on one tracepoint, so the trial is made during the session.
    local attached = hooks.attach { "at_raw_tracepoint", "at_btf_tracepoint" }
    local slowdown = hooks.hit(case.work, ROUNDS) - bare
    bs.with(bs.counters { program = attached, method = "stats", events = "run-time" }, function(session)
      session:start()
      hooks.hit(case.work, ROUNDS)
      assert_within_a_quarter(slowdown, session:read())
    end)
  end)

  it("are a range for a program whose hooks differ", function()
    local places = { hooks.workload .. ":emulated", hooks.workload .. ":stepped" }
    local bare = hooks.hit("stepped", ROUNDS)
    local attached = hooks.attach({ "at_uprobe" }, { at_uprobe = places })
    local row = hooks.count(attached, "stepped", ROUNDS, { method = "stats" }).rows[1]
    assert.near(1, row.hook_per_run / (hooks.hit("emulated", ROUNDS) - bare), 0.25)
    assert.near(1, row.hook_per_run_max / (hooks.hit("stepped", ROUNDS) - bare), 0.25)
  end)
end)
