local bs = require "bpfscript"
local counting = require "tests.support.counting"
local exported = require "tests.support.exported"
local lfs = require "lfs"
local support = require "tests.support"

local SIGUSR1 = 10

local function start(pattern)
  return support.closing(bs.metrics { cgroup = pattern, events = "page-faults" }):start()
end

local function faults(session, cgroup)
  local series = ('cgroup_events_total{cgroup="%s",event="page-faults"}'):format(cgroup.name)
  return exported.parse(session:take().text)[series]
end

local function fault(cgroup, pages)
  support.must { "sh", "-c", cgroup.run(pages) }
end

local function remove(cgroup)
  support.eventually(function()
    return lfs.rmdir(cgroup.path)
  end)
end

describe("the metrics of cgroups, when one appears,", function()
  local top
  before_each(function()
    top = counting.cgroup(counting.unique_name())
  end)

  it("miss nothing of a cgroup that is busy meanwhile", function()
    local pages = support.guest and 5000 or 30000
    local workers = counting.workers(1, pages)
    support.write(top.path .. "/cgroup.procs", workers.pid)
    local session, rounds = start("^" .. top.name), 8
    for round = 1, rounds do
      local before = workers:stdout()
      counting.cgroup(top.name .. "/" .. round)
      workers.child:kill(SIGUSR1)
      repeat
        session:take()
      until workers:stdout() ~= before
    end
    assert.equal(rounds * pages, faults(session, top))
  end)

  it("count it from its first moment, and once in the cgroup above", function()
    local session = start("^" .. top.name)
    local new = counting.cgroup(top.name .. "/new")
    fault(new, 2000)
    counting.assert_faults(2000, faults(session, new))
    assert.equal(faults(session, new), faults(session, top))

    fault(new, 1000)
    remove(new)
    fault(counting.cgroup(new.name), 500)
    for _ = 1, 4 do
      counting.assert_faults(3500, faults(session, new), 1200)
      assert.equal(faults(session, new), faults(session, top))
    end
  end)

  it("count one that is not asked for in the cgroup above, before and after it is let go", function()
    local session = start(("^%s(/other/kept)?$"):format(top.name))
    local other = counting.cgroup(top.name .. "/other")
    local kept = counting.cgroup(other.name .. "/kept")
    for round = 1, 4 do
      fault(other, 3000)
      fault(kept, 2000)
      counting.assert_faults(5000 * round, faults(session, top), 800 * round)
    end
    counting.assert_faults(8000, faults(session, kept), 1600)
    assert.is_nil(faults(session, other))
  end)

  -- It uses up the room of every session on the machine.
  it("go on doing so after more cgroups have come and gone than there is room for #alone", function()
    if support.guest then
      pending "too slow under emulation"
    end
    local session = start("^" .. top.name)
    for number = 1, 1200 do
      assert(lfs.mkdir(top.path .. "/" .. number))
      assert(lfs.rmdir(top.path .. "/" .. number))
      if number % 100 == 0 then
        session:take()
      end
    end
    local new = counting.cgroup(top.name .. "/new")
    fault(new, 2000)
    counting.assert_faults(2000, faults(session, new))
  end)
end)

describe("session:set_cgroups", function()
  local function open(top, shared)
    local options = { cgroup = top.name, events = "page-faults", shared = shared, changing_cgroups = true }
    return support.closing(bs.counters(options)):start()
  end

  it("gives a new cgroup a row that counts from its mkdir", function()
    local top = counting.cgroup(counting.unique_name())
    local session = open(top, true)
    local new = counting.cgroup(top.name .. "/new")
    fault(new, 2000)
    assert.is_true(session:set_cgroups(bs.cgroups("^" .. top.name)))
    local rows = session:read().rows
    assert.same({ top.name, new.name, rows[1].value }, { rows[1].cgroup, rows[2].cgroup, rows[2].value })
    counting.assert_faults(2000, rows[2].value)
  end)

  it("says when it takes a new session", function()
    local top = counting.cgroup(counting.unique_name())
    local older = counting.cgroup(top.name .. "/older")
    for _, shared in ipairs { true, false } do
      local session = open(top, shared)
      assert.is_true(session:set_cgroups(bs.cgroups(top.name)))
      assert.is_false(session:set_cgroups(bs.cgroups { top.name, older.name }))
      assert.equal(1, #session:read().rows)
    end
  end)
end)
