-- bs.offcpu beside the figures of the scheduler, and those of the workload itself.
local lists = require "bpfscript.util.lists"
local support = require "tests.support"
local waits = require "tests.support.waits"

local it = support.needing_linux("5.18", it)

local total = waits.total

-- For each of two new threads, by how much the longer nap's share is off that which the thread measured itself.
local function errors_of_split(session)
  local threads, pairs_of_naps, long, short = 2, 2500, 105, 45
  local printed = support.must(waits.argv("split", pairs_of_naps, long, short, threads))
  local profile = session:take()
  local errors = {}
  for tid, first, second in printed:gmatch "(%d+) (%d+) (%d+)" do
    local own = profile:filter { tid = tonumber(tid) }
    local longer, shorter = total(own, { frame = "long_nap" }), total(own, { frame = "short_nap" })
    errors[#errors + 1] = longer / (longer + shorter) - first / (first + second)
    local slept = own:filter { frame = "_nap", state = "sleeping" }
    assert.is_true(slept.count <= 2 * pairs_of_naps + 1)
    assert.is_true(slept:group("state")[1].estimated)
  end
  assert.equal(threads, #errors)
  return errors
end

local function mean_of(values)
  local sum, squares = 0, 0
  for _, value in ipairs(values) do
    sum, squares = sum + value, squares + value ^ 2
  end
  local mean = sum / #values
  return { mean = mean, error = math.sqrt((squares / #values - mean ^ 2) / (#values - 1)) }
end

describe("bs.offcpu", function()
  it("agrees with schedstat on running and runnable time", function()
    require("tests.support.schedstat").compare()
  end)

  it("splits sampled short waits without bias, between callers that look alike", function()
    if support.guest then
      return pending "an emulated recorder takes too few samples, and sampling is the same in every kernel"
    end
    -- How many samples there are depends on the CPU time that the recorder gets. So threads are recorded until
    -- their scatter puts the tolerance at five standard errors, which chance exceeds once in 10,000 times.
    local TOLERANCE, FEWEST_THREADS, MOST_THREADS = 0.03, 20, 400
    local own_pid = tonumber(support.read("/proc/self/stat"):match "^%d+")
    local session, errors = waits.open({ pid = own_pid }):start(), {}
    local bias
    repeat
      assert(#errors < MOST_THREADS, "the shares scatter too widely")
      bias = mean_of(lists.extend(errors, errors_of_split(session)))
    until #errors >= FEWEST_THREADS and 5 * bias.error <= TOLERANCE
    assert.near(0, bias.mean, TOLERANCE)
  end)
end)
