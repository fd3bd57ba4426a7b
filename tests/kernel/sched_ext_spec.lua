-- A sched_ext scheduler of our own. It schedules every task on the machine, so it is loaded only in a guest.
local bs = require "bpfscript"
local programs = require "tests.support.programs"
local support = require "tests.support"

local SIGUSR1 = 10
local STATE = "/sys/kernel/sched_ext/state"

local function await(scheduler, pattern)
  return support.eventually(function()
    assert(not scheduler.child:ended(), scheduler:stderr())
    return scheduler:stdout():match(pattern)
  end, "the scheduler")
end

local function take_over(scheduler)
  scheduler.child:kill(SIGUSR1)
  await(scheduler, "ready")
  assert.equal("enabled\n", support.read(STATE))
end

-- Gives the calls that each of its programs has counted.
local function let_go(scheduler)
  scheduler.child:kill(SIGUSR1)
  return unpack(bs.lists.map(support.all(await(scheduler, "([%d ]+) calls"):gmatch "%d+"), tonumber))
end

local function own_sleeps()
  return tonumber(support.read("/proc/self/status"):match "\nvoluntary_ctxt_switches:%s*(%d+)")
end

local function load(name, way)
  local scheduler = support.start { support.workload "scheduler", support.workload(name .. ".bpf.o"), way }
  await(scheduler, "loaded")
  -- Without a link it would go on scheduling after its process was killed.
  support.defer(function()
    return support.read(STATE) == "disabled\n" or let_go(scheduler)
  end)
  return scheduler
end

local function spec(name, body, way)
  it(name, function()
    if not (support.guest and support.exists(STATE)) then
      pending "needs a guest with sched_ext"
    end
    local scheduler = load("scheduling", way or "link")
    body(scheduler, bs.program { pid = scheduler.pid })
  end)
end

describe("a sched_ext scheduler", function()
  for _, way in ipairs { "link", "map" } do
    spec(
      "is listed with its owner, and with its place while its " .. way .. " registers it",
      function(scheduler, program)
        assert.equal("", program.attach)
        take_over(scheduler)
        local shown = support.must(support.bpfscript { "list.lua", program.id })
        assert.matches("task_runs +struct_ops .* struct_ops:plain_queue +scheduler%(" .. scheduler.pid, shown)
        assert.equal(way == "link", bs.program(program.id).attachments[1].link ~= nil)
        let_go(scheduler)
        assert.equal("", bs.program(program.id).attach)
      end,
      way
    )
  end

  for _, method in ipairs { "stats", "probe" } do
    spec("has the runs that it counts itself, by method " .. method, function(scheduler, program)
      local session = support.closing(bs.counters { program = program, method = method, events = "run-time" })
      session:start()
      take_over(scheduler)
      local before = own_sleeps()
      support.eventually(function()
        return own_sleeps() >= before + 200
      end, "200 sleeps")
      local calls, result = let_go(scheduler), session:read()
      assert.is_true(calls >= 200, calls)
      assert.same({ calls, method }, { result.runs, result.method })
      assert.is_true(result.rows[1].raw > 0)
    end)
  end

  spec("has those runs in top", function(scheduler, program)
    local next_snapshot = support.closing(bs.top { program = program }):every(0.01)
    take_over(scheduler)
    local calls = let_go(scheduler)
    assert.equal(calls, programs.row(next_snapshot(), { name = "task_runs" }).runs)
  end)

  spec("leaves off-CPU totals true", function(scheduler)
    take_over(scheduler)
    require("tests.support.schedstat").compare()
    assert.equal("enabled\n", support.read(STATE))
  end)
end)

describe("a sched_ext scheduler that makes its own choices", function()
  it("has each operation's place and calls, and is one row by owner", function()
    if not (support.guest and support.exists(STATE) and support.has_linux "6.13") then
      pending "needs a guest with sched_ext, and Linux 6.13"
    end
    local scheduler = load("round_robin", "link")
    local selected = bs.programs { pid = scheduler.pid }
    local counters = support.closing(bs.counters { program = selected, method = "stats" }):start()
    local top = support.closing(bs.top { program = selected, by_owner = true }):start()
    take_over(scheduler)
    -- With more tasks than CPUs, some have to wait in the queue.
    support.must { "sh", "-c", "for _ in 1 2 3 4; do head -c 3000000 /dev/zero | cksum & done; wait" }
    local placed, owner = bs.programs(selected), programs.row(top:read(), { type = "struct_ops" })
    local calls, sum = { let_go(scheduler) }, 0
    local rows = counters:read().rows
    for index, operation in ipairs { "select_cpu", "enqueue", "dispatch", "stopping", "init" } do
      local program = programs.row(placed, { name = "turns_" .. operation })
      assert.same(
        { "struct_ops:round_robin", operation },
        { program.attach, program.attachments[1].operation }
      )
      local row = bs.lists.filter(rows, function(each)
        return each.program.id == program.id
      end)[1]
      assert.same({ operation, calls[index] }, { operation, row.runs })
      assert.is_true(row.runs > 0 and row.raw > 0, operation)
      sum = sum + row.runs
    end
    assert.same(
      { ("scheduler(%d)"):format(scheduler.pid), "struct_ops:round_robin" },
      { owner.owner, owner.attach }
    )
    local whole = top:read().rows
    assert.same({ 1, sum }, { #whole, whole[1].runs })
  end)
end)
