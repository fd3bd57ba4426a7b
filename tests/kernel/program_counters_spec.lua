local bs = require "bpfscript"
local programs = require "tests.support.programs"
local support = require "tests.support"

local own_pid = tonumber(support.read("/proc/self/stat"):match "^%d+")

for _, method in ipairs { "stats", "probe" } do
  local function spec(name, body)
    it(name, function()
      local object = programs.load "known"
      if method == "probe" and not programs.can_probe(object:program "empty") then
        pending "this kernel refuses fentry"
      end
      body(object)
    end)
  end

  describe("counting a program by method " .. method, function()
    spec("gives exact runs, and a corrected time below the raw one", function(object)
      local result = programs.count(object, "large", 3000, { method = method })
      local row = programs.row(result, { event = "run-time" })
      assert.same({ 3000, method, 0 }, { result.runs, result.method, result.lost })
      assert.is_true(row.per_run > 0 and row.per_run < row.raw_per_run)
      assert.near(row.per_run * 3000, result.counts["run-time"], 1)
    end)

    spec("takes more off runs that come one by one than off those of a tight loop", function(object)
      local options = { program = object:program "large", method = method, events = "run-time" }
      local session = support.closing(bs.counters(options)):start()
      local function taken_off()
        local row = session:take().rows[1]
        return row.raw_per_run - row.per_run
      end
      object:run { program = "large", runs = 20000 }
      local tight, began = taken_off(), bs.now()
      support.eventually(function()
        -- After a minute the session calibrates again, which by itself can give a larger figure.
        assert(bs.now() - began < 50, "no larger correction")
        for _ = 1, 20 do
          object:run { program = "large" }
          bs.sleep(0.01)
        end
        return taken_off() > tight + 1
      end, "a larger correction")
    end)

    spec("keeps programs apart, and says which did not run", function(object)
      local chosen = { object:program "small", object:program "large", object:program "empty" }
      local session =
        support.closing(bs.counters { program = chosen, method = method, events = "run-time" }):start()
      object:run { program = "small", runs = 7 }
      object:run { program = "large", runs = 11 }
      local result, runs = session:read(), {}
      for _, row in ipairs(result.rows) do
        runs[row.program.name] = row.runs
      end
      assert.same({ small = 7, large = 11, empty = 0 }, runs)
      assert.equal("did not run", result.rows[1].reason)
      assert.not_matches("tail call", tostring(result))
    end)

    spec("counts nothing while it is stopped, and adds up over starts", function(object)
      local session = support.closing(bs.counters { program = object:program "small", method = method })
      for _, step in ipairs { "read", "start", "read", "stop", "start" } do
        session[step](session)
        object:run { program = "small", runs = 10 }
      end
      assert.equal(30, session:stop():read().runs)
    end)

    spec("runs beside another session on the same program", function(object)
      local other = support.closing(bs.counters { program = object:program "small", method = method }):start()
      assert.equal(100, programs.count(object, "small", 100, { method = method }).runs)
      object:run { program = "small", runs = 50 }
      assert.equal(150, other:read().runs)
    end)

    spec("lets a program go that only two sessions hold", function(object)
      local program = object:program "small"
      for _ = 1, 2 do
        support.closing(bs.counters { program = program, method = method, events = "run-time" }):start()
      end
      object:close()
      support.eventually(function()
        return not programs.is_loaded(program.id)
      end, "the program to go")
    end)

    spec("follows a reload, and lets the old program go", function(object)
      local options = { program = { name = "spiky", pid = own_pid }, method = method, events = "run-time" }
      local old, next_interval = object:program "spiky", support.closing(bs.counters(options)):every(0.01)
      object:run { program = "spiky", runs = 5 }
      object:close()
      local reloaded = programs.load "known"
      reloaded:run { program = "spiky", runs = 3 }
      local before, after = unpack(next_interval().rows)
      assert.same({ old.id, 5 }, { before.program.id, before.runs })
      assert.equal(reloaded:program("spiky").id, after.program.id)
      -- Statistics were on when the new program was loaded; a probe came too late for its first runs.
      assert.same(method == "stats" and { 3 } or { 0, true }, { after.runs, after.gap })

      support.eventually(function()
        return next_interval() and not programs.is_loaded(old.id)
      end, "the old program to go")
      reloaded:run { program = "spiky", runs = 9 }
      assert.equal(9, next_interval().runs)
    end)

    spec("follows a reload without intervals, and keeps the old program's runs", function(object)
      local options = { program = { name = "spiky", pid = own_pid }, method = method, events = "run-time" }
      local session, old = support.closing(bs.counters(options)):start(), object:program "spiky"
      -- It is idle at a collection, and then runs and goes before the next.
      session:take()
      object:run { program = "spiky", runs = 1000 }
      object:close()
      local reloaded = programs.load "known"
      support.eventually(function()
        return not programs.is_loaded(old.id)
      end, "the old program to go")
      support.eventually(function()
        return method == "stats" or programs.is_probed(reloaded:program "spiky")
      end, "the new one to be probed")
      reloaded:run { program = "spiky", runs = 1000 }
      assert.equal(2000, session:stop():read().runs)
    end)

    spec("follows an interface, and stops at a program that has left it", function(object)
      local result = programs.in_namespace(
        [[
          local object = bs.object(arg[1])
          local function attach(name)
            sh("bpftool net attach xdpgeneric id %d dev v0 overwrite", object:program(name).id)
          end
          sh "ip link add v0 type veth"
          attach "small"
          local session = bs.counters { program = "dev:v0", method = arg[2], events = "run-time" }:start()
          object:run { program = "small", runs = 1000 }
          attach "large"
          repeat bs.sleep(0.01) until session.collector.subjects.list[2]
          object:run { program = "large", runs = 1000 }
          object:run { program = "small", runs = 7 }
          attach "small"
          session:read()
          object:run { program = "small", runs = 500 }
          local runs = {}
          for _, row in ipairs(session:stop():read().rows) do
            runs[row.program.name .. " " .. row.program.attach] = row.runs
          end
          return runs
        ]],
        object.path,
        method
      )
      assert.same({ ["small xdp:v0"] = 1500, ["large xdp:v0"] = 1000 }, result)
    end)

    spec("leaves no descriptor behind", function(object)
      programs.count(object, "small", 1, { method = method })
      local before = support.open_descriptors()
      programs.count(object, "small", 1, { method = method })
      assert.equal(before, support.open_descriptors())
    end)
  end)
