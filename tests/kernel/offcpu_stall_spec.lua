local bs = require "bpfscript"
local counting = require "tests.support.counting"
local files = require "bpfscript.core.files"
local support = require "tests.support"
local waits = require "tests.support.waits"

local TASK_STORAGE = "29"

-- The recorder makes its map before the probes of spans make theirs.
local function own_task_storage(has_spans)
  local ids = {}
  for _, descriptor in ipairs(files.list "/proc/self/fdinfo") do
    local file = io.open("/proc/self/fdinfo/" .. descriptor)
    if file then
      local info = file:read "*a"
      file:close()
      if info:match "map_type:%s*(%d+)" == TASK_STORAGE then
        ids[#ids + 1] = tonumber(info:match "map_id:%s*(%d+)")
      end
    end
  end
  assert.is_true(#ids == 1 or has_spans)
  return tostring(math.min(unpack(ids)))
end

local function stall(pid, milliseconds)
  return waits.ready(
    support.start { support.workload "stalled_switch", own_task_storage(), pid, milliseconds }
  )
end

local function stalled_for(milliseconds)
  local pid = waits.start("sleepers").pid
  local session = waits.open({ pid = pid }):start()
  stall(pid, milliseconds)
  local profile = session:stop():read()
  -- No ring is read during the stall, so other processes on the machine can overflow that of mappings.
  profile.lost.mappings = nil
  return profile
end

describe("bs.offcpu, when a CPU stalls in the middle of a switch", function()
  it("waits for the thread's totals", function()
    local profile = stalled_for(400)
    waits.add_up(profile, 3)
    assert.same({}, profile.lost)
  end)

  it("counts the thread as unread if the stall lasts", function()
    local profile = stalled_for(600000)
    waits.add_up(profile, 2)
    assert.same({ unread = 1 }, profile.lost)
    assert.matches("1 thread stalled", table.concat(profile.notes))
  end)

  it("gives a wait its kernel stack though the switch that ends it goes unseen", function()
    local id_file = support.folder() .. "/id"
    local script = 'read -r id <"$1"; exec "$0" "$id"'
    local child = support.closing(bs.spawn { "sh", "-c", script, support.workload "stalled_switch", id_file })
    local session = waits.open { child = child }
    support.write(id_file, own_task_storage() .. "\n")
    local own = session:run():filter { pid = child.pid, state = "sleeping", frame = "wait" }
    assert.same({ 0, 2 }, { child:wait(), own.count })
    local stacks = own:group "stack"
    assert.equal(1, #stacks)
    assert.matches("do_wait", stacks[1].key)
  end)

  it("counts a thread as running, and samples it, though the switch to it went unseen #portable", function()
    local fifo = support.folder() .. "/id"
    support.must { "mkfifo", fifo }
    local script = 'read -r id <"$1"; exec "$0" "$id" spin'
    local subject = support.start { "sh", "-c", script, support.workload "stalled_switch", fifo }
    local options = { pid = subject.pid, inherit = false, event = "cpu-clock", frequency = 499 }
    local session = waits.open(options):start()
    support.write(fifo, own_task_storage() .. "\n")
    support.eventually(function()
      session:read()
      return subject:stdout():find "done"
    end, "the work")
    local profile = session:stop():read()
    waits.near(profile.window.length, profile.total, 0.0002)
    -- It spins for 125 periods.
    local samples = profile:filter({ frame = "^spin", state = "running" }).count
    assert.is_true(samples >= 50, samples)
  end)

  it("splits a wait at a move though the switch that ends it goes unseen #portable", function()
    local cgroup = counting.cgroup("/" .. counting.unique_name())
    local pid = tonumber(support.read("/proc/self/stat"):match "^%d+")
    local session = waits.open({ pid = pid }):start()
    -- So no scan applies the move before the thread itself does.
    support.stopped_during(
      ("%s %s move %s/cgroup.procs"):format(
        support.workload "stalled_switch",
        own_task_storage(),
        cgroup.path
      )
    )
    waits.at_least(95e6, session:stop():read(), { cgroup = cgroup.name, state = "sleeping" })
  end)

  it("gives a span its wait though the switch that ends it goes unseen", function()
    support.needs_linux "6.1"
    local id_file, program = support.folder() .. "/id", support.workload "stalled_switch"
    local child =
      support.closing(bs.spawn { "sh", "-c", 'read -r id <"$1"; exec "$0" "$id"', program, id_file })
    local span = ("uprobe:%s:wait_for_child"):format(program)
    local session = waits.open { child = child, span = span, label = "arg2 & 1" }
    support.write(id_file, own_task_storage(true) .. "\n")
    local unseen = session:run():filter({ pid = child.pid }):spans()
    unseen = unseen() and unseen()
    assert.same({ 0, "1" }, { child:wait(), unseen.label })
    assert.equal(unseen.total, unseen.profile.total)
    waits.at_least(1, unseen.profile, { frame = "do_wait", state = "sleeping" })
  end)

  it("keeps the stacks of waiting threads that are killed after the window has closed", function()
    local stalled, killed = waits.start("sleepers").pid, waits.start("sleepers").pid
    local session = waits.open({ pid = { stalled, killed }, threshold = "1ms" }):start()
    stall(stalled, 600000)
    -- This process calls nanosleep only while `stop` waits for the stalled thread.
    local script = 'until grep -q nanosleep /proc/$PPID/task/*/wchan; do :; done; kill -9 "$0"'
    support.start { "sh", "-c", script, killed }
    local profile = session:stop():read():filter { pid = killed }
    waits.add_up(profile, 3)
    for _, caller in ipairs { "first_sleeper", "second_sleeper", "third_sleeper" } do
      waits.at_least(0.999 * profile.window.length, profile, { frame = caller, state = "sleeping" })
      local long = waits.list(profile:filter({ frame = caller }):waits())
      assert.equal(1, #long)
      assert.is_true(long[1].unfinished)
    end
    waits.at_least(0.999 * profile.total, profile, { frame = "sys_clock_nanosleep" })
  end)
end)
