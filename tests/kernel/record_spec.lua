local bs = require "bpfscript"
local counting = require "tests.support.counting"
local programs = require "tests.support.programs"
local sampled = require "tests.support.sampled"
local support = require "tests.support"
local waits = require "tests.support.waits"

local MS, SIGINT, SIGKILL = 1e6, 2, 9

local function record(folder, ...)
  if require("bpfscript.util.lists").set({ ... })["--off-cpu"] then
    support.needs_linux "5.18"
  end
  return support.run(support.bpfscript { "record.lua", cwd = folder, ... })
end

local names_in = support.names_in

local function succeeded(result)
  assert(result.status == 0, result.stderr)
  return result
end

describe("record.lua", function()
  it("keeps a command's output out of a recording on standard output #portable", function()
    local folder = support.folder()
    local result = succeeded(record(folder, "--off-cpu", "-o", "-", "echo", "chatter"))
    assert.matches("^chatter\n", result.stderr)
    assert.equal("echo", bs.load(support.write(folder .. "/piped", result.stdout)):group("comm")[1].key)
  end)

  it("suggests only a command that reads what was written #portable", function()
    local folder = support.folder()
    for path, next_step in pairs {
      ["/dev/null"] = false,
      ["a.html"] = false,
      ["a.data"] = "perf report -i a.data",
    } do
      assert.equal(
        next_step or nil,
        succeeded(record(folder, "-o", path, "true")).stderr:match "Next: (.*)\n"
      )
    end
  end)

  it("names no series of files after a device or a pipe #portable", function()
    local folder = support.folder()
    support.must { "mkfifo", folder .. "/pipe" }
    local result = record(folder, "--rotate", "1s", "-o", "pipe", "true")
    assert.equal(2, result.status)
    assert.matches("pipe, which is no regular file", result.stderr)
    assert.same({ "pipe" }, names_in(folder))
  end)

  it("gives three sleepers six seconds, which report.lua shows with their callers", function()
    local folder, sleepers = support.folder(), waits.start "sleepers"
    local result = succeeded(record(folder, "--off-cpu", "-p", sleepers.pid, "--duration", "2s"))
    assert.equal("", result.stdout)
    assert.matches("^Recorded [%d.]+ s of 3 threads: [%d.]+ s blocked %(bpfscript.pb.gz%)\n", result.stderr)
    assert.matches("\nNext: bpfscript report.lua\n$", result.stderr)
    assert.equal("600\n", support.must { "stat", "-c", "%a", folder .. "/bpfscript.pb.gz" })

    local profile = bs.load(folder .. "/bpfscript.pb.gz")
    assert.is_true(profile.total >= 6e9)
    waits.add_up(profile, 3)
    local report = support.must(support.bpfscript { "report.lua", cwd = folder })
    for _, caller in ipairs { "first_sleeper", "second_sleeper", "third_sleeper" } do
      assert.matches(caller, report)
    end
  end)

  it("passes on the command's output and status, and keeps the file before #portable", function()
    local folder = support.folder()
    support.write(folder .. "/it's here.pb.gz", "earlier")
    local command = { "sh", "-c", ("echo hello; %s; exit 7"):format(waits.awaited_sleep(0.3)) }
    local words =
      { "--off-cpu", "-e", "dummy", "--off-cpu-thresh", "200", "--wakers", "-o", "it's here.pb.gz" }
    local result = record(folder, unpack(require("bpfscript.util.lists").extend(words, command)))
    assert.same({ 7, "hello\n" }, { result.status, result.stdout })
    assert.matches([[report.lua -i 'it'\''s here.pb.gz']], result.stderr, 1, true)
    assert.equal("earlier", support.read(folder .. "/it's here.pb.gz.old"))
    local long = bs.load(folder .. "/it's here.pb.gz"):filter({ comm = "sh", frame = "do_wait" }):waits()()
    assert.is_true(long.total >= 290 * MS)
    assert.equal("sleep", long.waker.comm)
  end)

  it("writes what it has at Ctrl-C, and nothing when it is killed #portable", function()
    support.needs_linux "5.18"
    local folder = support.folder()
    local function recording()
      local started = support.folder() .. "/started"
      local script = ("touch %s; exec sleep 600"):format(started)
      local words =
        { "record.lua", "--off-cpu", "setpriv", "--pdeathsig", "KILL", "sh", "-c", script, cwd = folder }
      local command = support.start(support.bpfscript(words))
      support.eventually(function()
        return support.exists(started)
      end)
      return command
    end
    recording():finish(SIGKILL)
    -- A slow machine gets as far as the first partial file.
    os.remove(folder .. "/bpfscript.pb.gz.partial")
    assert.same({}, names_in(folder))
    succeeded(recording():finish(SIGINT))
    assert.is_true(bs.load(folder .. "/bpfscript.pb.gz"):filter({ comm = "touch" }).total > 0)
  end)

  it("rotates with no gap, and keeps the newest files #portable", function()
    local folder, sleepers = support.folder(), waits.start "sleepers"
    support.write(folder .. "/shop-20200101T000000.000Z.pb.gz", "from an earlier run")
    support.write(folder .. "/shop-notes.pb.gz", "not ours")
    local period = support.guest and 1 or 0.4
    local words =
      { "--off-cpu", "-p", sleepers.pid, "--rotate", period, "--keep", 2, "--duration", 4 * period }
    local result = succeeded(record(folder, "-o", "shop.pb.gz", unpack(words)))
    local names = names_in(folder)
    assert.equal("shop-notes.pb.gz", table.remove(names))
    assert.equal(2, #names)
    assert.matches("-i " .. names[2], result.stderr, 1, true)
    local first, second = bs.load(folder .. "/" .. names[1]), bs.load(folder .. "/" .. names[2])
    assert.near(first.window.start + first.window.length / 1e9, second.window.start, 1e-4)
    waits.add_up(first, 3)
    waits.add_up(second, 3)
  end)

  it("samples on the CPU alone without --off-cpu, and leaves out children with -i", function()
    local folder = support.folder()
    local script = "head -c 30000000 /dev/zero | sha256sum; i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done"
    assert.matches("%d samples", succeeded(record(folder, "-i", "--", "sh", "-c", script)).stderr)
    local profile = bs.load(folder .. "/bpfscript.pb.gz")
    assert.equal(profile.total, profile:filter({ state = "running" }).total)
    assert.is_true(profile:filter({ comm = "sh" }).total > 0)
    assert.equal(0, profile:filter({ comm = "sha256sum" }).total)
  end)

  it("saves a BPF program's samples, period by period #portable", function()
    local folder = support.folder()
    local program = programs.load("known"):program "large"
    sampled.keep_running(program)
    succeeded(record(folder, "--prog", program.id, "--rotate", "1s", "--duration", "2s"))
    local names = names_in(folder)
    assert.equal(2, #names)
    local profile = bs.load(folder .. "/" .. names[1]):merge(bs.load(folder .. "/" .. names[2]))
    assert.is_true(profile.total > 0)
    assert.equal(profile.total, profile:filter({ prog = program.name }).total)
  end)

  it("takes the cgroup of a process", function()
    local folder, name = support.folder(), "/" .. counting.unique_name()
    local path = counting.cgroup(name).path
    local sleepers = waits.start "sleepers"
    support.write(path .. "/cgroup.procs", sleepers.pid)
    succeeded(record(folder, "--off-cpu", "--all-cgroups", "--cgroup-of", sleepers.pid, "--duration", "0.1"))
    local profile = bs.load(folder .. "/bpfscript.pb.gz")
    waits.add_up(profile, 3)
    assert.equal(name, profile:group("cgroup")[1].key)
  end)

  it("fails on a path that cannot be written before the command runs #portable", function()
    local folder = support.folder()
    for _, words in ipairs { { "-o", "missing/a.pb.gz" }, { "-o", "." }, { "--rotate=1", "-omissing/a" } } do
      local result = record(folder, "--off-cpu", words[1], words[2], "touch", "ran")
      assert.equal(1, result.status)
      assert.matches("^bpfscript: [^\n]*\n$", result.stderr)
    end
    assert.same({}, names_in(folder))
  end)

  it("leaves an earlier recording alone when it cannot start #portable", function()
    local folder = support.folder()
    support.write(folder .. "/bpfscript.pb.gz", "earlier")
    assert.equal(127, record(folder, "--off-cpu", "--", "no-such-command").status)
    assert.matches("no process with id", record(folder, "--off-cpu", "--cgroup-of", 2 ^ 31 - 1).stderr)
    assert.same({ "bpfscript.pb.gz" }, names_in(folder))
    assert.equal("earlier", support.read(folder .. "/bpfscript.pb.gz"))
  end)
end)
