local bs = require "bpfscript"
local programs = require "tests.support.programs"
local sampled = require "tests.support.sampled"
local support = require "tests.support"

describe("sampling with hardware counters", function()
  it("splits a chain 15:60:25 on cycles", function()
    local first = sampled.load() "chain_first"
    local profile = sampled.until_samples(bs.oncpu { program = first, frequency = 10000 }, first, 6000)
    local shares = sampled.shares(profile:group "prog")
    assert.same({ "cycles", "events" }, { profile.event, profile.unit })
    assert.near(0.15, shares.chain_first, 0.03)
    assert.near(0.60, shares.chain_second, 0.03)
    assert.near(0.25, shares.chain_third, 0.03)
  end)

  it("names the helper under a line, and the calls in arm64's machine code", function()
    local program = sampled.load() "calls_helper"
    local profile = sampled.until_samples(bs.oncpu { program = program }, program, 200)
    assert.equal(sampled.line "update", profile:group("line")[1].key)
    assert.matches("blr? htab_map_update_elem", tostring(bs.annotate(profile, { asm = true })))
  end)

  -- QEMU signals an overflow of `instructions` only at the next tick, so that cannot be sampled here.
  it("estimates a program's cycles within 5% of what probes count", function()
    local object = programs.load "known"
    local function per_run(method, runs)
      return programs.count(object, "large", runs, { events = "cycles", method = method }).rows[1].per_run
    end
    local exact, estimate = per_run("probe", 1000), per_run("sample", 100000)
    assert.near(exact, estimate, exact * 0.05)
  end)

  it("gives the same total while other events crowd the PMU", function()
    local object = programs.load "known"
    local function cycles()
      return bs.with(bs.oncpu { program = object:program "large" }, function(session)
        session:start()
        object:run { program = "large", runs = 50000 }
        return session:stop():read().total
      end)
    end
    local alone = cycles()
    support.closing(bs.counters { events = ("cycles,"):rep(20) .. "cycles" }):start()
    assert.near(alone, cycles(), alone * 0.1)
  end)
end)
