-- Recordings of tests/workloads/shop.py, and the checks that every build of CPython has to pass.

local assert = require "luassert"
local bs = require "bpfscript"
local lists = require "bpfscript.util.lists"
local support = require "tests.support"
local waits = require "tests.support.waits"

local python = { DEBIAN = "/usr/bin/python3", SHOP = support.root .. "/tests/workloads/shop.py" }

local SIGUSR1 = 10

-- The number of the line that ends in this comment.
function python.line(comment)
  local before = assert(support.read(python.SHOP):match("^(.-)# " .. comment .. "\n"))
  return select(2, before:gsub("\n", "")) + 1
end

-- `interpreter` is a path, or the first words of a command.
function python.argv(interpreter, ...)
  local words = type(interpreter) == "table" and lists.copy(interpreter) or { interpreter }
  return lists.extend(words, { "-S", python.SHOP, ... })
end

function python.start(interpreter, ...)
  return waits.ready(support.start(python.argv(interpreter, ...)))
end

function python.frames(stack)
  return lists.filter(stack, function(frame)
    return (frame.file or ""):find "%.py$" or frame.file == "<string>"
  end)
end

function python.names(stack)
  local names = lists.map(stack, function(frame)
    return frame.name
  end)
  return table.concat(names, ";")
end

-- The Python functions of a stack, outermost first.
function python.calls(stack)
  return python.names(python.frames(stack))
end

function python.samples(profile, pattern)
  return lists.filter(support.all(profile:samples()), function(sample)
    return python.calls(sample.stack):find(pattern)
  end)
end

-- Runs a session until it has a sample that `is_wanted`. Gives that and the profile.
function python.await(session, is_wanted)
  support.closing(session):start()
  local found = support.eventually(function()
    bs.sleep(0.1)
    return lists.filter(support.all(session:read():samples()), is_wanted)[1]
  end, "a sample")
  return found, session:stop():read()
end

function python.sleeps_in(pattern)
  return function(sample)
    return sample.state == "sleeping" and python.calls(sample.stack):find(pattern)
  end
end

local function lines_of(stack)
  return lists.map(python.frames(stack), function(frame)
    return frame.line
  end)
end

function python.check_running(interpreter)
  local command, spinning = python.start(interpreter, "busy"), python.line "spinning"
  local sample, profile = python.await(bs.oncpu { pid = command.pid, frequency = 200 }, function(sample)
    local innermost = table.remove(python.frames(sample.stack))
    return innermost and innermost.line == spinning and sample.stack[1].name == "_start"
  end)
  assert.equal(
    "<module>;busy;Shop.__init__;Shop.__init__.<locals>.<lambda>;Shop.checkout;busy.<locals>.<lambda>;spin",
    python.calls(sample.stack)
  )
  local comments = { "starting", "opening", "sorting", "sorting", "working", "opening", "spinning" }
  assert.same(lists.map(comments, python.line), lines_of(sample.stack))
  assert.equal(python.SHOP, python.frames(sample.stack)[1].file)
  -- `sorted` is native code between two Python functions.
  local names = python.names(sample.stack)
  assert.matches(
    "^_start;.*;<module>;.*Shop.__init__;.+;Shop.__init__.<locals>.<lambda>;Shop.checkout;",
    names
  )
  assert.not_matches("_PyEval_EvalFrameDefault", names)
  assert.not_matches("Python", table.concat(profile.notes))
  return profile
end

-- Gives the command, which still sleeps, and the samples of its main thread and of the others.
function python.check_asleep(interpreter, threads)
  local command = python.start(interpreter, "asleep", threads)
  local main, others
  support.eventually(function()
    if not waits.asleep(command.pid) then
      return false
    end
    local profile = waits.open({ pid = command.pid }):run(0.05):filter { cause = "timer" }
    main, others = python.samples(profile, "checkout;doze$"), python.samples(profile, "λ;doze$")
    return #main == 1 and #others == threads
  end, "all threads to sleep")
  assert.equal(
    "Thread._bootstrap;Thread._bootstrap_inner;Thread.run;größe_λ;doze",
    python.calls(others[1].stack)
  )
  assert.same(
    lists.map({ "sorting", "working", "dozing" }, python.line),
    { select(#lines_of(main[1].stack) - 2, unpack(lines_of(main[1].stack))) }
  )
  assert.matches("^_start;.*;doze;.*clock_nanosleep;.*nanosleep", python.names(main[1].stack))
  assert.equal("kernel", main[1].stack[#main[1].stack].kind)
  return command, main[1], others
end

-- Two functions sleep at the same native call site, one three times as long as the other.
function python.check_shares(interpreter, seconds, rounds)
  support.undisturbed(function()
    local command = python.start(interpreter, "naps", seconds, rounds)
    local session = waits.open({ pid = command.pid }):start()
    local measured = tonumber(command:finish(SIGUSR1).stdout:match "share (%S+)")
    local profile = session:stop():read()
    local long, short =
      waits.total(profile, { frame = "long_nap" }), waits.total(profile, { frame = "short_nap" })
    assert.near(measured, long / (long + short), 0.02)
    waits.at_least(0.95 * 4e9 * seconds * rounds, profile, { frame = "timed_sleep" })
  end)
end

function python.check_gil(interpreter)
  local command = python.start(interpreter, "gil")
  local hog = tonumber(command:stdout():match "ready (%d+)")
  local sample = python.await(waits.open { pid = command.pid }, function(sample)
    return sample.tid == command.pid and (sample.cause or ""):find "^GIL, held by"
  end)
  assert.matches("^GIL, held by .+/" .. hog .. "$", sample.cause)
  assert.same({ pid = command.pid, tid = hog }, sample.holder)
  assert.matches("^<module>;gil", python.calls(sample.stack))
end

-- The children are gone before their stacks are read, and their functions have the same address.
function python.check_forks(interpreter)
  local command = python.start(interpreter, "forks")
  local seen = {}
  local _, profile = python.await(waits.open { pid = command.pid }, function(sample)
    seen[python.calls(sample.stack)] = true
    return seen["<module>;forks;<module>;left"] and seen["<module>;forks;<module>;rite"]
  end)
  assert.equal("<string>", table.remove(python.frames(python.samples(profile, "left$")[1].stack)).file)
end

function python.check_coroutines(interpreter)
  local command = python.start(interpreter, "coroutines")
  local sample = python.await(waits.open { pid = command.pid }, python.sleeps_in "serve$")
  local calls = python.calls(sample.stack):gsub("coroutines.<locals>.", "")
  assert.matches("run_forever;.*Handle._run;accept;handle;numbers;serve$", calls)
end

-- A program that gets its interpreter from the shared library that goes with `interpreter`.
function python.embedding(interpreter)
  local ask =
    "import sys, sysconfig; get = sysconfig.get_config_var; print(sys.prefix, get('LIBDIR'), get('VERSION'))"
  local prefix, folder, version = support.must({ interpreter, "-c", ask }):match "(%S+) (%S+) (%S+)"
  local program = support.folder() .. "/shopd"
  local source =
    "int Py_BytesMain(int, char **); int main(int n, char **words) { return Py_BytesMain(n, words); }"
  support.must {
    "gcc",
    "-o",
    program,
    support.write(program .. ".c", source),
    "-L" .. folder,
    "-Wl,-rpath," .. folder,
    ("-l:libpython%s.so.1.0"):format(version),
  }
  return { "env", "PYTHONHOME=" .. prefix, program }
end

return python
