local counting = require "tests.support.counting"
local support = require "tests.support"

local FAULTS = counting.faults

-- Runs stat.lua under `unshare FLAGS`, after a shell command in there.
local function inside(flags, prepare, words, ...)
  local script = ('%s; exec %s stat.lua %s "$@"'):format(prepare, support.binary, words)
  return support.run { "sh", "-c", 'exec unshare $0 "$@"', flags, "sh", "-c", script, "sh", ... }
end

local function count_of(result, pattern)
  assert(result.status == 0, result.stderr)
  return tonumber(result.stderr:match(pattern or "^(%d+),"))
end

for method, flag in pairs { plain = "-x, -e faults", shared = "-x, -e faults:b" } do
  describe(method .. " counters", function()
    it("count a command in new time, PID, mount and network namespaces", function()
      local flags = "-T --monotonic 86400 --boottime 999 -pfn --mount-proc"
      local result = inside(flags, "true", flag .. " -a --per-thread", FAULTS, "now", 2000)
      counting.assert_faults(2000, count_of(result, "^faulting%-%d%d?,(%d+),"))
    end)

    it("take the root of a cgroup namespace for the container", function()
      local own, other = counting.cgroup(counting.unique_name()), counting.workers(1, 20000)
      local mount = require("bpfscript.system.cgroups").hierarchy().version == 1 and "cgroup -o perf_event"
        or "cgroup2"
      local script = 'umount -R /sys/fs/cgroup; mount -t %s none /sys/fs/cgroup; exec "$@"'
      local argv = counting.argv(
        flag .. " -G / sh -c",
        ("%s now 2000; kill -USR1 %d; %s now 2000"):format(FAULTS, other.pid, FAULTS)
      )
      local enter = ('echo $$ >%s/cgroup.procs; exec unshare -Cm "$@"'):format(own.path)
      local result =
        support.run { "sh", "-c", enter, "sh", "sh", "-c", script:format(mount), "sh", unpack(argv) }
      counting.assert_faults(4000, count_of(result), 1000)
    end)
  end)
end

describe("counters in a container", function()
  it("say that the machine's other threads have no rows", function()
    local result = inside("-pf --mount-proc", "true", "-e cs -a --per-thread true")
    assert.matches("note: only the threads of this PID namespace have rows", result.stderr)
  end)

  it("count and end a command under another namespace's /proc", function()
    counting.assert_faults(2000, count_of(inside("-pf", "true", "-x, -e faults", FAULTS, "now", 2000)))
    local result = inside("-pf", "true", "-e cs sh -c", "sleep 600 & kill $PPID; wait")
    assert.matches("terminated with 1 descendant\n", result.stderr)
  end)

  it("write and append to a file without /proc", function()
    if os.getenv "BPFSCRIPT_SANITIZED" then
      return pending "LeakSanitizer needs /proc"
    end
    local folder = support.folder()
    for _, flag in ipairs { "", "--append" } do
      local words = ("-x, -e cs %s -o %s/counts true"):format(flag, folder)
      local result = inside("-m", "mount -t tmpfs none /proc", words)
      assert.equal(0, result.status, result.stderr)
    end
    assert.equal(2, select(2, support.read(folder .. "/counts"):gsub(",cs,", "")))
    assert.equal("counts\n", support.must { "ls", "-A", folder })
  end)

  for _, case in ipairs {
    { "-pf", "true", "-p 1 true", "/proc belongs to another PID namespace" },
    { "-pf", "true", "-a --per-thread true", "/proc belongs to another PID namespace" },
    { "-m", "mount -t tmpfs none /proc", "-p 1 true", "/proc is not mounted" },
    {
      "-mn",
      "mount -t sysfs none /sys",
      "-e cs -G / true",
      "neither cgroup v2 nor v1's perf_event is mounted",
    },
    { "-Ur", "true", "-a true", "outside this user namespace" },
    { "-Ur", "true", "-e cs:b true", "outside this user namespace" },
  } do
    it(("refuse %s, as %s"):format(case[3], case[4]), function()
      local result = inside(case[1], case[2], case[3])
      assert.matches(case[4], result.stderr, 1, true)
      assert.equal(1, result.status)
    end)
  end
end)
