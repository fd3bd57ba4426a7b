local bs = require "bpfscript"
local new_terminal = require "tests.support.terminal"
local support = require "tests.support"

local function start(terminal, command)
  terminal:enter("clear; " .. (command or "bpfscript"))
  terminal:await "Ctrl%-D leaves%.\n>$"
  return terminal
end

local function open(command)
  return start(new_terminal(), command)
end

-- Types `typed` and Tab on an empty line, and waits until the line is `expected`.
local function completes(terminal, typed, expected)
  terminal:press "C-u"
  terminal:await "\n>$"
  terminal:type(typed)
  terminal:press "Tab"
  terminal:await("\n> " .. expected:gsub("%p", "%%%0") .. "$")
end

describe("the REPL on a terminal", function()
  it("edits a line, with characters beyond ASCII", function()
    local terminal = open()
    terminal:type "#'héé' * 10 + oops"
    terminal:press("C-w", "2", "Home", "1", "+", "Right", "Right", "DC", "Enter")
    terminal:await "\n> 1%+#'éé' %* 10 %+ 2\n43\n>$"
  end)

  it("leaves at Ctrl-D, with the terminal as it was", function()
    local terminal = new_terminal()
    local before = terminal:settings()
    start(terminal)
    assert.not_equal(before, terminal:settings())
    terminal:press "C-d"
    assert.equal(0, terminal:status())
    assert.equal(before, terminal:settings())
  end)

  it("leaves at SIGTERM, with the terminal as it was", function()
    local terminal = new_terminal()
    local before = terminal:settings()
    support.must { "kill", "-TERM", start(terminal):job() }
    assert.equal(143, terminal:status())
    assert.equal(before, terminal:settings())
  end)

  it("is suspended by Ctrl-Z, and goes on with the same line", function()
    local terminal = new_terminal()
    local before = terminal:settings()
    start(terminal):type "40 +"
    terminal:press "C-z"
    terminal:status()
    assert.equal(before, terminal:settings())
    terminal:enter "fg"
    terminal:await "\n> 40 %+$"
    terminal:enter " 2"
    terminal:await "\n> 40 %+ 2\n42\n>$"
  end)

  it("recalls and searches lines, also those of an earlier run", function()
    local terminal = open()
    terminal:enter "6 * 7"
    terminal:enter "'sec' .. 'ond'"
    terminal:await "\nsecond\n>$"
    terminal:press "C-d"
    terminal:status()
    local path = terminal.home .. "/.bpfscript_history"
    assert.equal("6 * 7\n'sec' .. 'ond'\n", support.read(path))
    assert.equal("600\n", support.must { "stat", "-c", "%a", path })
    start(terminal):press("Up", "Enter")
    terminal:await "\nsecond\n>$"
    terminal:press("C-r", "6", "Enter")
    terminal:await "\n42\n>$"
  end)

  it("trims a long history, and works where none can be saved", function()
    local terminal = new_terminal()
    local path = support.write(terminal.home .. "/long", ("1\n2\n"):rep(1500) .. "'last'\n")
    start(terminal, "BPFSCRIPT_HISTORY=long bpfscript"):press "C-d"
    terminal:status()
    assert.equal("2\n" .. ("1\n2\n"):rep(499) .. "'last'\n", support.read(path))
    start(terminal, "BPFSCRIPT_HISTORY=missing/file bpfscript"):enter "1"
    terminal:await "note: the history is not saved: [^\n]*missing/file[^\n]*\n1\n>$"
    terminal:enter "2"
    terminal:await "\n> 2\n2\n>$"
  end)

  it("takes several lines, and gives them up at Ctrl-C however often that is pressed", function()
    local terminal = open()
    terminal:enter "for i = 1, 2 do"
    terminal:await "\n>>$"
    terminal:enter "print(i * 11) end"
    terminal:await "\n11\n22\n>$"
    terminal:enter "if true then"
    terminal:await "\n>>$"
    terminal:type "half a line"
    terminal:press "C-c"
    terminal:await "half a line%^C\n>$"
    bs.sleep(0.3)
    terminal:press "C-c"
    terminal:enter "7"
    terminal:await "\n7\n>$"
  end)

  it("completes names, fields, methods, programs and events", function()
    support.closing(bs.object(support.workload "known.bpf.o"))
    local terminal = open()
    terminal:enter "local session = bs.counters { events = 'cs' }; local result = session:run(0); print 'ready'"
    terminal:await "\nready\n>$"
    completes(terminal, "print(resu", "print(result")
    completes(terminal, "bs.counte", "bs.counters")
    completes(terminal, "bs.top { sort = 'id', by_n", "bs.top { sort = 'id', by_name")
    completes(terminal, "session:ever", "session:every")
    completes(terminal, "'x'..result.rows[1].ena", "'x'..result.rows[1].enabled")
    completes(terminal, "bs.counters { at = 'sysc", "bs.counters { at = 'syscall:")
    completes(terminal, "bs.program 'calls_t", "bs.program 'calls_twice")
    completes(terminal, 'bs.counters { program = "small,verd', 'bs.counters { program = "small,verdicts')
    completes(
      terminal,
      'bs.counters { events = { "cs", "page-f',
      'bs.counters { events = { "cs", "page-faults'
    )
    completes(terminal, "f { events = 'sched:sched_swit", "f { events = 'sched:sched_switch")
    completes(terminal, "session:st", "session:st")
    terminal:await "\nstart  stop\n> session:st$"
  end)

  it("stops a measurement at Ctrl-C, which returns what it has, time after time", function()
    local terminal = open()
    for round = 1, 2 do
      terminal:enter(
        ("s = bs.counters { events = 'cpu-clock' }:start(); print('round', %d); result = s:run()"):format(
          round
        )
      )
      terminal:await("\nround%s+" .. round .. "$")
      bs.sleep(0.3)
      support.eventually(function()
        return require("tests.support.waits").asleep(terminal:job())
      end, "the measurement to wait")
      terminal:press "C-c"
      terminal:await "%^C\n>$"
      terminal:enter "result.counts['cpu-clock'] > 0, bs.interrupted()"
      terminal:await "\ntrue%s+false\n>$"
    end
  end)

  it("ends a loop of intervals, and a loop that never waits, at Ctrl-C", function()
    local terminal = open()
    terminal:enter "for _ in bs.counters { events = 'cs' }:every(0.05) do print 'tick' end print 'after'"
    terminal:await "\ntick\ntick"
    terminal:press "C-c"
    terminal:await "after\n+>$"
    terminal:enter "local n = 0"
    terminal:enter "print 'spinning'; while true do pcall(function() n = n + 1 end) end"
    terminal:await "\nspinning$"
    terminal:press "C-c"
    terminal:await "%^C\nbpfscript: interrupted\n>$"
    terminal:enter "n > 0"
    terminal:await "\ntrue\n>$"
  end)

  it("polls running sessions while it waits for a key", function()
    local terminal = open()
    local object = support.closing(bs.object(support.workload "known.bpf.o"))
    local id = object:program("small").id
    terminal:enter(("session = bs.counters { program = %d }:start(); return session"):format(id))
    terminal:await "%(running%)\n>$"
    -- A session holds its program, and lets go of an abandoned one only when it is polled.
    object:close()
    assert.truthy(support.eventually(function()
      return not bs.programs(id)[1]
    end, "the program to be let go"))
  end)

  it("takes a line though a running session keeps failing", function()
    local terminal = open()
    terminal:enter "broken = bs.timer('1ms', function() error('no luck', 0) end)"
    terminal:await "bpfscript: no luck\n>$"
    terminal:enter "broken:close(); return 'mended'"
    assert.equal(1, select(2, terminal:await("(.*\nmended\n>)$"):gsub("bpfscript: no luck", "")))
  end)

  it("prints programs as a table, and counts with their ratios", function()
    local object = support.closing(bs.object(support.workload "known.bpf.o"))
    local terminal = open()
    terminal:enter(("bs.programs(%d)"):format(object:program("large").id))
    terminal:await "\n *ID +NAME +TYPE[^\n]*\n *%d+ +large +xdp[^\n]*\n>$"
    terminal:enter "bs.counters { events = 'task-clock,page-faults', child = bs.spawn { 'true' } }:run()"
    terminal:await "task%-clock +# [%d.]+ CPUs utilized\n[^\n]*page%-faults +# [%d.]+ %u?/sec\n"
  end)

  it("opens after a script, with its locals", function()
    local terminal = new_terminal()
    support.write(terminal.home .. "/mine.lua", "local answer = arg[1] * 2\n")
    start(terminal, "bpfscript -i mine.lua 21"):enter "answer"
    terminal:await "\n42\n>$"
  end)
end)
