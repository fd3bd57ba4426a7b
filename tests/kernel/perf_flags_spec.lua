-- The flags of perf stat and perf record that change when and what is measured.
local bs = require "bpfscript"
local counting = require "tests.support.counting"
local support = require "tests.support"

local column, rows, stat = counting.column, counting.rows, counting.stat

local SIGINT, SIGUSR2 = 2, 12
local WRITE = "syscalls:sys_enter_write"
local COPY = "dd if=/dev/zero of=/dev/null status=none"

describe("stat.lua #portable", function()
  it("gives each -e its own --filter, in children too", function()
    local script = ("%s bs=3 count=100; %s bs=1 count=7"):format(COPY, COPY)
    local flags = ("-e %s --filter count==3 -e %s --filter count<3 --filter fd==1 -e %s"):format(
      WRITE,
      WRITE,
      WRITE
    )
    for _, more in ipairs { "", " -r 2" } do
      assert.same({ 100, 7, 107 }, column(rows(flags .. more, "sh", "-c", script), "value"))
    end
  end)

  it("keeps a filtered event off shared counters, which cannot filter", function()
    local child = bs.spawn { "sh", "-c", COPY .. " bs=3 count=5; " .. COPY .. " bs=1 count=7" }
    local options =
      { child = support.closing(child), events = WRITE, event_filters = { "count == 3" }, shared = true }
    local counts = support.closing(bs.counters(options)):run()
    assert.same({ 5, "plain" }, { counts.counts[WRITE], counts.method })
  end)

  for flags, expected in pairs {
    ["-e " .. WRITE .. " --filter bogus==1"] = { 1, "the kernel refuses the filter 'bogus==1' of " .. WRITE },
    ["-e cs --filter fd==1"] = { 1, "cs is not a tracepoint" },
    ["--filter fd==1 -e " .. WRITE] = { 2, "--filter must follow the -e" },
    ["--at syscall:write --filter fd==1"] = { 2, "use --where" },
    ["--prog all -n"] = { 2, "-n cannot be combined" },
  } do
    it("refuses " .. flags, function()
      local result = stat(flags, "true")
      assert.equal(expected[1], result.status)
      assert.matches(expected[2], result.stderr, 1, true)
    end)
  end

  it("runs --pre and --post around each run, and does not count them", function()
    local result = stat("-x, -r 2 -e " .. WRITE, "--pre", "echo pre", "--post", "echo post", "echo", "run")
    assert.same({ 0, ("pre\nrun\npost\n"):rep(2) }, { result.status, result.stdout })
    assert.matches("^1,", result.stderr)
  end)

  it("does not run the command after --pre has failed", function()
    local result = stat("-e cs", "--pre", "exit 3", "echo", "run")
    assert.same({ 1, "" }, { result.status, result.stdout })
    assert.equal("bpfscript: the command of --pre ended with status 3\n", result.stderr)
  end)

  it("prints the runs so far after --post has failed", function()
    local result = stat("-x, -r 3 -e " .. WRITE, "--post", "false", "echo", "run")
    assert.same({ 1, "run\n" }, { result.status, result.stdout })
    assert.matches("^1,.*\nbpfscript: the command of %-%-post ended with status 1\n$", result.stderr)
  end)

  it("measures only the time with --null", function()
    assert.matches("for 'true':\n\n +[%d.]+ seconds time elapsed\n", stat("--null true").stderr)
    assert.same({ "duration_time" }, column(rows "-n -d true", "event"))
    assert.same({ "cs" }, column(rows "-n -e cs true", "event"))
  end)
end)

describe("record.lua #portable", function()
  local function start(folder, ...)
    return support.start(support.bpfscript { "record.lua", cwd = folder, ... })
  end

  local function record(...)
    local folder = support.folder()
    local result = start(folder, ...):finish()
    assert(result.status == 0, result.stderr)
    return bs.load(folder .. "/bpfscript.pb.gz"), result.stderr
  end

  local function await_files(recorder, count)
    support.eventually(function()
      return select(2, recorder:stderr():gsub("Recorded", "")) >= count
    end, "a file")
  end

  it("leaves out what a command does during -D, and follows the children that it started then", function()
    -- The child writes for as long as its parent lives, since a recording can be slow to start.
    local script = "echo early >/dev/null; (while [ -d /proc/$$ ]; do %s count=1; sleep 0.05; done) & wait"
    support.undisturbed(function()
      local profile = record("-D", "700", "--duration", "1s", "-e", WRITE, "sh", "-c", script:format(COPY))
      assert.is_true(profile.total > 0)
      assert.equal(profile.total, profile:filter({ comm = "dd" }).total)
    end)
  end)

  it("writes no file if the command ends during -D", function()
    local folder = support.folder()
    local result = start(folder, "-D", "10m", "sh", "-c", "exit 4"):finish()
    assert.same({ 4, {} }, { result.status, support.names_in(folder) })
    assert.matches("^note: nothing was recorded", result.stderr)
  end)

  it("samples at the kernel's limit with -F max", function()
    local _, said = record("-F", "max", "true")
    assert.matches("sampled at [%d,]+ Hz, the most that the kernel allows", said)
  end)

  for _, mode in ipairs { "-g", "--off-cpu" } do
    it(("samples the clock, with a note, only if there are no cycles (%s)"):format(mode), function()
      if mode == "--off-cpu" then
        support.needs_linux "5.18"
      end
      local session = bs.errors.try(bs.oncpu, { event = "cycles:u" })
      local has_cycles = session ~= nil
      if session then
        session:close()
      end
      local profile, said = record(mode, "-e", "cycles:u", "true")
      assert.equal(has_cycles and "cycles:u" or "cpu-clock:u", profile.event)
      assert.equal(has_cycles, not said:find "note: cpu%-clock:u was sampled instead of cycles:u")
    end)
  end

  it("starts a new file at each SIGUSR2 with --switch-output, and has each event in one", function()
    local folder, marks = support.folder(), support.folder()
    local script = [[
      for count in 3 5 7; do
        dd if=/dev/zero of=/dev/null status=none count=$count
        : > "$0/done-$count"
        until [ -e "$0/go-$count" ]; do sleep 0.02; done
      done]]
    local recorder = start(folder, "--switch-output", "-e", WRITE, "sh", "-c", script, marks)
    for index, count in ipairs { 3, 5 } do
      support.eventually(function()
        return support.exists(("%s/done-%d"):format(marks, count))
      end)
      recorder.child:kill(SIGUSR2)
      await_files(recorder, index)
      support.write(("%s/go-%d"):format(marks, count), "")
    end
    support.write(marks .. "/go-7", "")
    assert.equal(0, recorder:finish().status)
    local totals = bs.lists.map(support.names_in(folder), function(name)
      return bs.load(folder .. "/" .. name).total
    end)
    assert.same({ 3, 5, 7 }, totals)
  end)

  it("starts a new file once the recording has the size of --switch-output #long", function()
    local folder = support.folder()
    local script = "while :; do ls / | sort >/dev/null; sleep 0.01; done"
    local recorder = start(folder, "--switch-output=1K", "sh", "-c", script)
    await_files(recorder, 1)
    assert.equal(0, recorder:finish(SIGINT).status)
    assert.is_true(#support.names_in(folder) >= 2)
  end)
end)
