-- What one read of top.lua and of export.lua costs, with 2,000 programs in objects that have 200 KB of BTF each.
-- A hundred of them run in each interval.
local bench = require "tests.bench.support"
local bs = require "bpfscript"
local support = require "tests.support"

local READS, SETTLING_SECONDS = 5, 5.5

local OWNER = [[
  local objects = {}
  for index = 1, 400 do
    objects[index] = bs.object(arg[1])
  end
  print "ready"
  io.stdout:flush()
  while bs.sleep(0.05) do
    for index = 1, #objects, 4 do
      objects[index]:run { program = "bulky_first_stage", runs = 1 }
    end
  end
]]

local owner = support.start(support.bpfscript { "-e", OWNER, support.workload "bulky.bpf.o" })
support.eventually(function()
  assert(not owner.child:ended(), owner:stderr())
  return owner:stdout() ~= ""
end, "the programs")

local function cpu_time_of_a_read(session)
  local seconds = 0
  for _ = 1, READS do
    bs.sleep(0.07)
    local began = os.clock()
    session:take()
    seconds = seconds + os.clock() - began
  end
  return seconds / READS * 1e9
end

for _, tool in ipairs { { "top.lua", bs.top }, { "export.lua", bs.metrics } } do
  bs.with(tool[2] { program = "bulky_*" }, function(session)
    session:start():take()
    -- At first a session holds every program, and checks at each read whether its owner still does.
    bs.sleep(SETTLING_SECONDS)
    session:take()
    bench.limit {
      { work = ("CPU time of a read by `%s`, 2,000 programs"):format(tool[1]), unit = "ns", target = 20e6 },
      rounds = 7,
      measure = function()
        return cpu_time_of_a_read(session)
      end,
    }
  end)
end
