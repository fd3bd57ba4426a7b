-- What the hooks of off-CPU recording add to a context switch, beside libbpf-tools' offcputime and an empty program.
-- Two threads pass a byte over a pipe. Each figure is the difference from the rounds just before and after.
local bench = require "tests.bench.support"
local bs = require "bpfscript"
local support = require "tests.support"
local waits = require "tests.support.waits"

local ROUNDS, SIGUSR1, SIGINT, SIGKILL = 10, 10, 2, 9

local players = waits.ready(support.start { support.workload "pingpong", ROUNDS })
local idler = waits.start "sleepers"

local function play()
  local seen = #players:stdout()
  players.child:kill(SIGUSR1)
  local score
  repeat
    bs.sleep(0.1)
    score = players:stdout():match("^([%d.]+)\n", seen + 1)
  until score
  return tonumber(score)
end

local function recorded(options)
  return function()
    return bs.with(bs.offcpu(options), function(session)
      session:start()
      return play()
    end)
  end
end

local function under_offcputime()
  local peer = support.start { "offcputime", "-p", players.pid }
  support.eventually(function()
    assert(not peer.child:ended(), peer:stderr())
    return support.run({ "grep", "-qr", "^link_type", ("/proc/%d/fdinfo"):format(peer.pid) }).status == 0
  end, "offcputime")
  local score = play()
  peer:finish(SIGINT)
  return score
end

local function under_empty_program()
  local holder = waits.ready(support.start { support.workload "empty_switch" })
  local score = play()
  holder:finish(SIGKILL)
  return score
end

local function added(measure, baseline)
  local before, during = baseline(), measure()
  return during - (before + baseline()) / 2
end

bench.compare {
  {
    work = "Time that off-CPU recording adds to a switch, in the switching threads alone",
    unit = "ns",
    target = 0.25,
  },
  peer = "`offcputime`",
  rounds = 7,
  ours = function()
    return added(recorded { pid = players.pid }, play)
  end,
  theirs = function()
    return added(under_offcputime, play)
  end,
}

bench.limit {
  {
    work = "Time that off-CPU recording adds to an unmeasured thread's switch, beyond an empty program's",
    unit = "ns",
    target = 50,
    ceiling = 210,
  },
  measure = function()
    return added(recorded { pid = idler.pid }, under_empty_program)
  end,
}
