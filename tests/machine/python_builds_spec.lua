-- Builds of CPython other than Debian's static one.
local bs = require "bpfscript"
local conda = require "tests.support.conda"
local lists = require "bpfscript.util.lists"
local python = require "tests.support.python"
local support = require "tests.support"

local function position(name, file, line)
  return ("%s %s:%d"):format(name, file, line)
end

-- py-spy leaves out the class in a function's name.
local function positions(sample)
  return lists.map(python.frames(sample.stack), function(frame)
    return position(frame.name:match "[^.]+$", frame.file, frame.line)
  end)
end

describe("Debian's libpython", function()
  it("has Python's frames in a program that embeds it", function()
    local program = python.embedding(python.DEBIAN)
    python.check_running(program)
    python.check_asleep(program, 1)
    python.check_forks(program)
  end)
end)

describe("conda-forge's CPython #long", function()
  for _, version in ipairs { "3.11", "3.12", "3.13", "3.14", "3.15" } do
    it(version .. " has its frames, and the GIL as a cause", function()
      local interpreter = conda.program("python=" .. version, "python", pending)
      python.check_running(interpreter)
      python.check_asleep(interpreter, 2)
      python.check_shares(interpreter, 0.005, 15)
      python.check_gil(interpreter)
      python.check_forks(interpreter)
      python.check_coroutines(interpreter)
    end)
  end

  it("3.14 has its frames as a shared library", function()
    python.check_running(python.embedding(conda.program("python=3.14", "python", pending)))
  end)

  it("has the frames that py-spy dumps", function()
    local spy = conda.program("py-spy", "py-spy", pending)
    for _, version in ipairs { "3.11", "3.13" } do
      local command, main, others =
        python.check_asleep(conda.program("python=" .. version, "python", pending), 1)
      local dumped = {}
      for _, thread in ipairs(bs.json.decode(support.must { spy, "dump", "--json", "--pid", command.pid })) do
        dumped[thread.os_thread_id] = {}
        for _, frame in ipairs(thread.frames) do
          if frame.line > 0 then
            table.insert(dumped[thread.os_thread_id], 1, position(frame.name, frame.filename, frame.line))
          end
        end
      end
      assert.same(dumped, { [main.tid] = positions(main), [others[1].tid] = positions(others[1]) })
    end
  end)

  it("has native frames and a note if it is free-threaded", function()
    local command = python.start(conda.program("python-freethreading=3.14", "python", pending), "busy")
    local _, profile = python.await(bs.oncpu { pid = command.pid }, function(sample)
      return python.names(sample.stack):find "_PyEval_EvalFrameDefault"
    end)
    assert.same({}, python.samples(profile, "."))
    assert.matches(
      "CPython 3.14 has only native frames, as it is free%-threaded",
      table.concat(profile.notes)
    )
  end)
end)
