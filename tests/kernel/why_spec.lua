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
  local output = support.must(support.bpfscript { "why.lua", "-j", ... })
  return support.json_lines(output), output
end

---Without ids and inodes. Until a pipe's other end is found, its writer is known as the waker.
local function story(finding)
  return bs.lists.map(finding.steps, function(step)
    local what = (step.cause or step.activity):gsub("/%d+$", ""):gsub(":%[%d+%]", "")
    return ("%s: %s"):format(step.comm, (what:gsub("pipe, woken by", "pipe, other end")))
  end)
end

---On a slow machine, finding the other ends of pipes takes longer, so the look is repeated for longer.
local function assert_deadlock(expected, look)
  local found, output, lines
  for _, seconds in ipairs { 0.5, 3, 10 } do
    local findings
    findings, output = look(seconds)
    found = findings[1]
    lines = story(found)
    table.sort(lines)
    if found.kind == "deadlock" and table.concat(lines) == table.concat(expected) then
      break
    end
  end
  assert.same({ "deadlock", true }, { found.kind, found.certain }, output)
  assert.same(expected, lines, output)
  return found
end

local function looking_at(pid)
  return function(seconds)
    return why("-p", pid, "--duration", seconds)
  end
end

local function switches_of(pid, comm)
  for _, tid in ipairs(support.names_in(("/proc/%d/task"):format(pid))) do
    local status = support.read(("/proc/%d/task/%s/status"):format(pid, tid))
    if status:match "^Name:%s*(%S+)" == comm then
      return assert(status:match "\nvoluntary_ctxt_switches:%s*(%d+)")
    end
  end
end

describe("why.lua", function()
  local CHAIN =
    { "asker: futex table_lock, held by keeper", "keeper: read pipe, other end napper", "napper: timer" }

  -- On a crowded machine, the wait for a CPU can rightly come first.
  -- On a slow one, a short look may end before the holders are found.
  local function first_blocked(...)
    local found, output
    for _, seconds in ipairs { 1, 4, 10 } do
      local findings
      findings, output = why("--top", "20", "--duration", seconds, ...)
      found = bs.lists.filter(findings, function(finding)
        return finding.steps[1].activity == "blocked"
      end)[1]
      if found and table.concat(story(found)) == table.concat(CHAIN) then
        break
      end
    end
    return found, output
  end

  it("follows a mutex through a pipe to a sleep, beside idle threads #portable", function()
    local found, output = first_blocked("-p", (tangle "chain"))
    assert.same(CHAIN, story(found), output)
    assert.equal("finding", found.kind)
    assert.matches("keeper;await_byte", found.steps[2].stack)
  end)

  it("follows it out of the targets #portable", function()
    local found, output = first_blocked("-i", "-p", (tangle "chain"))
    assert.same(CHAIN, story(found), output)
  end)

  it("names a deadlock of mutexes, and wakes no thread #portable", function()
    local pid = settled "mutexes"
    local before = assert(switches_of(pid, "left"))
    local expected = { "left: futex index_lock, held by right", "right: futex table_lock, held by left" }
    assert.matches("take_both", assert_deadlock(expected, looking_at(pid)).steps[1].stack)
    assert.equal(before, switches_of(pid, "left"))
  end)

  it("names a deadlock of pipes #portable", function()
    local expected = { "left: read pipe, other end right", "right: read pipe, other end left" }
    assert_deadlock(expected, looking_at((settled "pipes")))
  end)

  it("names a deadlock of file locks, whose other holder is no target", function()
    local folder = support.folder()
    local _, child = settled("files", folder .. "/a", folder .. "/b")
    local expected = { "left: file lock %s/b, held by right", "right: file lock %s/a, held by left" }
    assert_deadlock({ expected[1]:format(folder), expected[2]:format(folder) }, looking_at(child))
  end)

  it("names a deadlock through a mutex, a file lock and a pipe, from a recording #portable", function()
    local folder = support.folder()
    local pid = settled("mixed", folder .. "/a")
    local expected = {
      "asker: futex table_lock, held by keeper",
      ("keeper: file lock %s/a, held by talker"):format(folder),
      "talker: write pipe, other end asker",
    }
    assert_deadlock(expected, function(seconds)
      waits.open({ pid = pid, threshold = 0.1 }):run(seconds):save(folder .. "/hung.pb.gz")
      return why("--input", folder .. "/hung.pb.gz")
    end)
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
