-- What a program may do around a profiling session. embedding_spec.lua runs one of these in embedder.c, which
-- checks what is left afterwards.

local bs = require "bpfscript"
local ffi = require "ffi"

local kind, scenario = ...

ffi.cdef [[
  int fork(void), getpid(void), kill(int, int), waitpid(int, int *, int), execlp(const char *, const char *, ...);
  void exit(int);
  typedef struct { uint64_t bits[16]; } signal_set;
  int sigaddset(signal_set *, int), sigismember(signal_set *, int), sigpending(signal_set *);
  int pthread_sigmask(int, signal_set *, signal_set *), sigwait(signal_set *, int *);
]]
local C = ffi.C
local SIG_BLOCK, SIG_UNBLOCK, WNOHANG, ECHILD = 0, 1, 1, 10
local SIGHUP, SIGINT, SIGUSR1, SIGPIPE, SIGALRM, SIGTERM, SIGCHLD, SIGPROF = 1, 2, 10, 13, 14, 15, 17, 27

local function start()
  return bs[kind]({ pid = C.getpid(), frequency = 999 }):start()
end

-- Works under a name of its own until the session has that, with a stack from this program's main binary.
local function assert_records(session, name)
  local comm = assert(io.open("/proc/thread-self/comm", "w"))
  comm:write(name)
  comm:close()
  local deadline = bs.now() + 60
  repeat
    assert(bs.now() < deadline, "the session has nothing of " .. name)
    local pause = os.clock() + 0.02
    repeat
    until os.clock() > pause
  until session:read():filter({ comm = name, state = "running", frame = "^work$" }).total > 0
end

local function set_of(number)
  local set = ffi.new "signal_set"
  C.sigaddset(set, number)
  return set
end

local function is_pending(number)
  local set = ffi.new "signal_set"
  C.sigpending(set)
  return C.sigismember(set, number) == 1
end

local function in_child(action)
  local pid, status = C.fork(), ffi.new "int[1]"
  if pid == 0 then
    local ok, failure = pcall(action)
    io.stderr:write(ok and "" or tostring(failure))
    C.exit(ok and 0 or 1)
  end
  assert(C.waitpid(pid, status, 0) == pid and status[0] == 0, "the child failed")
end

local scenarios = {}

function scenarios.fork()
  local session = start()
  local descriptor = session:fd()
  local command = bs.spawn { "sh", "-c", "exit 7" }
  local actions = {
    exited = function() end,
    closed = function()
      session:close()
    end,
    collected = function()
      session, command = nil, nil
      collectgarbage()
      collectgarbage()
    end,
    executed = function()
      C.execlp("true", "true", nil)
      error "no exec"
    end,
    used = function()
      for _, method in ipairs { "start", "stop", "read", "take", "run", "poll", "fd" } do
        local ok, failure = pcall(session[method], session)
        assert(not ok and tostring(failure):find "forked", method .. ": " .. tostring(failure))
      end
    end,
    began_anew = function()
      assert(bs.sleep(0.01))
      bs.with(start(), function(own)
        assert_records(own, "child")
      end)
    end,
  }
  assert_records(session, "before")
  for _, name in ipairs(bs.lists.sorted_keys(actions)) do
    in_child(actions[name])
    assert_records(session, name)
  end
  assert(session:fd() == descriptor and not session:poll())
  assert(command:wait() == 7, "the held command was harmed")
  session:close()
end

-- Each would end the process if a thread of the library took it. They are blocked only after the session has
-- begun, so its threads cannot owe their masks to ours.
function scenarios.signals()
  local session = start()
  assert_records(session, "before")
  for _, number in ipairs { SIGHUP, SIGINT, SIGUSR1, SIGPIPE, SIGALRM, SIGTERM, SIGPROF } do
    C.pthread_sigmask(SIG_BLOCK, set_of(number), nil)
    C.kill(C.getpid(), number)
    assert_records(session, "signal-" .. number)
    assert(is_pending(number), ("signal %d was taken"):format(number))
    C.sigwait(set_of(number), ffi.new "int[1]")
    C.pthread_sigmask(SIG_UNBLOCK, set_of(number), nil)
  end
  session:close()
end

function scenarios.children()
  C.pthread_sigmask(SIG_BLOCK, set_of(SIGCHLD), nil)
  local session = start()
  assert_records(session, "before")
  assert(C.waitpid(-1, nil, WNOHANG) == -1 and ffi.errno() == ECHILD, "wait() sees a child")
  session:close()
  assert(not is_pending(SIGCHLD), "SIGCHLD came")
  C.pthread_sigmask(SIG_UNBLOCK, set_of(SIGCHLD), nil)
end

function scenarios.abandon()
  local session = start()
  rawset(_G, "still_running", session)
  assert_records(session, "before")
  assert(#bs.threads(C.getpid()) > 2, "the session has no thread, so this proves nothing")
end

scenarios[scenario]()
return "passed"