end

describe("a program that is reloaded without end #portable", function()
  local RELOADS = 130

  -- Takes an interval after each reload. Returns the runs in all intervals, and the session.
  local function reload(forget)
    local function load()
      return support.closing(bs.object(support.workload "named.bpf.o"))
    end
    local first = load()
    local selector = { name = first:program().name, pid = own_pid }
    local session = bs.counters { program = selector, method = "stats", forget = forget }
    support.closing(session):start()
    local runs = 0
    for _ = 1, RELOADS do
      local object = load()
      object:run { runs = 3 }
      runs = runs + session:take().runs
      object:close()
    end
    -- An idle program ends once nothing holds it, and a session of another process on all programs may.
    support.eventually(function()
      return #session:take().rows == 1
    end, "the programs to be unloaded")
    return runs, session
  end

  local function subjects_in_totals(session)
    local count = 0
    for _ in pairs(session.past.totals.subjects) do
      count = count + 1
    end
    return count
  end

  it("has its oldest instances merged into one, and no run lost", function()
    local runs, session = reload(false)
    local whole = session:read()
    assert.same({ 3 * RELOADS, 3 * RELOADS }, { runs, whole.runs })
    -- The one that is loaded, the merged one, and the latest hundred.
    assert.same({ 102, 102 }, { #whole.rows, subjects_in_totals(session) })
  end)

  it("leaves the totals with `forget`, once an interval has shown its runs", function()
    local runs, session = reload(true)
    local whole = session:read()
    assert.same({ 3 * RELOADS, 0 }, { runs, whole.runs })
    assert.same({ 1, 1 }, { #whole.rows, subjects_in_totals(session) })
  end)
end)

describe("choosing a method", function()
  it("takes probes where they work, and statistics elsewhere", function()
    local object = programs.load "known"
    local expected = programs.can_probe(object:program "small") and "probe" or "stats"
    assert.equal(expected, programs.count(object, "small", 1, { events = "run-time" }).method)
    assert.is_true(not support.guest or expected == "probe")
  end)

  it("takes statistics by itself where the kernel refuses probes", function()
    local program = programs.load("known"):program "small"
    local words = { "stat.lua", "--prog", program.id, "-e", "run-time", "-j", programs.driver(program, 20) }
    local result = support.run(programs.without_fentry(words))
    local row = support.json_lines(result.stdout .. result.stderr)[1]
    assert.same({ "stats", 20 }, { row.method, row.runs })
  end)

  it("takes statistics for all programs, and never touches the sysctl", function()
    local object, switch = programs.load "known", "/proc/sys/kernel/bpf_stats_enabled"
    local before = support.read(switch)
    local session = support.closing(bs.counters { program = "all", events = "run-time" }):start()
    object:run { program = "small", runs = 4 }
    assert.equal(before, support.read(switch))
    local result = session:read()
    for _, row in ipairs(result.rows) do
      -- Other people's callbacks and freplace programs have no statistics.
      assert.is_true(row.method == "stats" or row.callback or row.program.type == "ext")
      assert.is_true(row.program.id ~= object:program("small").id or row.runs == 4)
    end
    assert.is_true(#result.rows >= #object.programs)
  end)

  it("takes statistics for a program without BTF, and says why a probe cannot", function()
    local path = support.folder() .. "/bare.o"
    local source =
      support.write(path .. ".c", '__attribute__((section("xdp"))) int bare(void *p) { return 2; }')
    support.must { "clang", "-target", "bpf", "-O2", "-c", source, "-o", path }
    local object = support.closing(bs.object(path))
    local result = programs.count(object, "bare", 20, { events = "run-time" })
    assert.same({ "stats", 20 }, { result.method, result.runs })
    local failure = support.failure(programs.count, object, "bare", 1, { method = "probe" })
    local has_probes = programs.can_probe(programs.load("known"):program "small")
    assert.matches(has_probes and "it has no BTF" or "refuses fentry", failure.message)
  end)

  it("probes a newcomer once it runs, and misses no run meanwhile", function()
    local first = programs.load "known"
    if not programs.can_probe(first:program "small") then
      pending "this kernel refuses fentry"
    end
    local options = { program = { name = "small", pid = own_pid }, events = "run-time,cpu-clock" }
    local session, later = support.closing(bs.counters(options)):start(), programs.load "known"
    session:read()
    assert.is_false(programs.is_probed(later:program "small"))
    later:run { program = "small", runs = 100 }
    session:read()
    assert.is_true(programs.is_probed(later:program "small"))
    later:run { program = "small", runs = 100 }
    local clock = session:read().rows[4]
    assert.same({ 200, "probe" }, { clock.runs, clock.method })
    assert.near(clock.raw_per_run * 200, clock.raw, 1)
  end)

  it("goes on with a warning when its pin becomes something else", function()
    local object, pin = programs.load "known", "/sys/fs/bpf/changes_" .. own_pid
    support.must { "bpftool", "prog", "pin", "id", object:program("small").id, pin }
    local session = support.closing(bs.counters { program = pin, events = "run-time" }):start()
    assert(os.remove(pin) and require("lfs").mkdir(pin))
    support.defer(function()
      os.remove(pin)
    end)
    object:run { program = "small", runs = 10 }
    local result = session:read()
    assert.equal(10, result.runs)
    assert.matches("^the selector cannot be followed: ", result.warnings[1])
  end)

  for _, way in ipairs { "replace", "fill" } do
    it(("takes statistics where a probe cannot be attached (%s)"):format(way), function()
      local object = programs.load "known"
      local program = object:program "small"
      if not programs.can_probe(program) then
        pending "this kernel refuses fentry"
      end
      local _ = way == "fill" and programs.attach(way, program) or programs.replace(program, "small")
      local result = programs.count(object, "small", 20, { events = "run-time" })
      assert.same({ "stats", 20 }, { result.method, result.runs })
    end)
  end

  it("refuses what needs probes, with the reason, where the kernel refuses them", function()
    local program = programs.load("known"):program "small"
    local script = [[
      local failures = {}
      for key, value in pairs { method = "probe", hist = true, by = "cpu", func = "small", duty = 1 } do
        local _, failure = pcall(bs.counters, { program = tonumber(arg[1]), [key] = value })
        failures[key] = { kind = failure.kind, message = failure.message }
      end
      print(bs.json.encode(failures))
    ]]
    local failures = bs.json.decode(support.must(programs.without_fentry { "-e", script, program.id }))
    for _, key in ipairs { "method", "hist", "by", "func", "duty" } do
      local failure = failures[key]
      assert.equal("unsupported", failure.kind)
      assert.matches(
        key == "method" and "^this kernel refuses" or key .. ". needs probes: this kernel refuses",
        failure.message
      )
    end
  end)

  it("refuses statistics for events that they do not have", function()
    local options =
      { program = programs.load("known"):program "small", method = "stats", events = "cpu-clock" }
    assert.matches("run%-time only", support.failure(bs.counters, options).message)
  end)
end)
