-- How shared counters grow with the cgroups that they serve.
local bench = require "tests.bench.support"
local bs = require "bpfscript"
local counting = require "tests.support.counting"
local sharing = require "tests.support.sharing"
local support = require "tests.support"

local EVENTS = "cpu-clock,cs,migrations,faults"

local top, names, steps = counting.cgroup(counting.unique_name()), {}, { sharing.steps }
for index = 1, 500 do
  local cgroup = counting.cgroup(top.name .. "/" .. index)
  names[index], steps[index * 2], steps[index * 2 + 1] = cgroup.name, "enter=" .. cgroup.path, 10
end

local function busy_session(size)
  local session = sharing.count { cgroup = { unpack(names, 1, size) }, events = EVENTS, shared = true }
  support.must { unpack(steps, 1, size * 2 + 1) }
  return session
end

local sessions = { [50] = busy_session(50), [500] = busy_session(500) }

local function read_time(size)
  local started = bs.now()
  local result = sessions[size]:read()
  local nanoseconds = (bs.now() - started) * 1e9
  assert(#result.rows == size * 4 and result.rows[size * 4].value >= 10)
  return nanoseconds
end

bench.limit {
  { work = "A read of 4 shared events in 500 cgroups", unit = "ns", target = 50e6 },
  measure = function()
    return read_time(500)
  end,
}

bench.growth {
  { work = "`stat.lua --bpf-counters --for-each-cgroup`, time", unit = "ns" },
  { work = "The same, memory", unit = "bytes" },
  noun = "cgroups",
  sizes = { 50, 500 },
  rounds = 7,
  measure = function(size)
    local flags = ("--bpf-counters -e %s --for-each-cgroup"):format(EVENTS)
    return bench.command(counting.argv(flags, table.concat(names, ",", 1, size), "true"))
  end,
}
