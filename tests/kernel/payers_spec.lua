-- Who pays for the runs of BPF programs: by probes, which are exact, and by samples.
local bs = require "bpfscript"
local counting = require "tests.support.counting"
local programs = require "tests.support.programs"
local sampled = require "tests.support.sampled"
local support = require "tests.support"

-- Two commands, each in a cgroup of its own, that run a program 3 to 1 when `run` is called.
-- Each `child` is a shell that has yet to start its command.
local function two_commands(program, runs)
  local folder = support.folder()
  local packet = support.write(folder .. "/packet", ("\0"):rep(64))
  local commands = {}
  for name, times in pairs { heavy = 3, light = 1 } do
    local cgroup = counting.cgroup(counting.unique_name() .. name)
    support.must { "sh", "-c", 'ln -s "$(command -v bpftool)" "$0"', folder .. "/" .. name }
    local script = ("echo $$ >%s/cgroup.procs; %s/%s prog run id %d data_in %s repeat %d >/dev/null; true"):format(
      cgroup.path,
      folder,
      name,
      program.id,
      packet,
      times * runs
    )
    commands[name] = { cgroup = cgroup.name, child = support.closing(bs.spawn { "sh", "-c", script }) }
  end
  function commands.run()
    commands.heavy.child:start()
    commands.light.child:start()
    commands.heavy.child:wait()
    commands.light.child:wait()
  end
  return commands
end

-- Runs `action` under several sessions at once, and gives their results under the same keys.
local function measure(open, all_options, common, action)
  local sessions, results = {}, {}
  for name, options in pairs(all_options) do
    for key, value in pairs(common) do
      options[key] = value
    end
    sessions[name] = support.closing(open(options)):start()
  end
  action()
  for name, session in pairs(sessions) do
    results[name] = session:stop():read()
    session:close()
  end
  return results
end

local function runs_by(result, field)
  local runs = {}
  for _, row in ipairs(result.rows) do
    runs[row[field] or row.key or "no key"] = row.runs
  end
  return runs
end

local function probed(workload, name)
  local object = support.closing(bs.object(support.workload(workload .. ".bpf.o"), { programs = name }))
  return programs.can_probe(object:program(name)) and object
end

