-- bs.offcpu beside the figures of the scheduler, and those of the workload itself.
local bs = require "bpfscript"
local lists = require "bpfscript.lists"
local support = require "tests.support"
local waits = require "tests.support.waits"

local MS, SIGSTOP, SIGCONT = 1e6, 19, 18
local total = waits.total

local function schedstat(subject)
  local ran, delayed, runs =
    support.read(("/proc/%d/schedstat"):format(subject.pid)):match "(%d+) (%d+) (%d+)"
  return { running = tonumber(ran), runnable = tonumber(delayed), runs = tonumber(runs) }
end

local function frozen_schedstat(subject)
  subject.child:kill(SIGSTOP)
  support.eventually(function()
    return support.read(("/proc/%d/wchan"):format(subject.pid)):find "stop"
  end)
  return schedstat(subject)
end

local function stolen()
  return support.read("/proc/stat"):match("\ncpu0" .. (" %d+"):rep(7) .. " (%d+)") * 10 * MS
end

local function growth(before, after)
  return {
    running = after.running - before.running,
    runnable = after.runnable - before.runnable,
    runs = after.runs - before.runs,
  }
end

-- Lets a stopped subject run for a while. Gives the scheduler's figures for that time, and our profile of it.
local function round_of(subject, session)
  local before = schedstat(subject)
  subject.child:kill(SIGCONT)
  bs.sleep(0.1)
  support.eventually(function()
    return schedstat(subject).runs >= before.runs + 8
  end, "the subject to run")
  local round = growth(before, frozen_schedstat(subject))
  round.profile = session:take()
  return round
end

-- By how much our time in a state is further from the scheduler's than 1% and `slack`.
local function excess(round, state, slack)
  return math.abs(total(round.profile, { state = state }) - round[state]) - 0.01 * round[state] - slack
end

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
    support.start { "taskset", "-c", "0", "sh", "-c", "while :; do :; done" }
    local subject =
      waits.ready(support.start { "taskset", "-c", "0", "chrt", "-b", "0", unpack(waits.argv "mixed") })
    local first = frozen_schedstat(subject)
    local session, stolen_before, rounds = waits.open({ pid = subject.pid }):start(), stolen(), {}
    for index = 1, 15 do
      rounds[index] = round_of(subject, session)
    end
    local whole = growth(first, schedstat(subject))
    whole.profile = session:stop():read()
    waits.add_up(whole.profile, 1)
    assert.is_true(total(whole.profile, { state = "preempted" }) > 0)
    assert.is_true(total(whole.profile, { state = "queued", frame = "short_nap" }) > 0)

    -- The scheduler leaves out stolen time, and reads its clock a little earlier in each switch.
    local slack = stolen() - stolen_before + 10 * MS + whole.runs * (support.guest and 1e5 or 2e3)
    for state, allowed in pairs { running = slack, runnable = support.guest and slack or 0 } do
      local excesses = lists.map(rounds, function(round)
        return excess(round, state, allowed / #rounds)
      end)
      assert(lists.median(excesses) <= 0, state .. " is off by " .. table.concat(excesses, ", "))
      -- An emulated CPU can stand still between that reading and the switch for any length of time, and nothing
      -- reports it as stolen. That spoils a few rounds, and so the whole.
      assert.is_true(support.guest ~= nil or excess(whole, state, allowed) <= 0, state)
    end
  end)

  it("splits sampled short waits without bias, between callers that look alike", function()
    if support.guest then
      return pending "an emulated recorder takes too few samples, and the odds are the same in every kernel"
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
