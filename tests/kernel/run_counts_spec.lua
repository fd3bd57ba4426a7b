-- With hundreds of programs, one walk of the kernel's records tells which of them need to be read.
local bs = require "bpfscript"
local core = require "bpfscript.core.statistics"
local programs = require "tests.support.programs"
local support = require "tests.support"

describe("the run counts of all programs", function()
  it("are those of the kernel's statistics, summed over CPUs", function()
    support.needs_linux "5.19"
    local object = programs.load "known"
    local counts = support.closing(core.run_counts())
    support.closing(core.enable())
    local cpus = support.cpus()
    for _, cpu in ipairs { cpus[1], cpus[#cpus] } do
      support.stay_on_cpu(cpu)
      object:run { program = "small", runs = 300 }
    end
    local runs = counts:read()
    assert.same({ 600, 0 }, { runs[object:program("small").id], runs[object:program("large").id] })
  end)

  it("spare a session the reading of idle programs, and lose no run #portable", function()
    support.needs_linux "5.19"
    local objects, selected = {}, {}
    for index = 1, 52 do
      objects[index] = programs.load "lookup"
      bs.lists.extend(selected, objects[index].programs)
    end
    local session = support.closing(bs.counters { program = selected, method = "stats" }):start()
    local stats, read_singly = session.collector.methods.stats, 0
    function stats.collect_one(...)
      read_singly = read_singly + 1
      return getmetatable(stats).collect_one(...)
    end
    for round, expected in ipairs { 100, 300, 600 } do
      objects[round]:run { program = "balancer_ingress_v4", runs = 100 * round }
      local counts = session:read()
      assert.same({ expected, #selected, true }, { counts.runs, #counts.rows, counts.complete })
    end
    assert.equal(3, read_singly)
  end)
end)

describe("an interval without rows for idle programs", function()
  it("lists those instead #portable", function()
    local object = programs.load "known"
    local options = { program = object.programs, events = "run-time", method = "stats", idle = false }
    local session = support.closing(bs.counters(options)):start()
    object:run { program = "small", runs = 7 }
    local counts = session:take()
    assert.same({ 1, 7, #object.programs - 1 }, { #counts.rows, counts.rows[1].runs, #counts.idle })
    assert.equal("empty", counts.idle[1].name)
    assert.equal(#object.programs, #session:read().rows)
  end)
end)
