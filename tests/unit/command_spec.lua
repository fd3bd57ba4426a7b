local bs = require "bpfscript"
local support = require "tests.support"

local function run(words)
  return support.run(support.bpfscript(words))
end

describe("the command", function()
  it("prints its version", function()
    assert.equal("bpfscript " .. bs.version .. "\n", run({ "--version" }).stdout)
  end)

  it("lists every shipped script in its help, and each has a help with examples", function()
    local help, count = run({ "--help" }).stdout, 0
    for name in require("lfs").dir "scripts" do
      if name:find "%.lua$" then
        assert.matches(name, help, 1, true)
        local own = run { name, "--help" }
        assert.equal(0, own.status)
        assert.matches("Examples:\n   [^\n]*bpfscript " .. name, own.stdout)
        count = count + 1
      end
    end
    assert.is_true(count >= 3)
  end)

  it("runs code with the module and the arguments, and exits with the number it returns", function()
    local result = run { "-e", "print(bs == require 'bpfscript', ...) return 7", "a", "b c" }
    assert.same({ 7, "true\ta\tb c\n" }, { result.status, result.stdout })
  end)

  it("never exits 0 for a number that is not", function()
    for _, number in ipairs { "256", "-1", "0 / 0", "2 ^ 32" } do
      assert.equal(255, run({ "-e", "return " .. number }).status)
    end
  end)

  it("takes a bare name for the shipped script and a path for the user's", function()
    local folder = support.folder()
    support.write(folder .. "/stat.lua", "print 'mine'")
    support.write(folder .. "/stat", "print 'mine'")
    support.write(folder .. "/own.lua", "print(arg[1])")
    assert.matches("Usage: bpfscript stat.lua", run({ "stat.lua", "--help", cwd = folder }).stdout)
    assert.matches("Usage: bpfscript stat.lua", run({ "stat", "--help", cwd = folder }).stdout)
    assert.equal("mine\n", run({ "./stat.lua", "--help", cwd = folder }).stdout)
    assert.equal("x\n", run({ "own.lua", "x", cwd = folder }).stdout)
  end)

  it("runs a script that was saved with a byte-order mark, CRLF and a #! line", function()
    local folder = support.folder()
    support.write(folder .. "/a.lua", "\239\187\191print 'one'\r\nprint 'two'\r\n")
    support.write(folder .. "/b.lua", "#!/usr/bin/env bpfscript\r\nprint 'one'\r\nprint 'two'")
    assert.equal("one\ntwo\n", run({ folder .. "/a.lua" }).stdout)
    assert.equal("one\ntwo\n", run({ folder .. "/b.lua" }).stdout)
  end)

  it("loads no module from the current folder, whatever LUA_PATH says", function()
    local folder = support.folder()
    support.write(folder .. "/planted.lua", "print 'loaded'")
    for _, env in ipairs { {}, { LUA_PATH = "./?.lua;?.lua;;" } } do
      local result = run { "-e", "require 'planted'", cwd = folder, env = env }
      assert.same({ 1, "" }, { result.status, result.stdout })
      assert.matches("module 'planted' not found", result.stderr)
    end
  end)

  it("suggests the script that was meant", function()
    local result = run { "stats.lua" }
    assert.equal(2, result.status)
    assert.matches("no script named stats.lua\nhint: did you mean stat.lua", result.stderr)
  end)

  it("gives a traceback for a user's mistake, and none for a refusal", function()
    local mistake = run { "-e", "bs.counters { evnts = 'cs' }" }
    assert.equal(1, mistake.status)
    assert.matches("%(command line%):1: .*unknown option 'evnts' %(did you mean events", mistake.stderr)
    assert.matches("stack traceback", mistake.stderr)
    local refusal = run { "./missing.lua" }
    assert.equal(1, refusal.status)
    assert.matches("^bpfscript: [^\n]*missing.lua[^\n]*\n$", refusal.stderr)
  end)

  it("goes on to the next measurement only after a Ctrl-C that ended an endless one", function()
    local SIGINT, SIGTERM = 2, 15
    local code = [[
      local function open() return bs.counters { events = "duration_time" } end
      for _ in open():every(0.01, tonumber(arg[1])) do print "tick" io.stdout:flush() end
      print(open():run(0.05).seconds >= 0.05 and "whole" or "cut")]]
    for _, case in ipairs { { SIGINT, "endless", 0 }, { SIGTERM, "endless", 130 }, { SIGINT, "600", 130 } } do
      local command = support.start(support.bpfscript { "-e", code, case[2] })
      support.eventually(function()
        return command:stdout() ~= "" or command.child:ended()
      end)
      local result = command:finish(case[1])
      assert.equal(case[3], result.status, result.stderr)
      assert.matches(case[3] == 0 and "tick\nwhole\n$" or "tick\n$", result.stdout)
    end
  end)

  it("lets the functions of a script's own session wait after Ctrl-C, so that its result is whole", function()
    local code = [[
      local function pause() print(bs.sleep(0.01)) end
      local session = bs.session {
        title = "x",
        collect = function() return { status = bs.spawn({ "sh", "-c", "exit 3" }):wait() } end,
        stop = pause,
        close = pause,
        result = function(totals) return totals.status end,
      }
      session:start()
      print "ready"
      io.stdout:flush()
      print(session:run(600))
      session:close()
      print(select(2, pcall(bs.sleep, 0)).kind)]]
    local command = support.start(support.bpfscript { "-e", code })
    support.eventually(function()
      return command:stdout() ~= "" or command.child:ended()
    end)
    local result = command:finish(2)
    assert.equal("ready\ntrue\n3\ntrue\ninterrupted\n", result.stdout, result.stderr)
  end)

  it("takes no flag for the value that another one lacks", function()
    local result = run { "stat.lua", "--prog", "--duration", "1" }
    assert.equal(2, result.status)
    assert.matches("option '--prog' requires an argument", result.stderr, 1, true)
  end)

  it("suggests no other letters for an unknown one", function()
    assert.matches("^bpfscript: unknown option '%-Z'\n", run({ "list.lua", "-Z" }).stderr)
  end)

  it("reads ids as pidof and pgrep print them", function()
    for _, word in ipairs { "1,22,3", "1 22 3", "1\n22\n3\n", "1, 22 ,3" } do
      assert.same({ 1, 22, 3 }, bs.script.ids(word))
    end
    assert.is_nil((bs.script.ids "1,,3"))
  end)

  it("takes perf's words for help, and says where a script's flags go", function()
    assert.same(run { "--help" }, run { "help" })
    assert.same(run { "stat", "--help" }, run { "help", "stat" })
    assert.same(run { "--version" }, run { "version" })
    assert.matches("follow its name: bpfscript list -j\n", run({ "-j", "list" }).stderr, 1, true)
  end)

  it("ends a traceback at the user's script, and explains a dot for a colon", function()
    local result = run { "-e", "bs.counters({ events = 'duration_time' }).run(1)" }
    assert.matches(
      "^bpfscript: %(command line%):1: expected a session: call its methods with a colon",
      result.stderr
    )
    assert.matches("%(command line%):1: in main chunk\n$", result.stderr)
  end)

  it("points to --help only where there is one", function()
    assert.equal("bpfscript: expected X\n", run({ "-e", "bs.script.usage 'expected X'" }).stderr)
    assert.matches("\nhint: see %-%-help\n$", run({ "list.lua", "--jsno" }).stderr)
  end)

  it("refuses an unknown flag with status 2", function()
    local result = run { "list.lua", "--jsno" }
    assert.same({ 2, "" }, { result.status, result.stdout })
    assert.matches("unknown option '%-%-jsno'", result.stderr)
  end)
end)

describe("durations", function()
  it("have units, and a bare number is seconds or, for perf's flags, milliseconds", function()
    for word, seconds in pairs { ["5s"] = 5, ["20ms"] = 0.02, ["2m"] = 120, ["1.5"] = 1.5, [" 1 h"] = 3600 } do
      assert.near(seconds, bs.script.seconds(word), 1e-12)
    end
    assert.near(0.25, bs.script.milliseconds "250", 1e-12)
    assert.near(2, bs.script.milliseconds "2s", 1e-12)
  end)

  it("are refused by name when they are none", function()
    for _, word in ipairs { "", "soon", "-1", "5x", "1,5s", "nan" } do
      local seconds, complaint = bs.script.seconds(word)
      assert.is_nil(seconds)
      assert.matches("'" .. word .. "' is not a duration", complaint, 1, true)
    end
  end)
end)
