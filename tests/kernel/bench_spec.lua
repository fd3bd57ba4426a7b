local bs = require "bpfscript"
local support = require "tests.support"

local BENCHED = support.workload "benched.bpf.o"
local VERIFIED = support.workload "verified.bpf.o"
local TOO_LONG = ("\1"):rep(200000)
-- Older kernels take a packet that is too short.
local REFUSED = support.has_linux "6.1" and { TOO_LONG, "\1\2\3" } or { TOO_LONG }

describe("bs.bench", function()
  local function verdicts(path, options)
    local found = {}
    options.runs, options.loads = 100, 1
    local result = bs.bench(path, options)
    for _, row in ipairs(result.rows) do
      found[row.name] = row.status
      for index, verdict in ipairs(row.verdicts) do
        found[row.name] = ("%s%s %d"):format(
          index > 1 and found[row.name] .. ", " or "",
          verdict.name,
          verdict.runs * 100 / row.runs
        )
      end
    end
    return found, result.notes
  end

  it("runs each type of program, on a fresh packet every time", function()
    assert.same({
      filter = "XDP_PASS 100",
      forward = "XDP_TX 100",
      dispatch = "XDP_ABORTED 100",
      tunable = "XDP_PASS 100",
      classify = "TC_ACT_UNSPEC 100",
      first_argument = "0 100",
      lookup = "SK_PASS 100",
      sampled = "not supported",
    }, (verdicts(BENCHED, {})))
  end)

  it("times the types that take no packet", function()
    local rows = bs.bench(BENCHED, { program = { "first_argument", "lookup" }, runs = 100, loads = 1 }).rows
    assert.same({ true, true }, { rows[1].raw_per_run > 0, rows[2].raw_per_run > 0 })
  end)

  it("takes packets in turn, and leaves out those that the kernel refuses", function()
    local live, expired = ("\1"):rep(64), ("\0"):rep(64)
    for _, refused in ipairs(REFUSED) do
      local found, notes =
        verdicts(BENCHED, { program = "forward", data = { live, refused, live, live, expired } })
      assert.same({ forward = "XDP_TX 75, XDP_DROP 25" }, found)
      assert.matches("left out 1 packet ", notes[1])
    end
  end)

  it("gives the verifier's reason for a rejected object", function()
    local failure = support.failure(bs.bench, support.workload "rejected.bpf.o")
    assert.matches("^the verifier rejected careless in .-: R%d .*is outside of the", failure.message)
    assert.matches("\ninvalid access to packet", failure.log)
  end)

  -- tests/pmu/bench_spec.lua has the small differences, and none, where time is exact.
  it("tells a slower object from the first", function()
    if support.guest then
      pending "times mean nothing under emulation"
    end
    local copy = support.write(support.folder() .. "/copy.bpf.o", support.read(BENCHED))
    local result = bs.bench({ BENCHED, copy }, {
      program = "tunable",
      runs = 25000,
      setup = function(object)
        object:set("steps", object.path == copy and 1024 or 64)
      end,
    })
    assert.is_true(result.rows[2].change.differs)
    assert.matches("copy.bpf.o is slower by", tostring(result))
  end)

  it("tells the sizes of each program, also of one that it cannot run", function()
    local object = support.closing(bs.object(VERIFIED))
    for index, row in ipairs(bs.bench(VERIFIED, { runs = 10 }).rows) do
      local program = object.programs[index]
      assert.same({ program.name, program.verified_insns }, { row.name, row.verified_insns })
      -- The length of an instruction can depend on an address in it.
      assert.near(program.jited_bytes, row.jited_bytes, 16)
    end
  end)

  it("times a loaded program on its live maps", function()
    local object = support.closing(bs.object(support.workload "contexts.bpf.o"))
    local options = { program = object:program("remark").id, runs = 100, context = { mark = 2 } }
    assert.matches("give live = true", support.failure(bs.bench, nil, options))
    assert.equal(0, object:get "runs")
    options.live = true
    local rows = bs.bench(nil, options).rows
    assert.same(
      { 1, options.program, 100, "TC_ACT_SHOT" },
      { #rows, rows[1].id, rows[1].runs, rows[1].verdict }
    )
    assert.is_true(object:get "runs" >= 100)
  end)

  it("leaves no descriptor open, whether it fails or not", function()
    collectgarbage "stop"
    local before = support.open_descriptors()
    support.defer(function()
      collectgarbage "restart"
    end)
    bs.bench(BENCHED, { runs = 10, loads = 2 })
    for _, refused in ipairs(REFUSED) do
      support.failure(bs.bench, BENCHED, { data = refused })
    end
    support.failure(bs.bench, { BENCHED, support.workload "rejected.bpf.o" })
    assert.equal(before, support.open_descriptors())
  end)
end)

describe("bs.verify", function()
  local function verified(calls)
    return bs.verify(VERIFIED, { programs = "calling", globals = { calls = calls }, lines = true })[1]
  end

  it("counts the visits to each line, also where two have the same text", function()
    local visits = {}
    for _, line in ipairs(verified(1000).lines) do
      if line.source == "sink += 3;" then
        visits[line.file .. ":" .. line.line] = line.visits
      end
    end
    -- An address, a load, an addition and a store. Some verifiers go through a function only once for equal calls.
    local in_callee = visits["verified.bpf.c:13"] == 4 and 4 or 4000
    assert.same({ ["verified.bpf.c:13"] = in_callee, ["verified.bpf.c:30"] = 4 }, visits)
  end)

  it("has as many visits as the kernel has verified instructions", function()
    support.needs_linux "5.16"
    for _, program in ipairs(bs.lists.extend({ verified(1000) }, bs.verify(BENCHED, { lines = true }))) do
      local visits = 0
      for _, line in ipairs(program.lines) do
        visits = visits + line.visits
      end
      assert.same({ program.verified_insns, visits / 1e6 }, { visits, program.verified_share }, program.name)
    end
  end)

  it("gives the reason and the lines of a rejected program", function()
    local program = bs.verify(support.workload "rejected.bpf.o", { lines = true })[1]
    assert.matches("^the verifier rejected careless", program.failure.message)
    assert.same({ "sink += i;" }, { program.lines[1].source, program.jited_bytes })
  end)
end)