describe("who pays, by probes,", function()
  it("is exact by comm, pid and cgroup, and for targets with their children", function()
    local object = probed("known", "small")
    if not object then
      return pending "this kernel refuses fentry"
    end
    local program = object:program "small"
    local commands = two_commands(program, 100)
    local results = measure(bs.counters, {
      comm = { by = "comm" },
      pid = { by = "pid" },
      cgroup = { by = "cgroup" },
      in_cgroup = { cgroup = commands.light.cgroup, by = "retval", hist = true },
      in_process = support.has_linux "5.13" and { pid = commands.heavy.child.pid } or nil,
    }, { program = program, method = "probe", events = "run-time" }, commands.run)

    assert.same({ heavy = 300, light = 100 }, runs_by(results.comm, "key"))
    assert.same({ heavy = 300, light = 100 }, runs_by(results.pid, "comm"))
    assert.equal(tostring(results.pid.rows[1].pid), results.pid.rows[1].key)
    local of_cgroups = { ["/" .. commands.heavy.cgroup] = 300, ["/" .. commands.light.cgroup] = 100 }
    assert.same(of_cgroups, runs_by(results.cgroup, "cgroup"))
    assert.same({ 100, 1 }, { results.in_cgroup.runs, #results.in_cgroup.rows })
    assert.is_nil(results.comm.rows[1].estimate)
    if results.in_process then
      assert.equal(300, results.in_process.runs)
    end
  end)

  it("is the interrupt, and not the thread that it hit", function()
    local object = probed("hooked", "on_sample")
    if not object then
      return pending "this kernel refuses fentry"
    end
    local cgroup = counting.cgroup(counting.unique_name())
    local script = ("echo $$ >%s/cgroup.procs; while :; do :; done"):format(cgroup.path)
    local busy = support.closing(bs.spawn { "sh", "-c", script }):start()
    local all_options = { comm = { by = "comm" }, in_cgroup = { cgroup = cgroup.name } }
    local common = { program = object:program "on_sample", method = "probe", events = "run-time" }
    local results = measure(bs.counters, all_options, common, function()
      bs.with(object:attach { pid = busy.pid }, function(session)
        session:start()
        support.eventually(function()
          return object:get "sampled_others" >= 20
        end, "some interrupts")
      end)
    end)
    assert.same({ ["[hardirq]"] = object:get "sampled_others" }, runs_by(results.comm, "key"))
    assert.equal(0, results.in_cgroup.runs)
  end)
end)

describe("who pays for a packet", function()
  -- Each connection is refused, by a packet of its own. The kernel delivers both while the sender is on the CPU.
  local SOURCE = [[
    sh "ip link set lo up"
    local object = bs.object(%q)
    local attached = object:attach({ device = "lo", programs = "one_hot_line" }):start()
    local session = bs.counters { program = object:program "one_hot_line", by = "comm", events = "run-time" }:start()
    local rows, sampled
    local deadline = bs.now() + 120
    repeat
      assert(bs.now() < deadline, "too few samples")
      sh "bash -c 'for i in {1..50}; do : </dev/tcp/127.0.0.1/9; done; true' 2>/dev/null"
      rows = session:read().rows
      sampled = bs.lists.filter(rows, function(row) return (row.samples or 0) >= 5 end)[1]
    until rows[1].method == "probe" or sampled
    attached:close()
    return bs.lists.map(rows, function(row) return row.key ~= "[unknown]" and row.key or nil end)
  ]]

  it("is the softirq, by any method", function()
    assert.same({ "[softirq]" }, programs.in_namespace(SOURCE:format(support.workload "sampled.bpf.o")))
  end)
end)

describe("who pays, by samples, #portable", function()
  local function assert_three_to_one(larger, smaller)
    assert.near(0.75, larger / (larger + smaller), 0.08)
  end

  it("is an estimate by comm, pid and cgroup, and for targets with their children", function()
    local program = programs.load("sampled"):program "one_hot_line"
    local runs = sampled.runs_in(program, 0.1)
    support.undisturbed(function()
      local commands = two_commands(program, runs)
      local results = measure(bs.counters, {
        pid = { by = "pid" },
        in_process = { pid = commands.heavy.child.pid },
        in_cgroup = { cgroup = commands.light.cgroup, by = "cgroup" },
      }, { program = program, method = "sample" }, commands.run)

      local by_name = runs_by(results.pid, "comm")
      assert_three_to_one(by_name.heavy, by_name.light)
      assert.near(4 * runs, results.pid.runs, 1)
      assert.near(0.75, results.pid.rows[1].share, 0.08)
      assert_three_to_one(results.in_process.runs, results.in_cgroup.runs)
      assert.same(
        { "/" .. commands.light.cgroup },
        bs.lists.sorted_keys(runs_by(results.in_cgroup, "cgroup"))
      )
      for _, result in pairs(results) do
        assert.same({ "sample", true }, { result.rows[1].method, result.rows[1].estimate })
      end
    end)
  end)

  it("labels a program's profile, and keeps only the samples of targets", function()
    local program = programs.load("sampled"):program "one_hot_line"
    support.undisturbed(function()
      local commands = two_commands(program, sampled.runs_in(program, 0.03))
      local profiles = measure(bs.oncpu, {
        all = {},
        in_process = { pid = commands.heavy.child.pid },
        in_cgroup = { cgroup = commands.light.cgroup },
      }, { program = program }, commands.run)
      local function keys(profile, by)
        return bs.lists.sorted_keys(sampled.shares(profile:group(by)))
      end
      assert.same({ "heavy", "light" }, keys(profiles.all, "comm"))
      assert.same({ "heavy" }, keys(profiles.in_process, "comm"))
      assert.same({ "/" .. commands.light.cgroup }, keys(profiles.in_cgroup, "cgroup"))
    end)
  end)

  it("is printed by stat.lua where the kernel refuses probes", function()
    local program = programs.load("sampled"):program "one_hot_line"
    local driver = { programs.driver(program, sampled.runs_in(program, 0.05)) }
    local command =
      programs.without_fentry { "stat.lua", "--prog", program.id, "--by", "comm", "-j", "--", unpack(driver) }
    local row = programs.row(support.json_lines(support.must(command)), { key = "bpftool" })
    assert.same({ "bpftool", "sample", true }, { row.comm, row.method, row.estimate })
    assert.is_true(row.samples > 0 and row.share > 0)
  end)
end)

describe("a span #portable", function()
  -- Half of the CPU time of its one request goes to calls that do little but run the program.
  local REQUEST = [[
    local comm = assert(io.open("/proc/self/comm", "w"))
    comm:setvbuf "no"
    local function for_a_while(step)
      local began = os.clock()
      repeat step() until os.clock() - began >= 0.25
    end
    bs.begin_span "request"
    for_a_while(function() comm:write "slow-rename" end)
    for_a_while(function() end)
    bs.end_span()
  ]]

  it("shows its time in a tracepoint program, by program and line", function()
    support.needs_linux "6.1"
    support.closing(programs.load("renamed"):attach()):start()
    support.undisturbed(function()
      local child = support.closing(bs.spawn { support.binary, "-e", REQUEST })
      -- By name, since this spec may be running twice.
      local reference =
        support.closing(bs.oncpu { program = "on_rename", pid = child.pid, event = "cpu-clock" })
      reference:start()
      local profile = bs.with(bs.offcpu { child = child, span = "marks", frequency = 2000 }, function(session)
        return session:run()
      end)
      local span = profile:slowest()[1]
      assert.equal("on_rename", span.programs[1].program)
      assert.matches("renamed.bpf.c:%d+$", span.programs[1].lines[1].line)
      assert.near(1, span.bpf / reference:stop():read().total, 0.3)
      -- On a busy machine, the rest of the span is mostly a wait for a CPU.
      local running = profile:filter { state = "running" }
      assert.matches("In BPF programs\n[^\n]*\n[^\n]*on_rename\n", running:summary())
    end)
  end)
end)
