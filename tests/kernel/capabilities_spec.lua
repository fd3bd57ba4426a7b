-- Each script with exactly the capabilities that docs/safety.md gives it, as a user who owns nothing.
local driver = require "tests.support.driver"
local support = require "tests.support"
local waits = require "tests.support.waits"

describe("with the documented capabilities", function()
  local folder
  before_each(function()
    if support.guest then
      support.set_sysctl("kernel/perf_event_paranoid", "2")
    end
    -- The checkout may lie where only root can go.
    folder = support.folder()
    support.must { "cp", support.binary, support.workload "known.bpf.o", folder }
    support.must { "chmod", "-R", "a+rwX", folder }
  end)

  local function run(capabilities, ...)
    local set = "-all" .. capabilities:gsub("%S+", ",+%0"):gsub(" ", "")
    local user = { "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", cwd = folder }
    if not support.has_linux "5.11" then
      -- There BPF counts against this limit.
      user = require("bpfscript.util.lists").extend({ "prlimit", "--memlock=unlimited", cwd = folder }, user)
    end
    local words = { "--inh-caps=" .. set, "--ambient-caps=" .. set, "./bpfscript", ... }
    return support.run(require("bpfscript.util.lists").extend(user, words))
  end

  -- Also checks that it fails in one line without the first of them.
  local function output(capabilities, ...)
    local first = capabilities:match "^%S+"
    local refused = run(capabilities:gsub("^%S+", ""), ...)
    assert.equal(1, refused.status)
    assert.matches("^bpfscript: [^\n]*CAP_" .. first:upper() .. "[^\n]*\n$", refused.stderr)
    local result = run(capabilities, ...)
    assert.equal(0, result.status, result.stderr)
    return result.stdout .. result.stderr
  end

  local function needs_perf_without_root()
    if tonumber(support.read "/proc/sys/kernel/perf_event_paranoid") > 2 then
      pending "this machine keeps perf events for CAP_SYS_ADMIN"
    end
  end

  it("programs are listed, counted and sampled", function()
    local process = driver("known", "large")
    local id = process.ids.large
    assert.matches(
      "bpfscript%(" .. process.pid,
      output("sys_admin sys_ptrace dac_read_search", "list.lua", id)
    )
    assert.matches("[1-9][%d,]* +runs", output("sys_admin", "stat.lua", "--prog", id, "--duration", "1"))
    assert.matches(
      "known.bpf.c:%d+",
      output("sys_admin syslog", "profile.lua", "--prog", id, "--duration", "1")
    )
  end)

  it("the machine is counted, on plain and shared counters", function()
    needs_perf_without_root()
    local words = { "stat.lua", "-a", "-x,", "--duration", "0.1", "-e" }
    local function count(capabilities, event)
      words[#words + 1] = event
      local shown = output(capabilities, unpack(words))
      table.remove(words)
      return tonumber(shown:match "^[%d.]+")
    end
    assert.is_true(count("perfmon", "cpu-clock") > 0)
    assert.is_true(count("perfmon dac_read_search", "sched:sched_switch") > 0)
    assert.is_true(count("sys_admin", "cpu-clock:b") > 0)
  end)

  it("counting asks for CAP_SYS_ADMIN at Debian's level of perf_event_paranoid", function()
    if not support.guest then
      pending "sysctls change only in a guest"
    end
    support.set_sysctl("kernel/perf_event_paranoid", "3")
    if support.has_linux "5.18" then
      assert.matches("Recorded", output("sys_admin bpf perfmon", "record.lua", "--off-cpu", "--", "true"))
    end
    assert.matches(
      "cpu%-clock",
      output("sys_admin perfmon", "stat.lua", "-a", "-e", "cpu-clock", "--duration", "0")
    )
  end)

  it("another user's waits are recorded, and read with none", function()
    support.needs_linux "5.18"
    needs_perf_without_root()
    local sleepers = waits.start "sleepers"
    local capabilities = "bpf perfmon syslog sys_ptrace dac_read_search"
    output(capabilities, "record.lua", "--off-cpu", "-p", sleepers.pid, "--duration", "0.2")
    assert.matches(
      "second_sleeper;usleep;.*nanosleep_%[k%]",
      run("", "report.lua", "--format", "folded").stdout
    )
  end)

  it("the limit on locked memory does not matter, or else is named", function()
    local words = { "stat.lua", "-a", "-e", "cpu-clock:b", "--duration", "0" }
    local function limited(bounds)
      local prefix = { "prlimit", "--memlock=4096", "setpriv", "--bounding-set=" .. bounds, support.binary }
      return support.run(require("bpfscript.util.lists").extend(prefix, words))
    end
    assert.equal(0, limited("+sys_resource").status)
    local result = limited "-sys_resource"
    assert.equal(support.has_linux "5.11" and 0 or 1, result.status, result.stderr)
    assert.matches(result.status == 0 and "cpu%-clock" or "CAP_SYS_RESOURCE .*ulimit %-l", result.stderr)
  end)

  it("a command's system calls and functions are counted", function()
    support.needs_linux "6.1"
    support.must { "cp", support.workload "calls", folder }
    local function count(capabilities, point)
      return output(capabilities, "stat.lua", "--at", point, "--", "./calls", "library", 7)
    end
    assert.matches(" 7 +runs", count("bpf perfmon", "syscall:getppid"))
    assert.matches(
      " 1 +runs",
      run("sys_admin", "stat.lua", "--at", "uprobe:loops", "--", "./calls", "loops", 1, 1).stdout
    )
  end)

  it("an object is benchmarked", function()
    assert.matches(
      "large .* XDP_PASS",
      output("bpf perfmon net_admin", "bench.lua", "known.bpf.o", "--runs", "100")
    )
  end)
end)
