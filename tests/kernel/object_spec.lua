local bs = require "bpfscript"
local support = require "tests.support"

local PATH = support.workload "benched.bpf.o"
local XDP_ABORTED, XDP_DROP, XDP_PASS, XDP_TX = 0, 1, 2, 3

describe("bs.object", function()
  local object
  before_each(function()
    object = support.closing(bs.object(PATH))
  end)

  it("lays a table out as the struct that bpftool reads", function()
    local rule = {
      port = 0x1234,
      weight = -2,
      low = 5,
      high = 17,
      mark = 0x01020304,
      balance = -(2 ^ 40),
      label = "web",
      slots = { 7, 65535 },
    }
    object:map("rules"):set("192.0.2.1", rule)
    local dumps = {}
    for _, id in ipairs(object:program("filter").maps) do
      dumps[#dumps + 1] = support.must { "bpftool", "-j", "map", "dump", "id", tostring(id) }
    end
    local expected = '"key":%["0xc0","0x00","0x02","0x01"%],"value":(%b[])'
    assert.equal(
      "1234fe8d040302010000000000ffffff77656200000000000700ffff00000000",
      (table.concat(dumps):match(expected):gsub("0x", ""):gsub("%X", ""))
    )
    rule.mark_bytes = "\4\3\2\1"
    assert.same(rule, object:map("rules"):get(0xc0000201))
  end)

  it("gives the program what a map holds", function()
    local rules = object:map "rules"
    assert.equal(XDP_PASS, object:run({ program = "filter" }).retval)
    rules:set("192.0.2.1", {})
    rules:set("192.0.2.9", {})
    assert.equal(XDP_DROP, object:run({ program = "filter" }).retval)
    assert.equal("limit", support.failure(rules.set, rules, "192.0.2.3", {}).kind)
    local deleted = 0
    for key in rules:entries() do
      deleted = deleted + (rules:delete(key) and 1 or 0)
    end
    assert.same({ 2, false }, { deleted, rules:delete "192.0.2.1" })
    assert.is_nil(rules:get "192.0.2.1")
  end)

  it("sets every CPU's value, and reads each", function()
    object:map("seen"):set(0, 10)
    object:run { program = "filter", runs = 7 }
    local added = 0
    for _, count in ipairs(object:map("seen"):get(0)) do
      added = added + count - 10
    end
    assert.equal(7, added)
  end)

  it("fills a program array by name", function()
    assert.equal(XDP_ABORTED, object:run({ program = "dispatch" }).retval)
    object:map("stages"):set(0, "forward")
    assert.equal(XDP_TX, object:run({ program = "dispatch" }).retval)
  end)

  it("fills a queue and a map of maps", function()
    object:map("waiting"):set(nil, 7)
    object:map("waiting"):set(nil, 8)
    assert.equal(7, object:map("waiting"):get(nil))
    object:map("tables"):set(0, "inner")
    local id = tostring(object:map("tables"):get(0))
    assert.equal("inner", bs.json.decode(support.must { "bpftool", "-j", "map", "show", "id", id }).name)
  end)

  it("neither pins a map nor shares one that asks to be pinned", function()
    object:map("rules"):set(1, {})
    assert.is_nil(support.closing(bs.object(PATH)):map("rules"):get(1))
    assert.is_false(support.exists "/sys/fs/bpf/rules")
  end)

  it("sets variables at any time, and constants before the load", function()
    object:set("sink", 5)
    object:set("steps", 1)
    object:run { program = "tunable" }
    assert.same({ 155, 1 }, { object:get "sink", object:get "steps" })
    assert.matches("fallback is a constant", support.failure(object.set, object, "fallback", 1).message)
    local other = support.closing(bs.object(PATH, { globals = { fallback = XDP_TX }, types = "xdp" }))
    assert.equal(XDP_TX, other:run({ program = "filter" }).retval)
    assert.equal(4, #other.programs)
  end)

  it("loads some types of a file with a struct_ops map, or says what the kernel lacks", function()
    local scheduler, failure =
      bs.errors.try(bs.object, support.workload "scheduling.bpf.o", { types = "xdp" })
    if support.exists "/sys/kernel/sched_ext" then
      assert.equal("task_runs", support.closing(assert(scheduler, failure)).programs[1].name)
    else
      assert.matches("cannot load .*scheduling.bpf.o", failure.message)
    end
  end)

  it("returns the packet as the program left it, and passes a context", function()
    local packet = ("\9"):rep(64)
    local after = object:run({ program = "forward", data = packet, runs = 3 }).data
    assert.equal(packet:sub(1, 22) .. "\6" .. packet:sub(24), after)
    assert.equal(42, object:run({ program = "first_argument", context = "*\0\0\0\0\0\0\0" }).retval)
    assert.equal(-1, object:run({ program = "classify" }).retval)
  end)

  it("times a program that the kernel does not time", function()
    local started = bs.now()
    local run = object:run { program = "first_argument", runs = 1000 }
    assert.is_true(run.nanoseconds > 0 and run.nanoseconds * 1000 <= (bs.now() - started) * 1e9)
  end)

  it("names what is wrong with a value", function()
    local rules = object:map "rules"
    for complaint, value in pairs {
      ["rules value.port: 65536 does not fit in 16 bits"] = { port = 65536 },
      ["rules value.low: 8 does not fit in 3 bits"] = { low = 8 },
      ["rules value.mark: expected a whole number, got 1.5"] = { mark = 1.5 },
      ["rules value has no member 'prot'"] = { prot = 1 },
      ["its elements are 1 to 2, not 0"] = { slots = { [0] = 1 } },
      ["rules value: expected 32 bytes, got 3"] = "abc",
      ["is not exact"] = { balance = 2 ^ 60 },
    } do
      assert.matches(complaint, support.failure(rules.set, rules, 1, value), 1, true)
    end
    assert.is_nil(rules:get(1))
    assert.equal(
      "it has inner, rules, seen, stages, tables, waiting",
      support.failure(object.map, object, "rule").hint
    )
  end)

  it("refuses to be used once it is closed", function()
    local rules = object:map "rules"
    object:close()
    assert.matches("the object is closed", support.failure(rules.get, rules, 1))
    assert.matches("the object is closed", support.failure(object.run, object, { program = "filter" }))
  end)
end)

describe("a test run's context", function()
  local path = support.workload "contexts.bpf.o"
  local object
  before_each(function()
    object = support.closing(bs.object(path))
  end)

  it("is written and read back by field name", function()
    local run = object:run { program = "remark", context = { mark = 7, cb = { [2] = 3 } } }
    assert.same({ 7, 7, 10 }, { run.retval, run.context.mark, run.context.priority })
    run = object:run { program = "second_argument", context = { args = { 1, 42 } } }
    assert.same({ 42, 1 }, { run.retval, run.context.args[1] })
  end)

  it("comes back as bytes if it was given as bytes", function()
    local marked = ("\0"):rep(8) .. "\5\0\0\0"
    assert.equal(5, object:run({ program = "remark", context = marked }).context:byte(33))
    assert.is_nil(object:run({ program = "remark" }).context)
  end)

  it("has defaults for the fields that the kernel insists on", function()
    support.needs_linux "5.15"
    local run = object:run { program = "shorten", data = ("\0"):rep(72), context = { data = 8 } }
    assert.same({ 8, 68 }, { run.retval, run.context.data_end })
    local sizes = { ("\0"):rep(72), ("\0"):rep(100) }
    local runner =
      support.closing(object:runner { program = "shorten", data = sizes, context = { data = 4 } })
    assert.same({ 2, { XDP_REDIRECT = 10 } }, { runner.accepted, runner:time(10).verdicts })
    assert.equal(1, object:run({ program = "web_only", context = { local_port = 80 } }).retval)
    assert.equal(0, object:run({ program = "web_only", context = { local_port = 81 } }).retval)
  end)

  it("has the program's own type, for a syscall program", function()
    support.needs_linux "5.14"
    local adder = support.closing(bs.object(path, { programs = "add" }))
    assert.same({ left = 2, right = 3, total = 5 }, adder:run({ context = { left = 2, right = 3 } }).context)
  end)

  it("names a field that it lacks, and those that the kernel takes", function()
    local function failure(context)
      return support.failure(object.run, object, { program = "remark", context = context })
    end
    assert.matches("^context has no member 'mrk' %(it has .*mark", failure({ mrk = 1 }).message)
    assert.matches("lets a test set only mark, ", failure({ len = 1 }).hint)
  end)
end)

describe("a loaded program", function()
  it("runs on its live maps, but only if it is told to", function()
    local object = support.closing(bs.object(support.workload "contexts.bpf.o"))
    local program = bs.program(object:program("remark").id)
    assert.matches("give live = true", support.failure(program.run, program, {}))
    assert.matches("give live = true", support.failure(program.runner, program, {}))
    assert.equal(0, object:get "runs")
    assert.equal(9, program:run({ live = true, runs = 3, context = { mark = 9 } }).retval)
    local runner = support.closing(program:runner { live = true })
    assert.same({ TC_ACT_OK = 20 }, runner:time(20).verdicts)
    assert.equal(23, object:get "runs")
  end)
end)

describe("object:run #portable", function()
  -- The runs would take minutes, until the spec lets the program return at once.
  local function start_long_run()
    local code = [[
      local bs = require "bpfscript"
      local object = bs.object(arg[1], { globals = { steps = 1024 } })
      bs.sleep(0)
      io.stderr:write(object:program("tunable").id)
      local run = object:run { program = "tunable", runs = 2e7 }
      print(run.retval, run.restarts)]]
    local command = support.start(support.bpfscript { "-e", code, PATH })
    local id = support.eventually(function()
      return tonumber(command:stderr())
    end)
    local variables = bs.program(id):map(".bss", { writable = true })
    support.eventually(function()
      return variables:get(0).sink ~= 0
    end)
    return command, variables
  end

  it("starts again after the process was stopped", function()
    local command, variables = start_long_run()
    command.child:kill(19)
    support.eventually(function()
      return support.read(("/proc/%d/stat"):format(command.pid)):find "%) T "
    end)
    variables:set(0, { steps = 0 })
    local result = command:finish(18)
    assert.equal(0, result.status, result.stderr)
    assert.matches("^2\t[1-9]", result.stdout)
  end)

  it("still ends at Ctrl-C", function()
    local result = start_long_run():finish(2)
    assert.same({ true, "" }, { result.status ~= 0, result.stdout })
  end)
end)

describe("an object that libbpf will not load", function()
  it("has libbpf's reason as its hint", function()
    local failure = support.failure(bs.object, support.workload "replacing.bpf.o")
    assert.matches("^prog 'replacement': [^\n]*attach target[^\n]*$", failure.hint)
  end)
end)

describe("object:runner", function()
  it("runs the program as often as it is told, on the packets that the kernel takes", function()
    local object = support.closing(bs.object(support.workload "known.bpf.o"))
    local too_long = ("\0"):rep(200000)
    local runner = support.closing(object:runner { program = "small", data = { ("\0"):rep(64), too_long } })
    assert.same({ object:program("small").id, 1, 1 }, { runner.id, runner.accepted, runner.refused })
    local session =
      support.closing(bs.counters { program = runner.id, events = "run-time", method = "stats" })
    session:start()
    runner:run(7)
    local timing = runner:time(120)
    assert.same({ XDP_PASS = 120 }, timing.verdicts)
    assert.is_true(timing.nanoseconds > 0 and timing.overhead > 0)
    assert.equal(127, session:stop():read().runs)
    object:close()
    assert.error_matches(function()
      runner:time(1)
    end, "the object is closed")
  end)

  it("serves bench.lua without CAP_SYS_ADMIN", function()
    local words = { "bench.lua", support.workload "known.bpf.o", "--prog=small", "-n", "100" }
    local shown = support.must { "setpriv", "--bounding-set=-sys_admin", support.binary, unpack(words) }
    assert.matches("\nsmall .* 100  XDP_PASS", shown)
  end)

  it("raises for its `programs` without CAP_SYS_ADMIN, and gives no empty list", function()
    local code = 'print(#require("bpfscript").object(arg[1]).programs)'
    local words = { support.binary, "-e", code, support.workload "known.bpf.o" }
    local result = support.run { "setpriv", "--bounding-set=-sys_admin", unpack(words) }
    assert.same({ 1, "" }, { result.status, result.stdout })
    assert.matches("CAP_SYS_ADMIN", result.stderr)
  end)
end)

describe("bs.programs_in", function()
  it("lists the programs that a load gives", function()
    local path = support.workload "known.bpf.o"
    local expected = bs.lists.map(support.closing(bs.object(path)).programs, function(program)
      return { name = program.name, type = program.type, runnable = true }
    end)
    assert.same(expected, bs.programs_in(path))
    assert.matches("\nsmall +xdp", tostring(bs.programs_in(path)))
  end)
end)

describe("bs.empty_program", function()
  it("is loaded until it is closed", function()
    local empty = support.closing(bs.empty_program())
    assert.equal("", bs.program(empty.id).attach)
    empty:close()
    support.eventually(function()
      return not bs.programs(empty.id)[1]
    end)
  end)
end)
