local bs = require "bpfscript"
local support = require "tests.support"
local tracing = require "tests.support.tracing"

local it = support.needing_linux("6.1", it)
local CALLS, TRACED = tracing.CALLS, tracing.TRACED

local function trace(...)
  return support.run(support.bpfscript { "trace.lua", ... })
end

describe("trace.lua #portable", function()
  it("prints a line for each event, in which other people's text stays text", function()
    local fields = "text = str(arg1), hex(255), retval"
    local result = trace("--at", "uprobe:takes", "-f", fields, CALLS, "text", "1", 'a"\n\27[2J\255')
    local heading, first, last = result.stdout:match "^([^\n]*)\n([^\n]*)\n[^\n]*\n([^\n]*)\n$"
    assert.matches("^TIME +COMM +PID +TID +FIELDS$", heading)
    local start, text = first:match '^(.*)  text="(.*)" hex%(255%)=0xff retval=1$'
    assert.matches("^%d%d:%d%d:%d%d%.%d%d%d%d%d%d  calls +%d+ +%d+$", start)
    assert.equal(bs.text.printable 'a\\"\n\27[2J\255', text)
    assert.matches(" text=%? ", last)
    assert.same({ 0, "3 events received, 0 lost\n" }, { result.status, result.stderr })
  end)

  it("prints the point and the stack where they are wanted", function()
    local result = trace("--at", "uprobe:outer", "--at", "uprobe:inner", "-g", TRACED, "nested", "7")
    local frames = "\n +inner %(traced%)\n +middle %(traced%)\n +outer %(traced%)\n +main "
    assert.matches("uprobe:traced:inner +number=7" .. frames, result.stdout)
  end)

  it("writes JSON with exact integers, to a file that only its owner can read", function()
    local path = support.folder() .. "/events.json"
    local words =
      { "--at", "uprobe:takes", "--where", "arg0 > 0", "--where", "arg0 < 2", "-f", "uint64(arg2)" }
    local began = bs.wall_clock()
    trace(unpack(bs.lists.extend(words, { "-f", "*arg0", "-g", "-j", "-o", path, CALLS, "takes", "3" })))
    local lines = support.read(path)
    assert.matches('"uint64(arg2)":18446744073709551614,"*arg0":null,', lines, 1, true)
    local events = support.json_lines(lines)
    assert.same({ 1, "calls", "takes" }, { #events, events[1].comm, table.remove(events[1].stack) })
    assert.is_true(began < events[1].time and events[1].time < bs.wall_clock())
    assert.equal("600\n", support.must { "stat", "-c", "%a", path })
  end)

  it("keeps a command's output out of JSON, and passes on its status", function()
    local result = trace("--at", "syscall:write", "-j", "sh", "-c", "echo hello; exit 3")
    assert.same({ 6 }, tracing.column(support.json_lines(result.stdout), "count"))
    assert.same({ 3, "hello\n1 event received, 0 lost\n" }, { result.status, result.stderr })
  end)

  it("prints events while it waits, and ends at Ctrl-C", function()
    local sleeper = support.start { "sh", "-c", "while :; do sleep 0.05; done" }
    local command =
      support.start(support.bpfscript { "trace.lua", "--at", "syscall:execve", "-p", sleeper.pid })
    support.eventually(function()
      return command:stdout():find 'filename="[%w/]*/sleep"'
    end, "an event")
    local result = command:finish(2)
    assert.matches("^%d+ events? received, 0 lost\n", result.stderr)
  end)

  it("ends quietly, and ends its command, when its pipe is closed", function()
    local script = '"$0" trace.lua --at syscall:getppid "$1" library 1000000000000 | head -2'
    local result = support.run { "sh", "-c", script, support.binary, CALLS }
    assert.same({ 2, "" }, { select(2, result.stdout:gsub("\n", "")), result.stderr })
  end)

  it("saves sums of stacks that report.lua and diff.lua open", function()
    local before, after = support.folder() .. "/before.pb.gz", support.folder() .. "/after.pb.gz"
    local result = trace("--at", "uprobe:inner", "--save", before, TRACED, "callers", "10")
    assert.same(
      { "", ("Saved 40 events in %s\n"):format(before) },
      { result.stdout, result.stderr:match ".-\n" }
    )
    trace("--at", ("uprobe:%s:inner"):format(TRACED), "--save", after, TRACED, "callers", "20")
    assert.matches(
      "30 +75.0%%[^\n]*inner <%- often",
      support.must(support.bpfscript { "report.lua", "-i", before })
    )
    assert.matches("often", support.must(support.bpfscript { "diff.lua", before, after }))
    local shown = trace("--at", "uprobe:inner", "--sum", "arg0", TRACED, "callers", "10").stdout
    assert.matches("10,000 [^\n]*inner <%- seldom", shown)
  end)

  it("refuses flags that do not go together, and keeps a file when the point is wrong", function()
    assert.same({ 2, 2 }, { trace("-a").status, trace("--at", "syscall:read", "--sum", "1", "-j").status })
    local path = support.write(support.folder() .. "/events", "kept")
    local result = trace("--at", "syscall:nonsense", "-o", path, "true")
    assert.same({ 1, "kept" }, { result.status, support.read(path) })
    assert.matches("no system call 'nonsense'", result.stderr)
  end)
end)
