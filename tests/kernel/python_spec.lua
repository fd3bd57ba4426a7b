-- Debian's CPython, which is static and stripped.
local bs = require "bpfscript"
local lists = require "bpfscript.util.lists"
local python = require "tests.support.python"
local support = require "tests.support"
local waits = require "tests.support.waits"

local PYTHON = python.DEBIAN

local function notes_of_running(interpreter)
  local command = python.start(interpreter, "busy")
  local _, profile = python.await(bs.oncpu { pid = command.pid, frequency = 200 }, function(sample)
    -- A stripped evaluator can run in a part that has no symbol, under PyEval_EvalCode.
    return python.names(sample.stack):find "PyEval_Eval"
  end)
  assert.same({}, python.samples(profile, "."))
  return table.concat(profile.notes, "\n")
end

describe("Python's frames", function()
  it("are in on-CPU samples, or a note says why not", function()
    if support.has_linux "5.17" then
      python.check_running(PYTHON)
    else
      assert.matches("on%-CPU samples lack Python's frames: .*Linux 5.17", notes_of_running(PYTHON))
    end
  end)

  it("are in the waits of threads that were asleep before the recording", function()
    python.check_asleep(PYTHON, 3)
  end)

  it("are in sampled waits, and in their wakers' stacks", function()
    local command = python.start(PYTHON, "pipeline")
    local sample = python.await(waits.open { pid = command.pid, wakers = true }, function(sample)
      local has_waker = sample.waker and python.frames(sample.waker.stack or {})[1]
      return has_waker and python.sleeps_in "consume$"(sample) and (sample.cause or ""):find "^read pipe"
    end)
    assert.matches("Thread.run;produce$", python.calls(sample.waker.stack))
  end)

  it("are in a trace's stacks", function()
    support.needs_linux "6.1"
    local command = python.start(PYTHON, "pipeline")
    local session =
      support.closing(bs.trace { at = "syscall:write", pid = command.pid, stack = true }):start()
    local next_event = session:events()
    local event = support.eventually(function()
      local event = next_event()
      return python.frames(event.stack)[1] and event
    end, "a Python frame")
    assert.matches("Thread.run;produce$", python.calls(event.stack))
    assert.equal(python.line "producing", table.remove(python.frames(event.stack)).line)
  end)
end)

