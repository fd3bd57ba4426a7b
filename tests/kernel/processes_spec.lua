local bs = require "bpfscript"
local lists = require "bpfscript.util.lists"
local support = require "tests.support"
local waits = require "tests.support.waits"

local SECRET = "hunter2-correct-horse"
local SPIN = "i=0; while [ $i -lt 5000 ]; do i=$((i + 1)); done"

local function path_of(program)
  return support.must({ "sh", "-c", 'readlink -f "$(command -v "$0")"', program }):match "[^\n]+"
end

local function where(profile, field, value)
  return lists.filter(waits.list(profile:processes()), function(process)
    return process[field] == value
  end)
end

local function totals_by(profile, key)
  local totals = {}
  for _, group in ipairs(profile:group(key)) do
    totals[group.key] = group.total
  end
  return totals
end

-- All programs on the machine share the rings of mappings and of arguments, so others can overflow them.
describe("a recording's processes", function()
  it("include those that live for a moment, with parent, executable and arguments #portable", function()
    support.undisturbed(function()
      local script = "for i in 1 2 3 4 5; do sleep 0.00$i; done; :"
      local child = support.closing(bs.spawn { "sh", "-c", script })
      local profile = waits.open({ child = child }):run()
      assert.same(
        { "sh -c " .. script },
        lists.map(where(profile, "pid", child.pid), function(process)
          return process.command
        end)
      )
      local commands = totals_by(profile, "command")
      for index = 1, 5 do
        local command = "sleep 0.00" .. index
        local process = assert(where(profile, "command", command)[1], command)
        assert.same(
          { child.pid, "sleep", path_of "sleep" },
          { process.parent, process.comm, process.executable }
        )
        assert.is_true(process.started > profile.window.start - 0.1)
        assert.equal(waits.total(profile, { pid = process.pid, comm = "sleep" }), commands[command])
      end
      assert.equal(
        waits.total(profile, { comm = "sleep" }),
        totals_by(profile, "executable")[path_of "sleep"]
      )
    end)
  end)

  it("are in on-CPU recordings, with a long command line cut", function()
    support.undisturbed(function()
      local long = ("x"):rep(5000)
      local child = support.closing(bs.spawn { "sh", "-c", 'sh -c "$0" "$1"; :', SPIN, long })
      local profile = support.closing(bs.oncpu { child = child, event = "page-faults" }):run()
      local inner = where(profile, "parent", child.pid)
      assert.equal(path_of "sh", inner[#inner].executable)
      assert.equal(("sh -c %s %s"):format(SPIN, long):sub(1, 4096) .. "...", inner[#inner].command)
      assert.is_true(totals_by(profile, "command")[inner[#inner].command] > 0)
    end)
  end)

  it("are listed once when intervals are merged, and come back from a file #portable", function()
    local sleeper = waits.start "sleepers"
    local session = waits.open({ pid = sleeper.pid, command_lines = true }):start()
    local merged = session:take():merge(session:take())
    local path = support.folder() .. "/merged.pb.gz"
    merged:save(path)
    local listed = waits.list(bs.load(path):processes())
    assert.equal(1, #listed)
    assert.same(waits.list(merged:processes()), listed)
    assert.matches("/waits sleepers$", listed[1].command)
    local report = support.must { support.binary, "report.lua", "-i", path, "--by", "executable" }
    assert.matches("100.*/waits\n", report)
  end)

  describe("keep the arguments of a process that record.lua did not start #portable", function()
    -- The shell was there before the recording, and starts a program with the secret once the command runs.
    local function record(...)
      local folder = support.folder()
      local script = 'read x <"$1/go"; sh -c "echo >$1/done" "$0"; sleep 1000; :'
      support.must { "mkfifo", folder .. "/go", folder .. "/done" }
      local other = support.start { "sh", "-c", script, SECRET, folder }
      support.eventually(function()
        return waits.asleep(other.pid)
      end, "sleep")
      local path = folder .. "/out.pb.gz"
      local argv =
        { support.binary, "record.lua", "--off-cpu", "-e", "dummy", "-p", other.pid, "-o", path, ... }
      support.must(lists.extend(argv, { "--", "sh", "-c", 'echo >"$0/go"; read x <"$0/done"', folder }))
      local profile = bs.load(path)
      assert.equal(path_of "sh", where(profile, "pid", other.pid)[1].executable)
      return support.must({ "gzip", "-dc", path }), profile, where(profile, "parent", other.pid)[1]
    end

    it("not by default", function()
      support.needs_linux "5.18"
      support.eventually(function()
        local bytes, _, started = record()
        assert.is_nil(bytes:find(SECRET, 1, true))
        return started
      end, "a recording that has the program")
    end)

    it("with --command-lines", function()
      support.needs_linux "5.18"
      support.undisturbed(function()
        local bytes, profile = record "--command-lines"
        assert.is_not_nil(bytes:find(SECRET, 1, true))
        assert.is_not_nil(lists.filter(waits.list(profile:processes()), function(process)
          return (process.command or ""):find "^sh %-c echo >.*/done hunter2"
        end)[1])
      end)
    end)
  end)
end)
