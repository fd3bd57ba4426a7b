local bs = require "bpfscript"
local support = require "tests.support"

local BENCHED = support.workload "benched.bpf.o"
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
