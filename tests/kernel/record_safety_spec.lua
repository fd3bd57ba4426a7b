-- What record.lua saves when it is killed or signalled, or when its disk fills up.
local bs = require "bpfscript"
local lfs = require "lfs"
local small_disk = require "tests.support.small_disk"
local support = require "tests.support"
local waits = require "tests.support.waits"

local SIGINT, SIGKILL, SIGUSR2 = 2, 9, 12

-- Until it is ready, it goes through programs of other names.
local function spinner()
  return waits.ready(support.start { "sh", "-c", "echo ready; while :; do :; done" })
end

local function start(folder, words)
  local argv = support.bpfscript(bs.lists.extend({ "record.lua", cwd = folder, env = words.env }, words))
  return support.start(argv)
end

local function await_message(recorder, pattern)
  return support.eventually(function()
    return recorder:stderr():match(pattern)
  end, pattern)
end

-- Fails with what the recorder has said and where its threads are, if the file does not come.
local function await_partial(recorder, folder)
  local path = folder .. "/bpfscript.pb.gz.partial"
  pcall(support.eventually, function()
    return support.exists(path) or recorder.child:ended()
  end)
  if not support.exists(path) then
    local script = 'ls -la "$0"; tail -n 20 /proc/$1/task/*/comm /proc/$1/task/*/stack'
    local found = support.run { "sh", "-c", script, folder, recorder.pid }
    error(
      ("no partial file from %s\n%s%s%s"):format(
        recorder.child,
        recorder:stderr(),
        found.stdout,
        found.stderr
      )
    )
  end
end

-- A command that works a little, and then fills the disk of the current folder.
local function filling(words)
  local script =
    "head -c 30000000 /dev/zero | sha256sum; dd if=/dev/zero of=filler bs=64k 2>/dev/null; exit 0"
  return bs.lists.extend(words, { "sh", "-c", script })
end

