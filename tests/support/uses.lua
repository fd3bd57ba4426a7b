-- Ordinary uses of the module, which between them reach nearly all of it. See misuse.lua.

local bs = require "bpfscript"

local function exercise(session)
  session:start():fd()
  session:poll()
  for _ in session:every(0.01, 0.02) do
    tostring(session:read())
  end
  local result = session:run(0.01)
  session:close()
  return result
end

local function with_program(build, action)
  return bs.with(bs.object(build .. "/tests/known.bpf.o"), function(object)
    return action(object:program "small", object)
  end)
end

local function sleepers(build)
  return bs.spawn { build .. "/tests/waits", "mixed" }
end

return {
  lookup = function(build)
    with_program(build, function(program)
      tostring(bs.programs({ id = program.id }, { required = true }))
      bs.program(program.id):chain()
      program:functions()
      bs.bpftool_profile({ "id", tostring(program.id), "run-time" }, { duration = 0 })
    end)
  end,
  program_counters = function(build)
    with_program(build, function(program)
      exercise(bs.counters { program = program, events = "run-time,cpu-clock" })
      pcall(function()
        exercise(bs.counters { program = program, events = "cpu-clock", hist = true, by = "retval" })
      end)
    end)
  end,
  own_session = function()
    bs.with(bs.timer("1ms", bs.now), function(timer)
      local function collect(seconds)
        return { time = { seconds = seconds } }
      end
      local function poll()
        return { timer }, bs.now() + bs.seconds "1s"
      end
      exercise(
        bs.session { title = "time", period = "1ms", collect = collect, poll = poll, result = tostring }
      )
      bs.wait({ 1, 2 }, 0)
    end)
  end,
  machine = function()
    local pid = tonumber(bs.files.read("/proc/self/stat", 4096):match "%d+")
    tostring(bs.cpus "0")
    tostring(bs.threads(pid))
    tostring(bs.cgroups({ pid = pid }, { required = true }))
    bs.cgroups { "/" }
    bs.files.status(bs.files.list("/")[1])
    bs.files.temporary_folders()
    bs.wall_clock()
    assert(not bs.terminal())
    -- The sweep has a network namespace of its own, where loopback may be down.
    pcall(function()
      bs.with(bs.serve(0, os.date, { path = "/date" }), tostring)
    end)
  end,
  watchers = function(build)
    with_program(build, function(program)
      exercise(bs.metrics { program = program, events = "run-time", forget = "1s" })
      exercise(bs.top { program = program }):json()
    end)
  end,
  program_samples = function(build)
    with_program(build, function(program, object)
      local session = bs.oncpu({ program = program, keep_code = true, frequency = 4000 }):start()
      object:run { program = "small", runs = 300000 }
      tostring(bs.annotate(exercise(session), { asm = true }))
    end)
  end,
  objects = function(build)
    with_program(build, function(_, object)
      object:set("sink", object:get "sink" + 1)
      object:run { program = "small", runs = 2, data = ("\0"):rep(64) }
      bs.with(object:runner { program = "small", data = { ("\0"):rep(64) } }, function(runner)
        runner:run(2)
        runner:time(2)
      end)
      tostring(bs.programs_in(object.path))
      tostring(bs.verify(object.path, { programs = "small", lines = true }))
      bs.with(bs.empty_program(), tostring)
    end)
    bs.with(bs.object(build .. "/examples/firewall_hashed.bpf.o", {}), function(object)
      local map = object:map "blocked"
      map:set("192.0.2.1", 1)
      for key in map:entries() do
        map:get(key)
        map:delete(key)
      end
    end)
    tostring(bs.bench(build .. "/tests/known.bpf.o", { program = "small", runs = 10, loads = 1 }))
  end,
  -- Only read, since a spoiled id is that of somebody else's map.
  running_maps = function(build)
    bs.with(bs.object(build .. "/tests/stored.bpf.o"), function(object)
      local program = object:program "count"
      object:map("routes"):set({ length = 8, address = "10.0.0.0" }, 1)
      tostring(bs.maps({ program = program.id }, { required = true }))
      program:map(".bss"):get "runs"
      for _, name in ipairs { "routes", "a_map_with_a_very_long_name", "by_cpu" } do
        local map = bs.map(program:map(name).id, {})
        for key in map:entries() do
          map:get(key)
        end
      end
      object:map("routes"):programs()
      local usage = object:map("routes"):usage()
      bs.text.bytes(usage.memory)
      bs.text.fullness(usage.share)
      tostring(bs.map_usage({ program = program.id }, { required = true }))
      exercise(bs.map_monitor { map = usage.id })
    end)
  end,
  attached_objects = function(build)
    local options = { programs = { "to_*" }, sizes = { ring = 4096, perf = 4096 } }
    bs.with(bs.object(build .. "/tests/sending.bpf.o", options), function(object)
      local session = object:attach { programs = { "to_ring" }, at = { to_ring = { "task_rename" } } }
      object:run { program = "to_ring", runs = 2 }
      object:run { program = "to_perf", runs = 2 }
      for _ in session:events("ring", "struct event", { duration = 0 }) do
        tostring(session)
      end
      for bytes in session:events("perf", { wait = false }) do
        object:decoder "struct event"(bytes)
      end
      tostring(exercise(session))
    end)
  end,
  task_counters = function(build)
    bs.with(sleepers(build), function(child)
      local tally = bs.stat.tally()
      tally:add(exercise(bs.counters { child = child, events = "cs,software/config=2/", by = "thread" }))
      local counts = tally:mean()
      tostring((counts + counts):as_one():merge(counts):mean():sum_programs():ranked())
      for row in pairs(counts:ratios()) do
        bs.stat.json(row, { { "of", row:subject() .. row:place() .. row:amount() } })
      end
      exercise(bs.counters { pid = child.pid, events = "cs:b", attr_map = "/sys/fs/bpf/misuse" })
      child:wait(0)
      child:kill(15)
    end)
    tostring(bs.events "cpu-*")
    tostring(bs.points({ "syscall:read", "uprobe:libc:getpid" }, { arguments = false }))
    bs.parse_events { "cs,faults" }
    bs.shared_events()
  end,
  traces = function(build)
    pcall(function()
      bs.with(bs.spawn { build .. "/tests/calls", "library", "2" }, function(child)
        local session =
          bs.trace { at = "syscall:getppid", fields = { n = "arg0" }, stack = true, child = child }
        local format = bs.trace_format(session, { json = true })
        for event in session:events(0.01) do
          format.line(event)
        end
        tostring(exercise(session))
      end)
    end)
  end,
  shared_counters = function()
    local session = bs.counters({ cpus = { 0 }, events = "cs:b" }):start()
    tostring(bs.shared_counters {})
    exercise(session)
  end,
  changing_cgroups = function()
    local session = bs.counters { cgroup = "/", events = "cs:b", changing_cgroups = true }
    session:set_cgroups(bs.cgroups "/")
    exercise(session)
  end,
  task_samples = function(build)
    bs.with(sleepers(build), function(child)
      tostring(exercise(bs.oncpu { child = child, event = "cpu-clock", memory = 2 ^ 22, cumulative = false }))
    end)
  end,
  waits = function(build)
    local profile = bs.with(sleepers(build), function(child)
      return exercise(bs.offcpu {
        child = child,
        wakers = true,
        timeline = true,
        threshold = 0.001,
        frequency = 99,
        memory = 2 ^ 22,
      })
    end)
    profile:save("a.pb.gz", {})
    local loaded = bs.load({ "a.pb.gz" }, {})
    tostring(
      loaded:filter({ state = "blocked" }):map({ drop = "x" }):merge(profile):group("comm"):top(1):json()
    )
    tostring(loaded:diff(profile, { totals = true }):top(3))
    bs.load("b", { content = "a;b 1\n" })
    local kept =
      loaded:filter(bs.report.conditions { pid = { "1" }, waker = { "a" }, exclude = { "idle", "comm=a" } })
    kept:group({ "waker", "stack", "func" }):json()
    loaded:causes(2):text { columns = 80, whole_stacks = true }
    loaded:summary { count = 2, idle = false, columns = 80 }
    tostring(loaded:callers "usleep")
    tostring(loaded:callees "main")
    tostring(loaded:timeline(2))
    tostring(loaded:critical_path {})
    local diagnosis = loaded:why { count = 2, holders = { profile } }
    tostring(diagnosis)
    diagnosis:text { columns = 80 }
    diagnosis:json()
    for _, format in ipairs { "folded", "perf", "svg", "html", "perfetto" } do
      loaded:render(format, {})
    end
    tostring(bs.compare("a.pb.gz", loaded, {}))
  end,
  spans = function()
    local pid = tonumber(bs.files.read("/proc/self/stat", 4096):match "%d+")
    local options =
      { pid = pid, inherit = false, span = "marks", label = "arg0", slower = "1us", memory = 2 ^ 22 }
    local profile = bs.with(bs.offcpu(options), function(session)
      session:start()
      bs.begin_span "x"
      bs.end_span()
      return session:stop():read()
    end)
    tostring(profile:spans()().profile)
    tostring(profile:slowest(1):json())
    tostring(profile:span_counts())
    tostring(profile:typical())
    tostring(profile:stuck())
    tostring(profile:slow_against_typical())
  end,
  own_profile = function()
    local frame = { name = "f", address = "0x10", mapping = { path = "/x", start = "0x0" }, line = 1 }
    local profile = bs.profile(
      { { stack = { "main", frame }, total = 2, count = 1, comm = "x", pid = 1, state = "running" } },
      {
        unit = "bytes",
        window = { start = 1, length = 1 },
        notes = { "x" },
        warnings = { "y" },
        lost = { x = 1 },
      }
    )
    profile:render "pprof"
    profile:size()
    profile:processes()
    bs.with(bs.output "grown.pb.gz", function(output)
      bs.appender(output):append(profile)
    end)
  end,
  record_files = function()
    local profile = bs.profile({ { stack = { "main" }, total = 1 } }, { window = { start = 1, length = 1 } })
    local session = bs.session({
      title = "constant",
      result = function()
        return profile
      end,
    }):start()
    local file, rotation =
      bs.record.file "b.pb.gz", bs.record.rotation("c.pb.gz", { files = 2, size = 999, age = "1d" })
    file:protect(session, "1ms")
    rotation:protect(session, "1ms")
    bs.sleep "5ms"
    bs.record.partials "b.pb.gz"
    file:save(profile)
    rotation:size()
    rotation:save(profile)
    file:close()
    rotation:close()
    session:close()
  end,
  scripts = function()
    bs.with(bs.output("out", { keep_old = true }), function(output)
      output:room()
      output:publish()
      output:start_sync()
      output:sync()
      output:print(
        bs.text.table({ ">a" }, { { bs.text.printable "é\n" } }) .. bs.json.encode({ a = 1 }, { "a" })
      )
    end)
    bs.with(bs.on_signal("USR2", bs.now), tostring)
    bs.json.decode("[1]", 1)
    bs.json.encode { [bs.integer "0xffffffff81000000"] = bs.integer(2 ^ 60) }
    bs.text.matches(bs.text.suggest("cycels", { "cycles" }), "did*")
    bs.statistics.margin(bs.statistics.mean({ 1, 2 }, { 1, 1 }), bs.statistics.trimmed_mean { 1, 2, 3 })
    local flags = bs.script.parse({ "-e", "cs", "-o", "stat" }, { name = "x", summary = "y" }, bs.stat.flags)
    bs.stat.options(flags)
    bs.script.delay(0)
    bs.stat.printer(flags):close()
    bs.sleep(0)
  end,
}
