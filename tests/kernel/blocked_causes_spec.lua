local bs = require "bpfscript"
local counting = require "tests.support.counting"
local lists = require "bpfscript.util.lists"
local support = require "tests.support"
local waits = require "tests.support.waits"

local SIGUSR1 = 10
local GROUPS = { "futexes", "pipes", "sockets", "file locks", "children and timers", "kernel" }

-- Has the workload start its threads, and adds what it says of each to `expected`.
local function plant(subject, expected)
  subject.child:kill(SIGUSR1)
  support.eventually(function()
    assert.equal("", subject:stderr())
    return subject:stdout():find "planted"
  end, "the threads")
  for name, pid, tid, cause in subject:stdout():gmatch "([^\n|]+)|(%d+)|(%d+)|([^\n]+)" do
    expected[name] = ("%s (%s/%s)"):format(cause, pid, tid)
  end
  return expected
end

-- The cause and holder of the last wait of each thread that is in `names`.
local function last_causes(profile, names)
  local last, causes = {}, {}
  for wait in profile:filter({ state = "blocked" }):waits() do
    if names[wait.comm] and wait.unfinished and wait.total > (last[wait.comm] or 0) then
      local holder = wait.holder or {}
      last[wait.comm] = wait.total
      causes[wait.comm] = ("%s (%d/%d)"):format(wait.cause, holder.pid or 0, holder.tid or 0)
    end
  end
  return causes
end

-- Threads take a moment to block, and other ends to be found.
local function assert_causes(expected, session)
  local found
  pcall(support.eventually, function()
    found = last_causes(session:read(), expected)
    return pcall(assert.same, expected, found)
  end, "the causes")
  assert.same(expected, found)
end

local function start(group)
  return waits.ready(support.start { support.workload "blocked", group, support.folder() })
end

local function started(options)
  options.threshold = options.threshold or 0.001
  local session = waits.open(options)
  session:start()
  return session
end

describe("the causes of blocked waits", function()
  it("name what was planted, whether the waits began in the recording or before it", function()
    local subjects = lists.map(GROUPS, start)
    local pids = lists.map(subjects, function(subject)
      return subject.pid
    end)
    local session, expected = started { pid = pids }, {}
    for _, subject in ipairs(subjects) do
      plant(subject, expected)
    end
    assert_causes(expected, session)
    session:close()
    assert_causes(expected, started { pid = pids })
  end)

  it("name a holder in another PID namespace by our id for it #portable", function()
    local folder = support.folder()
    local script =
      '"$0" futexes "$1" >"$1/out" & until grep -qs ready "$1/out"; do sleep 0.01; done; kill -USR1 $!; wait'
    local subject = support.start {
      "unshare",
      "-pf",
      "--kill-child",
      "sh",
      "-c",
      script,
      support.workload "blocked",
      folder,
    }
    support.eventually(function()
      return support.exists(folder .. "/out") and support.read(folder .. "/out"):find "planted"
    end, "the threads")
    local session = started { pid = subject.pid }
    local pid = support.eventually(function()
      return session:read():filter({ comm = "mutex" }):group("pid")[1]
    end, "the workload").key
    assert_causes({ mutex = ("futex table_lock, held by blocked/%d (%d/%d)"):format(pid, pid, pid) }, session)
  end)

  it("name the kernel's idle threads #portable", function()
    if support.read "/proc/2/comm" ~= "kthreadd\n" then
      return pending "this PID namespace has no kernel threads"
    end
    assert_causes({ kthreadd = "idle (0/0)" }, started { pid = 2, inherit = false })
  end)

  it("name a thread that a cgroup has frozen", function()
    local cgroup = counting.cgroup(counting.unique_name())
    if not support.exists(cgroup.path .. "/cgroup.freeze") then
      return pending "the cgroups are not v2"
    end
    local subject = start "pipes"
    support.write(cgroup.path .. "/cgroup.procs", subject.pid)
    support.write(cgroup.path .. "/cgroup.freeze", 1)
    assert_causes({ blocked = "frozen (0/0)" }, started { pid = subject.pid })
  end)

  it("name a child by the program that it went on to run #portable", function()
    support.undisturbed(function()
      local child = support.closing(bs.spawn { "sh", "-c", waits.awaited_sleep(0.1) .. "; true" })
      local profile = waits.open({ child = child }):run()
      local sleeper = profile:filter({ comm = "sleep" }):group("pid")[1].key
      waits.at_least(0.1e9, profile, { pid = child.pid, cause = "child sleep/" .. sleeper })
    end)
  end)

  it("divide the time of waits that were not sampled #portable", function()
    support.undisturbed(function()
      local subject = start "shares"
      local session = started { pid = subject.pid, threshold = 1 }
      plant(subject, {})
      local inodes = { subject:stdout():match "(%d+) (%d+)" }
      local counts = { 0, 0 }
      for _, group in ipairs(session:read():filter({ state = "blocked" }):group "cause") do
        for i, inode in ipairs(inodes) do
          counts[i] = counts[i]
            + (group.key:find(("poll pipe:[%s]"):format(inode), 1, true) and group.samples or 0)
        end
      end
      assert.near(0.75, counts[1] / (counts[1] + counts[2]), 0.22)
    end)
  end)

  it("have only their kind after a thousand of it, unless the wait is long #portable", function()
    local subject = start "churn"
    local session = started { pid = subject.pid }
    subject.child:kill(SIGUSR1)
    local reads = 0
    local blocked = support.eventually(function()
      bs.sleep(0.2)
      reads = reads + 1
      local profile = session:read():filter { state = "blocked" }
      return profile:filter({ cause = "^poll pipe$" }).count > 300 and profile
    end, "the limit")
    local brief = lists.filter(blocked:group "cause", function(row)
      return (row.longest or 0) < 40e6
    end)
    -- The wait that is open at a read keeps its whole cause.
    assert.is_true(#brief <= 1010 + reads)
    assert_causes(plant(subject, {}), session)
  end)

  it("are left out on request", function()
    local profile = waits.open({ child = support.closing(bs.spawn { "sleep", "0.2" }), causes = false }):run()
    waits.at_least(1, profile, { state = "sleeping" })
    for sample in profile:samples() do
      assert.is_nil(sample.cause)
    end
  end)
end)
