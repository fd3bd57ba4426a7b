-- place: arm64
-- The instructions that measuring adds to each run of a program, beside bpftool's.
local bench = require "tests.bench.support"
local bs = require "bpfscript"
local support = require "tests.support"

local object = support.closing(bs.object(support.workload "known.bpf.o"))
local program = object:program "empty"
local SIGINT = 2

-- All that the machine does meanwhile counts, the tool's own process too. Between batches that process can run.
local function instructions_per_run(batches)
  local runs = 20000
  return bs.with(bs.counters { cpus = "all", events = "instructions" }, function(session)
    session:start()
    for _ = 1, batches do
      object:run { program = "empty", runs = runs }
    end
    return session:stop():read().counts.instructions / (batches * runs)
  end)
end

local function is_probed()
  for _, other in ipairs(bs.programs "type:tracing") do
    if other.attach == "fexit:empty" then
      return true
    end
  end
end

local function added_by(command, batches)
  return function()
    local alone = instructions_per_run(5)
    local tool = support.start(command)
    bs.sleep(1)
    if batches < 100 then
      support.eventually(is_probed, "the probes")
    end
    local probed = instructions_per_run(batches)
    assert(tool:finish(SIGINT).status == 0)
    return probed - alone
  end
end

local function compare(work, target, batches, flags, ...)
  bench.compare {
    { work = work, unit = "instructions", target = target },
    peer = "bpftool",
    rounds = 3,
    ours = added_by(support.bpfscript { "stat.lua", "--prog", program.id, unpack(flags) }, batches),
    theirs = added_by({ bench.peers .. "/bpftool", "prog", "profile", "id", program.id, ... }, 5),
  }
end

local ADDED = "Instructions added to a probed run, "
compare(ADDED .. "one event", 0.75, 5, { "-e", "instructions" }, "instructions")
compare(ADDED .. "two events", 0.75, 5, { "-e", "instructions,cycles" }, "instructions", "cycles")
compare(ADDED .. "`--duty 1`", 0.05, 300, { "-e", "instructions", "--duty", "1" }, "instructions")