describe("Python's frames #portable", function()
  it("divide sleeps of 75 to 25 within 2 points", function()
    python.check_shares(PYTHON, 0.005, 30)
  end)

  it("name the GIL as a cause, with its holder", function()
    python.check_gil(PYTHON)
  end)

  it("have their file and line in the output of trace.lua", function()
    support.needs_linux "6.1"
    local target = python.start(PYTHON, "pipeline")
    local trace =
      support.start(support.bpfscript { "trace.lua", "--at", "syscall:write", "-g", "-p", target.pid })
    support.eventually(function()
      return trace:stdout():find(("produce (shop.py:%d)\n"):format(python.line "producing"), 1, true)
    end, "a Python frame")
  end)

  it("are in the waits of forked children", function()
    python.check_forks(PYTHON)
  end)

  it("show a running coroutine under the ones that await it", function()
    python.check_coroutines(PYTHON)
  end)

  it("are found among many threads", function()
    python.check_asleep(PYTHON, 200)
  end)

  it("are in a command from its start, and survive saving", function()
    local child =
      support.closing(bs.spawn(python.argv({ "sh", "-c", 'exec "$@" >/dev/null', "sh", PYTHON }, "busy")))
    local _, profile = python.await(bs.offcpu { child = child }, function(sample)
      return sample.state == "running" and python.calls(sample.stack):find "checkout;.*spin$"
    end)
    local path = support.folder() .. "/saved.pb.gz"
    profile:save(path)
    local loaded = bs.load(path)
    assert.equal(
      waits.total(profile, { frame = "Shop.checkout" }),
      waits.total(loaded, { frame = "Shop.checkout" })
    )
    local frame = python.frames(python.samples(loaded, "^<module>;busy;.*spin$")[1].stack)[5]
    assert.same(
      { "Shop.checkout", python.SHOP, python.line "working" },
      { frame.name, frame.file, frame.line }
    )
  end)

  it("are in the samples of whole CPUs, or a note says why not", function()
    support.needs_linux "5.17"
    local command = python.start(PYTHON, "busy")
    local session = support.closing(bs.oncpu { cpus = "all" }):start()
    support.eventually(function()
      bs.sleep(0.1)
      local profile = session:read()
      return python.samples(profile:filter { pid = command.pid }, "Shop.checkout;.*spin$")[1]
        or table.concat(profile.notes):find "lack Python's frames: .*would be lost"
    end, "frames or a note")
  end)

  it("never have the name of a function that was at the same address before", function()
    local command = python.start(PYTHON, "generated")
    local seen = {}
    local _, profile = python.await(bs.offcpu { pid = command.pid }, function(sample)
      seen[python.calls(sample.stack):match "<module>;generated;<module>;(.*)" or ""] = true
      return seen.sleeps and seen["whirls;spin"]
    end)
    assert.same({}, python.samples(profile, "sleeps;spin"))
    assert.same({}, python.samples(profile:filter { cause = "timer" }, "whirls"))
  end)

  it("keep the innermost of a stack that is too deep", function()
    local command = python.start(PYTHON, "deep", 600)
    local sample = python.await(waits.open { pid = command.pid }, python.sleeps_in "serve$")
    assert.matches("^%[truncated%];" .. ("descend;"):rep(200), python.names(sample.stack))
  end)

  it("have their line far down in a long function", function()
    local command = python.start(PYTHON, "lengthy")
    local function line_of(sample)
      local frames = python.frames(sample.stack)
      return frames[#frames - 1].line
    end
    -- There is no line until a reader has answered.
    local sample = python.await(waits.open { pid = command.pid }, function(sample)
      return python.sleeps_in "tall;serve$"(sample) and (line_of(sample) or 0) > 0
    end)
    assert.equal(5002, line_of(sample))
  end)

  it("go on where the copy of the stack ends", function()
    support.needs_linux "5.17"
    local command = python.start(PYTHON, "busy")
    local sample = python.await(bs.oncpu { pid = command.pid, stack_size = 512 }, function(sample)
      return python.calls(sample.stack):find "spin$"
    end)
    -- A build with frame pointers keeps its native frames too.
    assert.is_true(sample.stack[1].name == "[truncated]" or sample.stack[1].name == "_start")
    assert.matches("^<module>;busy;Shop.__init__;.*;Shop.checkout;", python.calls(sample.stack))
    assert.not_matches("spin;.*Py_BytesMain", python.names(sample.stack))
  end)

  it("are found in an executable of any name, and in another PID namespace", function()
    local copy = support.folder() .. "/shopd"
    support.must { "cp", PYTHON, copy }
    local command =
      python.start({ "unshare", "--pid", "--kill-child", "env", "PYTHONHOME=/usr", copy }, "gil")
    local sample, profile = python.await(waits.open { pid = command.pid }, function(sample)
      return (sample.cause or ""):find "^GIL, held by" and python.calls(sample.stack):find "serve$"
    end)
    local others = lists.filter(profile:filter({ pid = sample.pid }):group "tid", function(thread)
      return thread.key ~= sample.tid
    end)
    assert.same({ pid = sample.pid, tid = others[1].key }, sample.holder)
  end)

  it("are left out, with a note, for a version that is not known", function()
    local version = support.must {
      PYTHON,
      "-c",
      "import sys; sys.stdout.buffer.write(sys.hexversion.to_bytes(8, 'little'))",
    }
    local binary, copy = support.read(PYTHON), support.folder() .. "/python3"
    local address = tonumber(support.must({ "nm", "-D", PYTHON }):match "(%x+) %a Py_Version", 16)
    local start, offset = support.must({ "readelf", "-SW", PYTHON }):match "%.rodata +PROGBITS +(%x+) (%x+)"
    local at = address - tonumber(start, 16) + tonumber(offset, 16)
    assert.equal(version, binary:sub(at + 1, at + 8))
    support.write(copy, binary:sub(1, at + 2) .. string.char(99) .. binary:sub(at + 4))
    support.must { "chmod", "+x", copy }
    assert.matches(
      "CPython 3.99 has only native frames",
      notes_of_running({ "env", "PYTHONHOME=/usr", copy })
    )
  end)
end)
