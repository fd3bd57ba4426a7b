-- SIGKILL at each turning point of a script, as tests/workloads/injector.c defines them.
local bs = require "bpfscript"
local ffi = require "ffi"
local files = require "bpfscript.core.files"
local programs = require "tests.support.programs"
local support = require "tests.support"

if jit.arch ~= "x64" then
  return
end

-- The injector catches system calls by the kernel's user dispatch.
local it = support.needing_linux("5.11", it)

ffi.cdef 'long killed_spec_bpf(long, long, void *, long) __asm__("syscall");'
local SYS_BPF, NEXT_ID = 321, { prog = 11, map = 12, link = 31 }
local SIGKILL, REGISTRY = 9, "/sys/fs/bpf/killed"
-- The machine takes every one. In a guest, a script is slow to start.
local STRIDE = support.guest and 3 or 1

-- Asking for the next id takes no reference, so it keeps nothing alive.
local function next_id(kind, id)
  local attr = ffi.new("uint32_t[3]", id, 0, 0)
  return ffi.C.killed_spec_bpf(SYS_BPF, NEXT_ID[kind], attr, ffi.sizeof(attr)) == 0 and attr[1] or nil
end

local function exists(kind, id)
  return next_id(kind, id - 1) == id
end

-- Scripts also hold what others have loaded. Ids rise, so a script's own lie above these.
local function highest_ids()
  local highest = {}
  for kind in pairs(NEXT_ID) do
    for id in next_id, kind, 0 do
      highest[kind] = id
    end
  end
  return highest
end

local function state(pid)
  return (files.read(("/proc/%d/stat"):format(pid), 4096) or ""):match ".*%) (%a)" or "Z"
end

-- A thread that still runs could close a descriptor.
local function is_stopped(pid)
  for _, tid in ipairs(files.list(("/proc/%d/task"):format(pid)) or {}) do
    if not state(tid):find "[TZ]" then
      return false
    end
  end
  return state(pid) == "T"
end

-- Counters have no ids. Only these maps and children could hold one beyond the process.
local function holdings(pid, seen)
  local objects, children = {}, {}
  for _, fd in ipairs(assert(files.list(("/proc/%d/fdinfo"):format(pid)))) do
    local info = support.read(("/proc/%d/fdinfo/%s"):format(pid, fd))
    seen[files.read_link(("/proc/%d/fd/%s"):format(pid, fd)):match "perf_event" or "file"] = true
    for kind, id in info:gmatch "\n(%l+)_id:%s*(%d+)" do
      objects[#objects + 1] = NEXT_ID[kind] and { kind = kind, id = tonumber(id), info = info } or nil
    end
  end
  for _, other in ipairs(require("bpfscript.system.tasks").pids()) do
    local stat = files.read(("/proc/%d/stat"):format(other), 4096) or ""
    children[#children + 1] = tonumber(stat:match ".*%) %a (%d+)") == pid and other or nil
  end
  return objects, children
end

-- Another process that lists maps just as the script dies can make the kernel leak such an array: see docs/api/maps.md.
-- What it held must still go.
local function is_program_array(object)
  return object.kind == "map" and object.info:find "map_type:%s*3\n"
end

-- Kills the script at each turning point, and calls `check` each time. Gives the kinds of thing that it ever held.
local function kill_at_each_step(words, check, may_stay)
  local seen = {}
  for step = 1, math.huge, STRIDE do
    words.env = { LD_PRELOAD = support.workload "injector", INJECTOR_STOP = step, PATH = "/usr/bin" }
    local older = highest_ids()
    local command = support.start(support.bpfscript(words))
    support.eventually(function()
      return command.child:ended() or is_stopped(command.pid)
    end, "step " .. step)
    if command.child:ended() then
      assert.equal(0, command:finish().status, command:stderr())
      return seen
    end
    local objects, children = holdings(command.pid, seen)
    assert.is_true(not objects[1] or exists(objects[1].kind, objects[1].id))
    assert.equal(128 + SIGKILL, command:finish(SIGKILL).status)
    for _, child in ipairs(children) do
      seen.child = true
      support.eventually(function()
        return state(child) == "Z"
      end, "the child of step " .. step)
    end
    for _, object in ipairs(objects) do
      seen[object.kind] = true
      support.eventually(function()
        local is_exempt = object.id <= (older[object.kind] or 0) or is_program_array(object)
        return is_exempt or not exists(object.kind, object.id) or may_stay and may_stay(object)
      end, ("the end, at step %d, of\n%s"):format(step, object.info))
    end
    check(step)
  end
end

describe("SIGKILL at any step", function()
  local object, program, folder, pins
  before_each(function()
    object, folder, pins = programs.load "known", support.folder(), #files.list "/sys/fs/bpf"
    program = object:program "small"
  end)

  local function runs()
    return tonumber(support.must({ "bpftool", "prog", "show", "id", program.id }):match "run_cnt (%d+)")
  end

  local function check_machine()
    assert.equal(pins, #files.list "/sys/fs/bpf")
    -- On the machine, others may have statistics on.
    if support.guest then
      local before = runs()
      object:run { program = "small", runs = 10 }
      assert.equal(before, runs())
    end
  end

  local function assert_unloads()
    object:close()
    support.eventually(function()
      return not exists("prog", program.id)
    end, "the measured program to unload")
  end

  it("of stat.lua --prog leaves no probe, no statistics and no child", function()
    local words = { "stat.lua", "--prog", program.id, "--", "true" }
    local seen = kill_at_each_step(words, check_machine)
    assert.is_true(seen.prog and seen.child)
    assert_unloads()
  end)

  it("of profile.lua --prog leaves no hold on the program", function()
    local words = { "profile.lua", "--prog", program.id, "--duration", "0.01" }
    assert.is_true(kill_at_each_step(words, check_machine).perf_event)
    assert_unloads()
  end)

  it("of stat.lua --bpf-counters leaves only the registry, which the next session removes", function()
    local words = { "stat.lua", "--bpf-counters", "--bpf-attr-map", REGISTRY, "-e", "faults", "--", "true" }
    local function is_registry(held)
      return support.exists(REGISTRY) and held.info:find "value_size:%s*8\nmax_entries:%s*1024"
    end
    local seen = kill_at_each_step(words, function()
      assert.same({}, support.exists(REGISTRY) and bs.shared_counters { attr_map = REGISTRY } or {})
    end, is_registry)
    assert.is_true(seen.prog and seen.map and seen.link and seen.child)
    assert.equal(pins, #files.list "/sys/fs/bpf")
  end)

  it("of stat.lua --at leaves no probe #portable", function()
    support.needs_linux "6.1"
    local calls = support.workload "calls"
    -- A uretprobe would make a system call that the injector cannot pass on.
    local words = { "stat.lua", "--at", "uprobe:asks_libc", "--", calls, "empty", 1 }
    local seen = kill_at_each_step(words, check_machine)
    assert.is_true(seen.prog and seen.map and seen.link and seen.child)
  end)

  it("of record.lua --off-cpu leaves no program, and only whole files #portable", function()
    local path = folder .. "/waits"
    local seen = kill_at_each_step({ "record.lua", "--off-cpu", "-o", path, "--", "true" }, function()
      check_machine()
      for _, name in ipairs(files.list(folder)) do
        assert.is_true(bs.load(folder .. "/" .. name).total > 0)
      end
    end)
    assert.is_true(seen.prog and seen.map and seen.link and seen.child)
    assert.is_true(bs.load(path).total > 0)
  end)
end)