describe("record.lua #portable", function()
  it("leaves a partial file when it is killed, which report.lua points to and opens", function()
    local folder, busy = support.folder(), spinner()
    local recorder = start(folder, { "-p", busy.pid, "-F", 99 })
    await_partial(recorder, folder)
    recorder:finish(SIGKILL)
    busy:finish(SIGKILL)
    assert.same({ "bpfscript.pb.gz.partial" }, support.names_in(folder))
    local function report(...)
      return support.run(support.bpfscript { "report.lua", cwd = folder, ... })
    end
    for _, missing in ipairs { report(), report "bpfscript.pb.gz" } do
      assert.equal(1, missing.status)
      assert.matches("hint: .*not finished, name bpfscript.pb.gz.partial\n", missing.stderr)
    end
    assert.matches("100.0%%.* sh\n", report("--by", "comm", "bpfscript.pb.gz.partial").stdout)

    assert.matches("partial is from another recording", start(folder, { "true" }):finish().stderr)
    assert.matches("note: .*name bpfscript.pb.gz.partial\n", report().stderr)
  end)

  it("saves the recent past to a new file at each SIGUSR2 with --last, and at the end", function()
    local folder, marks = support.folder(), support.folder()
    local script = [[
      head -c 30000000 /dev/zero | sha256sum
      touch "$0/hashed"
      while :; do :; done]]
    local recorder =
      start(folder, { "--last", "500ms", "-F", 199, "-o", "a.pb.gz", "sh", "-c", script, marks })
    support.eventually(function()
      return support.exists(marks .. "/hashed")
    end)
    local saved = {}
    local function save()
      recorder.child:kill(SIGUSR2)
      saved[#saved + 1] = await_message(recorder, ("Recorded.-"):rep(#saved + 1) .. "%((a%-%S+)%)")
      return bs.load(folder .. "/" .. saved[#saved])
    end
    local first = save()
    assert.is_true(first.total > 0)
    support.eventually(function()
      bs.sleep "300ms"
      local later = save()
      return later.window.start > first.window.start + first.window.length / 1e9 + 0.1
    end, "the beginning to be forgotten")
    assert.equal(0, recorder:finish(SIGINT).status)
    local last = bs.load(folder .. "/a.pb.gz")
    assert.is_true(last.window.length >= 0.5e9)
    assert.same({ 0, true }, { last:filter({ comm = "sha256sum" }).total, last.total > 0 })
    table.sort(saved)
    assert.same(bs.lists.extend(saved, { "a.pb.gz" }), support.names_in(folder))
  end)

  it("goes on after a SIGUSR2 without --last #portable", function()
    local folder = support.folder()
    local recorder = start(folder, { "sh", "-c", "kill -USR2 $PPID; exec sleep 600" })
    await_message(recorder, "SIGUSR2 is ignored")
    assert.equal(0, recorder:finish(SIGINT).status)
    assert.same({ "bpfscript.pb.gz" }, support.names_in(folder))
  end)

  it("fails on a full disk before the command runs #portable", function()
    local disk, ran = small_disk.mount(), support.folder() .. "/ran"
    disk:fill()
    for _, flag in ipairs { "-g", "--rotate=1", "--last=1" } do
      local result = start(disk.folder, { flag, "touch", ran }):finish()
      assert.equal(1, result.status)
      assert.matches("^bpfscript: cannot write .*: No space left on device\n$", result.stderr)
    end
    assert.is_false(support.exists(ran))
    assert.same({}, disk:names())
  end)

  for _, output in ipairs { "a.folded", "/dev/full" } do
    it(("saves elsewhere if %s cannot be written at the end #portable"):format(output), function()
      local disk, temporary = small_disk.mount(), support.folder()
      local result = start(disk.folder, filling { "-o", output, env = { TMPDIR = temporary } }):finish()
      assert.equal(1, result.status)
      local path = result.stderr:match "No space left on device; the recording is in (%S+)\n$"
      assert.equal(temporary .. "/" .. support.names_in(temporary)[1], path)
      assert.equal("rw-------", lfs.attributes(path, "permissions"))
      assert.is_true(bs.load(path):filter({ comm = "sha256sum" }).total > 0)
      assert.same({}, disk:names())
    end)
  end

  it("keeps the partial file and ends the command if nothing can be written at the end #portable", function()
    local folder, pid_file = support.folder(), support.folder() .. "/pid"
    -- Its messages go through a pipe, for which the limit on files does not hold.
    local argv =
      { "bash", "-c", 'exec "$@" 2> >(cat >&2)', "bash", support.binary, "record.lua", cwd = folder }
    local recorder =
      support.start(bs.lists.extend(argv, { "sh", "-c", 'echo $$ >"$0"; exec sleep 600', pid_file }))
    await_partial(recorder, folder)
    support.must { "prlimit", "--pid", recorder.pid, "--fsize=0" }
    assert.equal(1, recorder:finish(SIGINT).status)
    await_message(
      recorder,
      "partial holds what was recorded.*File too large; no temporary folder could take it"
    )
    assert.same({ "bpfscript.pb.gz.partial" }, support.names_in(folder))
    assert.is_false(support.exists("/proc/" .. support.read(pid_file):match "%d+"))
  end)

  it("goes on rotating after a failed write, and loses no period #portable", function()
    local disk, busy = small_disk.mount(), spinner()
    local recorder = start(disk.folder, { "-p", busy.pid, "-F", 99, "--rotate", "200ms" })
    await_message(recorder, "Recorded")
    disk:fill()
    await_message(recorder, "held in memory for another try")
    disk:free()
    await_message(recorder, "written late.*Recorded")
    assert.equal(0, recorder:finish(SIGINT).status)
    local ended
    for _, name in ipairs(disk:names()) do
      local window = bs.load(disk.folder .. "/" .. name).window
      assert.near(ended or window.start, window.start, 0.1)
      ended = window.start + window.length / 1e9
    end
  end)

  it("saves elsewhere the periods that it still holds at the end #portable", function()
    local disk, temporary = small_disk.mount(), support.folder()
    local result = start(disk.folder, filling { "--rotate", "1h", env = { TMPDIR = temporary } }):finish()
    assert.equal(1, result.status)
    local path = result.stderr:match "could not be written; it is in (%S+)\n"
    assert.is_true(bs.load(path):filter({ comm = "sha256sum" }).total > 0)
  end)
end)
