local bs = require "bpfscript"
local counting = require "tests.support.counting"
local lists = require "bpfscript.util.lists"
local support = require "tests.support"
local waits = require "tests.support.waits"

local it = support.needing_linux("6.1", it)

local BYSTANDERS = 500

-- Takes a few results, and gives the last one and the fewest tasks that the iterators visited for one. A process that
-- another spec moves between cgroups is visited too, and a dozen of them make that one walk go over every task.
local function visits_for_a_result(options)
  local RESULTS = 5
  local before = lists.set(counting.column(bs.programs(), "id"))
  local session = waits.open(options):start()
  local own = bs.programs("pid:" .. support.read("/proc/self/stat"):match "^%d+")
  local snapshot = lists.filter(own, function(program)
    return not before[program.id] and program.name == "bpfscript_offcpu_snapshot"
  end)[1]
  local counter = support.closing(bs.counters { program = snapshot, method = "stats" }):start()
  local profile, fewest = nil, math.huge
  for _ = 1, RESULTS do
    profile = session:read()
    fewest = math.min(fewest, counter:take().runs)
  end
  return profile, fewest
end

describe("the walks of bs.offcpu over tasks", function()
  it("pass by the bystanders of some processes", function()
    waits.start("crowd", BYSTANDERS)
    local family, sleepers = waits.start("family", 200), waits.start "sleepers"
    local profile, visits = visits_for_a_result { pid = { family.pid, sleepers.pid } }
    waits.add_up(profile, 5)
    assert.is_true(visits >= 5 and visits < 50, tostring(visits))
  end)

  it("pass by the bystanders of a cgroup", function()
    waits.start("crowd", BYSTANDERS)
    local name = "/" .. counting.unique_name()
    local folder = counting.cgroup(name).path
    support.write(folder .. "/cgroup.procs", waits.start("sleepers").pid)
    local profile, visits = visits_for_a_result { cgroup = name }
    waits.add_up(profile, 3)
    assert.is_true(visits >= 3 and visits < BYSTANDERS / 2, tostring(visits))
  end)

  it("find a sleeping process that is moved into the cgroup", function()
    waits.start("crowd", BYSTANDERS)
    local name = "/" .. counting.unique_name()
    local folder, newcomer = counting.cgroup(name).path, waits.start "sleepers"
    local session = waits.open({ cgroup = name }):start()
    session:read()
    support.write(folder .. "/cgroup.procs", newcomer.pid)
    session:take()
    local profile = session:take()
    waits.add_up(profile, 3)
    waits.at_least(1, profile, { frame = "second_sleeper" })
  end)

  it("go over every task on a kernel that can do nothing else", function()
    local path, sleepers = support.folder() .. "/out.pb.gz", waits.start "sleepers"
    local argv =
      support.bpfscript { "record.lua", "--off-cpu", "-p", sleepers.pid, "--duration", 0.1, "-o", path }
    argv.env = support.lacking "task_filter"
    support.must(argv)
    local profile = bs.load(path)
    waits.add_up(profile, 3)
    waits.at_least(1, profile, { frame = "third_sleeper" })
  end)
end)
