local bs = require "bpfscript"
local support = require "tests.support"
local waits = require "tests.support.waits"

local it = support.needing_linux("5.18", it)

---Returns the pids of the workload and of the process that it forked.
local function tangle(...)
  local command = waits.ready(support.start { support.workload "tangles", ... })
  return command.pid, tonumber(command:stdout():match "ready (%d+)")
end

local function settled(...)
  local pid, child = tangle(...)
  support.eventually(function()
    return waits.asleep(pid) and (child == 0 or waits.asleep(child))
  end, "the deadlock")
  return pid, child
end

local function why(...)
  return support.must(support.bpfscript { "why.lua", ... })
end

local function first_of(...)
  local output = why("-j", ...)
  return support.json_lines(output)[1], output
end

---Without ids and inodes.
local function story(finding)
  return bs.lists.map(finding.steps, function(step)
    return ("%s: %s"):format(step.comm, (step.cause or step.activity):gsub("/%d+$", ""):gsub(":%[%d+%]", ""))
  end)
end

local function assert_deadlock(expected, ...)
  local found, output = first_of("--duration", "0.7", ...)
  assert.same({ "deadlock", true }, { found.kind, found.certain }, output)
  local lines = story(found)
  table.sort(lines)
  assert.same(expected, lines, output)
  return found
end

describe("why.lua", function()
  local CHAIN =
    { "asker: futex table_lock, held by keeper", "keeper: read pipe, other end napper", "napper: timer" }

  -- On a crowded machine, the wait for a CPU can rightly come first.
  local function first_blocked(...)
    local output = why("-j", "--top", "20", ...)
    local blocked = bs.lists.filter(support.json_lines(output), function(finding)
      return finding.steps[1].activity == "blocked"
    end)
    return blocked[1], output
  end

  it("follows a mutex through a pipe to a sleep, beside idle threads", function()
    local found, output = first_blocked("--duration", "2", "-p", (tangle "chain"))
    assert.same(CHAIN, story(found), output)
    assert.equal("finding", found.kind)
    assert.matches("keeper;await_byte", found.steps[2].stack)
  end)

  it("follows it out of the targets #portable", function()
    local found, output = first_blocked("--duration", "2", "-i", "-p", (tangle "chain"))
    assert.same(CHAIN, story(found), output)
  end)

  it("names a deadlock of mutexes, and stops no thread", function()
    local pid = settled "mutexes"
    local expected = { "left: futex index_lock, held by right", "right: futex table_lock, held by left" }
    local found = assert_deadlock(expected, "-p", pid)
    local function switches()
      local status = support.read(("/proc/%d/task/%d/status"):format(pid, found.steps[1].tid))
      return status:match "\nvoluntary_ctxt_switches:%s*(%d+)"
    end
    local before = switches()
    assert.matches("\nDeadlock of 2 threads\n.-take_both", why("-p", pid, "--duration", "0.3"))
    assert.equal(before, switches())
  end)

  it("names a deadlock of pipes", function()
    assert_deadlock(
      { "left: read pipe, other end right", "right: read pipe, other end left" },
      "-p",
      (settled "pipes")
    )
  end)

  it("names a deadlock of file locks, whose other holder is no target", function()
    local folder = support.folder()
    local _, child = settled("files", folder .. "/a", folder .. "/b")
    local expected = { "left: file lock %s/b, held by right", "right: file lock %s/a, held by left" }
    assert_deadlock({ expected[1]:format(folder), expected[2]:format(folder) }, "-p", child)
  end)

  it("names a deadlock through a mutex, a file lock and a pipe, from a recording #portable", function()
    local folder = support.folder()
    local pid = settled("mixed", folder .. "/a")
    waits.open({ pid = pid }):run(1):save(folder .. "/hung.pb.gz")
    local found, output = first_of("--input", folder .. "/hung.pb.gz")
    local lines = story(found)
    table.sort(lines)
    assert.same({
      "asker: futex table_lock, held by keeper",
      ("keeper: file lock %s/a, held by talker"):format(folder),
      "talker: write pipe, other end asker",
    }, lines, output)
    assert.is_true(found.certain)
  end)

  it("leads with a command's busy child, and passes on its status #portable", function()
    local script = "sh -c 'i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done'; exit 7"
    local result = support.run(support.bpfscript { "why.lua", "-j", "--", "sh", "-c", script })
    assert.equal(7, result.status, result.stderr)
    local step = support.json_lines(result.stdout)[1].steps[1]
    assert.matches("^sh %-c .?i=0", step.command)
    assert.is_not.equal("blocked", step.activity)
  end)
end)
