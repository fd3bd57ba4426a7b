-- Holds bs.offcpu to the scheduler's own figures.

local assert = require "luassert"
local bs = require "bpfscript"
local lists = require "bpfscript.util.lists"
local support = require "tests.support"
local waits = require "tests.support.waits"

local schedstat = {}

local MS, SIGSTOP, SIGCONT = 1e6, 19, 18
local total = waits.total

local function read(subject)
  local ran, delayed, runs =
    support.read(("/proc/%d/schedstat"):format(subject.pid)):match "(%d+) (%d+) (%d+)"
  return { running = tonumber(ran), runnable = tonumber(delayed), runs = tonumber(runs) }
end

local function read_frozen(subject)
  subject.child:kill(SIGSTOP)
  support.eventually(function()
    return support.read(("/proc/%d/wchan"):format(subject.pid)):find "stop"
  end)
  return read(subject)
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
  local before = read(subject)
  subject.child:kill(SIGCONT)
  bs.sleep(0.1)
  support.eventually(function()
    return read(subject).runs >= before.runs + 8
  end, "the subject to run")
  local round = growth(before, read_frozen(subject))
  round.profile = session:take()
  return round
end

-- How far our time in a state is above the scheduler's, as a multiple of what is allowed: 1% and `slack`.
local function deviation(round, state, slack)
  return (total(round.profile, { state = state }) - round[state]) / (0.01 * round[state] + slack)
end

-- Asserts that the two agree on the running and runnable time of a thread that shares its CPU.
function schedstat.compare()
  support.start { "taskset", "-c", "0", "sh", "-c", "while :; do :; done" }
  local subject =
    waits.ready(support.start { "taskset", "-c", "0", "chrt", "-b", "0", unpack(waits.argv "mixed") })
  local first = read_frozen(subject)
  local session, stolen_before, rounds = waits.open({ pid = subject.pid }):start(), stolen(), {}
  for index = 1, support.guest and 25 or 15 do
    rounds[index] = round_of(subject, session)
  end
  local whole = growth(first, read(subject))
  whole.profile = session:stop():read()
  waits.add_up(whole.profile, 1)
  assert.is_true(total(whole.profile, { state = "preempted" }) > 0)
  assert.is_true(total(whole.profile, { state = "queued", frame = "short_nap" }) > 0)

  -- The scheduler leaves out stolen time, and reads its clock a little earlier in each switch.
  local slack = stolen() - stolen_before + 10 * MS + whole.runs * (support.guest and 1e5 or 2e3)
  for state, allowed in pairs { running = slack, runnable = support.guest and slack or 0 } do
    local deviations = lists.map(rounds, function(round)
      return deviation(round, state, allowed / #rounds)
    end)
    local message = state
      .. " is off by these multiples of what is allowed: "
      .. table.concat(deviations, ", ")
    if support.guest then
      -- An emulated CPU can stand still between that reading and the switch for any length of time, and nothing
      -- reports it as stolen. That moves many rounds up or down, and only a bias moves them all one way.
      assert(math.abs(lists.median(deviations)) <= 1, message)
    else
      assert(lists.median(lists.map(deviations, function(value)
        return math.abs(value)
      end)) <= 1, message)
      assert.is_true(math.abs(deviation(whole, state, allowed)) <= 1, state)
    end
  end
end

return schedstat
