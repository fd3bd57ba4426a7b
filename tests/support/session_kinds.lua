-- Each kind of session, aimed at this very process, with some work whose answer it has to give.

local bs = require "bpfscript"
local ffi = require "ffi"
local programs = require "tests.support.programs"
local support = require "tests.support"

ffi.cdef [[
  void *mmap(void *, size_t, int, int, int, long);
  int munmap(void *, size_t);
  int getpgid(int);
]]

local kinds = { names = { "plain", "shared", "stats", "probe", "oncpu", "offcpu", "attach", "points" } }

-- A recorder loads these for good when a stack first needs one. That can be in any session, and is no leak.
kinds.libraries = {}
for _, name in ipairs {
  "libcapstone.so.4",
  "libcapstone.so.5",
  "libcapstone.so.6",
  "liblzma.so.5",
  "libzstd.so.1",
} do
  kinds.libraries[name] = select(2, pcall(ffi.load, name)) -- the collector would unload it
end

local PAGES, RUNS, MOST_SPINNING = 50, 100, 5
local READ_WRITE, PRIVATE_ANONYMOUS, PAGE = 3, 0x22, 4096
local own_pid = tonumber(support.read("/proc/self/stat"):match "%d+")

local function counters(events)
  return {
    open = function()
      return bs.counters { pid = own_pid, events = events }
    end,
    check = function(session)
      local memory = ffi.C.mmap(nil, PAGES * PAGE, READ_WRITE, PRIVATE_ANONYMOUS, -1, 0)
      ffi.fill(memory, PAGES * PAGE, 1)
      ffi.C.munmap(memory, PAGES * PAGE)
      local result = session:stop():read()
      return (result.rows[1].value or 0) >= PAGES, result
    end,
  }
end

local function program_counters(method)
  local object = programs.load "known"
  local program = object:program "small"
  return {
    is_refused = method == "probe" and not programs.can_probe(program),
    open = function()
      return bs.counters { program = program.id, method = method, events = "run-time,cpu-clock" }
    end,
    check = function(session)
      object:run { program = "small", runs = RUNS }
      local result = session:stop():read()
      return result.runs == RUNS and result.method == method, result
    end,
  }
end

local function point_counters()
  return {
    open = function()
      local at = { "uprobe:libc:getpgid", "syscall:getpgid" }
      return bs.counters { at = at, pid = own_pid, inherit = false, events = "run-time,faults" }
    end,
    check = function(session)
      for _ = 1, RUNS do
        ffi.C.getpgid(0)
      end
      local result = session:stop():read()
      return result.runs == 2 * RUNS, result
    end,
  }
end

local function attached_object()
  local object = programs.load "sending"
  return {
    open = function()
      local session = object:attach { programs = "to_ring", at = { to_ring = "task_rename" } }
      -- An object opens its buffers only for its first session, so the next one gets a new object.
      function session.close()
        session.close = nil
        object:close()
        object = bs.object(object.path)
      end
      return session
    end,
    check = function(session)
      support.write("/proc/self/comm", "renamed")
      local is_found = false
      for event in session:stop():events("ring", "struct event", { wait = false }) do
        is_found = is_found or event.pid == own_pid
      end
      return is_found, session:read()
    end,
  }
end

local function spin()
  local last = os.clock() + 0.005
  repeat
  until os.clock() > last
end

-- No amount of spinning is sure to be sampled, since `os.clock` also counts the recorder's threads.
local function profiler(open)
  local function has_samples(result)
    return result:filter({ pid = own_pid }).total > 0
  end
  return {
    open = function()
      return open { pid = own_pid }
    end,
    check = function(session)
      local enough = os.clock() + MOST_SPINNING
      repeat
        spin()
      until has_samples(session:read()) or os.clock() > enough
      local result = session:stop():read()
      return has_samples(result), result
    end,
  }
end

-- `open()` gives a session. `check(session)` works, stops it, and gives whether its result is right, and that.
function kinds.get(name)
  if name == "plain" or name == "shared" then
    return counters(name == "plain" and "faults,cs" or "faults:b,cs:b")
  elseif name == "stats" or name == "probe" then
    return program_counters(name)
  elseif name == "attach" then
    return attached_object()
  elseif name == "points" then
    return point_counters()
  end
  return profiler(bs[name])
end

-- What this process holds in the kernel: descriptors, and mappings of maps and rings.
function kinds.held()
  local _, mappings = support.read("/proc/self/maps"):gsub("anon_inode:", "")
  return support.open_descriptors() + mappings
end

return kinds
