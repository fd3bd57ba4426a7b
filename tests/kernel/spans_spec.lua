-- Off-CPU recordings of spans. The workload `requests` times its own requests.
local bs = require "bpfscript"
local counting = require "tests.support.counting"
local lists = require "bpfscript.util.lists"
local support = require "tests.support"
local waits = require "tests.support.waits"

local it = support.needing_linux("6.1", it)

local SLOWER, DISK, CACHE = 50e6, 60e6, 0.2e6
local REQUESTS = support.workload "requests"
local HANDLE = ("uprobe:%s:handle"):format(REQUESTS)
local MARKED = ("uprobe:%s:begin..uprobe:%s:finish"):format(REQUESTS, REQUESTS)

---Returns the session, and a function that gives the requests as the workload saw them.
local function open(options, mode, count)
  local path = support.folder() .. "/out"
  options.child = support.closing(bs.spawn { "sh", "-c", 'exec "$@" >"$0"', path, REQUESTS, mode, count })
  return waits.open(options),
    function()
      local requests = {}
      for line in support.read(path):gmatch "[^\n]+" do
        local number, inside, around, cpu, slept =
          unpack(lists.map({ line:match(("(%d+) ?"):rep(5)) }, tonumber))
        requests[number] = { inside = inside, around = around, cpu = cpu, slept = slept }
      end
      return requests
    end
end

local function record(options, mode, count)
  local session, requests = open(options, mode, count)
  return session:run(), requests()
end

local function by_label(profile)
  local spans = {}
  for span in profile:spans() do
    assert.is_nil(spans[span.label])
    spans[span.label] = span
  end
  return spans
end

local function sum(list, field)
  local total = 0
  for _, item in pairs(list) do
    total = total + item[field]
  end
  return total
end

local function assert_parts_add_up(span)
  waits.near(span.total, span.running + span.runnable + span.blocked, 0.001)
  for _, activity in ipairs { "running", "runnable", "blocked" } do
    assert.near(span[activity], waits.total(span.profile, { state = activity }), span.total * 0.001)
  end
  assert.near(span.runnable + span.blocked, sum(span.causes, "total"), span.total * 0.001)
end

describe("the spans of a recording", function()
  it("are all the slow requests among a thousand, with their exact parts and stacks", function()
    local options =
      { span = HANDLE, label = "arg0", slower = "50ms", event = "cpu-clock", threshold = "55ms" }
    local profile, requests = record(options, "serve", 1000)
    local spans, counts = by_label(profile), profile:span_counts()
    assert.same({ 1000, 0, 0, 0 }, { counts.count, counts.nested, counts.unfinished, counts.dropped })
    for number, request in ipairs(requests) do
      local span = spans[tostring(number)]
      if request.inside >= SLOWER or request.around < SLOWER then
        assert.equal(request.inside >= SLOWER, span ~= nil, number)
      end
      if span then
        assert.is_true(request.inside <= span.total and span.total <= request.around, number)
        assert_parts_add_up(span)
        assert.same({ "requests", options.child.pid }, { span.comm, span.tid })
      end
    end
    assert.equal(#support.all(profile:spans()), counts.slow)
    assert.equal(sum(spans, "total"), profile.total)
    assert.equal(1, #profile:group "tid")

    for number = 125, 1000, 250 do
      local sleeper, worker = spans[tostring(number)], spans[tostring(number + 125)]
      -- A timer runs from before its thread has left the CPU, and the thread can be preempted in between.
      assert.is_true(sleeper.blocked > DISK / 2 and sleeper.running < worker.running)
      waits.at_least(DISK / 2, sleeper.profile, { frame = "nanosleep", state = "blocked" })
      assert.is_true(worker.running > 0.9 * DISK)
      assert.equal(0, waits.total(worker.profile, { frame = "wait_for_disk" }))
    end
    -- A recorder that is late misses the user stack of a wait, and says so.
    local missed = (profile.lost.stacks or 0) + (profile.lost.unreadable or 0)
    waits.at_least((4 - missed) * DISK / 2, profile, { frame = "wait_for_disk" })
    waits.at_least(2 * DISK, profile, { frame = "compute", state = "running" })
    assert.is_true(#support.all(profile:waits()) >= 1)
    for wait in profile:waits() do
      assert.is_number(wait.span)
    end

    local typical, fast =
      profile:typical(), lists.filter(requests, function(request)
        return request.around < SLOWER
      end)
    assert.is_true(sum(fast, "inside") <= typical.total)
    assert.is_true(typical.total + profile.total <= sum(requests, "around"))
    assert.equal(0, waits.total(typical, { frame = { "compute", "wait_for_disk" } }))
    waits.at_least(typical:filter({ state = "blocked" }).total / 2, typical, { frame = "wait_for_cache" })
    local median = lists.median(lists.map(requests, function(request)
      return request.inside
    end))
    assert.is_true(counts.histogram.p50 > 0.98 * median and counts.histogram.p999 > DISK * 0.98)
  end)

  it("nest in a recursion, and the profile has their time once #portable", function()
    local profile = record({ span = ("uprobe:%s:descend"):format(REQUESTS), label = "arg0" }, "recurse", 3)
    local spans, counts = by_label(profile), profile:span_counts()
    assert.same({ 3, 3, 2 }, { counts.count, counts.slow, counts.nested })
    assert.equal(spans["3"].total, profile.total)
    for depth = 1, 3 do
      assert.is_true(spans[tostring(depth)].total >= depth * DISK)
      assert_parts_add_up(spans[tostring(depth)])
    end
  end)

  it("nest between two points, and a slow one has the stacks of the typical ones in it", function()
    local profile = record({ span = MARKED, label = "arg0", slower = "50ms" }, "nest", 100)
    local spans, counts = by_label(profile), profile:span_counts()
    assert.same({ 101, 100, 0 }, { counts.count, counts.nested, counts.unfinished })
    assert.is_true(spans["0"].total >= spans["1"].total + DISK + 99 * CACHE)
    assert.equal(spans["0"].total, profile.total)
    assert_parts_add_up(spans["0"])
    waits.at_least(1, spans["0"].profile, { frame = "wait_for_cache" })
    assert.equal(0, waits.total(spans["1"].profile, { frame = "wait_for_cache" }))
  end)

  it("that never end are counted, and lend their time to no other #portable", function()
    local profile = record({ span = MARKED, label = "arg0" }, "fail", 300)
    local spans, counts = by_label(profile), profile:span_counts()
    assert.same({ 150, 150, 0 }, { counts.count, counts.unfinished, counts.nested })
    for number = 2, 300, 2 do
      assert_parts_add_up(spans[tostring(number)])
    end
    assert.equal(0, waits.total(profile, { frame = "stay_idle" }))
    assert.matches("150 spans showed no end", table.concat(profile.notes, "\n"))
  end)

  it("that are stuck at the end keep their wait, apart from the rest #portable", function()
    local options = { span = MARKED, slower = "50ms" }
    local session = open(options, "hang", 1):start()
    support.eventually(function()
      return session:read():span_counts().count == 1 and waits.asleep(options.child.pid)
    end, "the second request")
    bs.sleep "100ms"
    assert.equal(0, session:read():stuck().total)
    local path = support.folder() .. "/stuck.pb.gz"
    session:stop():read():save(path)
    local profile = bs.load(path)
    assert.same({ 1, 0 }, { profile:span_counts().unfinished, waits.total(profile, { frame = "pause" }) })
    assert.equal(1, #profile:stuck():group "tid")
    waits.at_least(SLOWER, profile:stuck(), { tid = options.child.pid, state = "sleeping", frame = "pause" })
    local report = support.run(support.bpfscript { "report.lua", "--spans", path })
    assert.matches("Still waiting inside a span at the end: .*pause", report.stdout)
    assert.matches("1 thread still waited inside a span", report.stderr)
    assert.not_matches("no causes", support.run(support.bpfscript { "why.lua", "--input", path }).stderr)
  end)

  it("begin anew at each hit, where a point is the kernel's #portable", function()
    local span = ("uprobe:%s:begin..syscall:exit_group"):format(REQUESTS)
    local profile = record({ span = span, label = "arg0" }, "fail", 10)
    assert.same({ "10" }, lists.sorted_keys(by_label(profile)))
    assert.equal(9, profile:span_counts().unfinished)
  end)

  it("take bounded memory when all are slow, and say what was dropped #portable", function()
    local profile = record({ span = MARKED, label = "arg0", memory = 1.5 * 2 ^ 20 }, "flood", 5000)
    local counts, kept = profile:span_counts(), support.all(profile:spans())
    assert.same({ 5000, 5000, 5000 }, { counts.count, counts.slow, #kept + counts.dropped })
    assert.is_true(#kept > 0 and #kept < 200)
    assert.same({ counts.dropped, false }, { profile.lost.spans, profile.complete })
    -- A recorder that gets no CPU loses them in the ring instead.
    local warnings = table.concat(profile.warnings, "\n")
    local was_late = warnings:find "ring full" ~= nil
    assert.is_true(was_late or warnings:find "slow spans could not be kept singly" ~= nil, warnings)
    assert.is_true(profile.total >= DISK and profile.total > sum(kept, "total"))
    -- Spans that were preempted can raise the bar, but only to twice their own length.
    assert.is_true(was_late or profile:slowest(1)[1].total >= DISK / 2)
  end)

  it("are forgotten with the rest of the past #portable", function()
    local session = open({ span = HANDLE, last = "200ms" }, "serve", 1e9):start()
    local recent = support.eventually(function()
      local profile = session:read()
      local first = profile:spans()()
      return first and first.span > 1 and profile
    end, "the first span to be forgotten")
    assert.equal(sum(support.all(recent:spans()), "total"), recent.total)
  end)

  it("are each in one interval, and the intervals add up #portable", function()
    local session = open({ span = HANDLE, label = "arg0", slower = "50ms" }, "serve", 375)
    local parts = support.all(session:every "50ms")
    local whole, merged = session:read(), parts[1]:merge(unpack(parts, 2))
    assert.same(whole:span_counts(), merged:span_counts())
    assert.same({ whole.total, whole:typical().total }, { merged.total, merged:typical().total })
    assert.same(lists.sorted_keys(by_label(whole)), lists.sorted_keys(by_label(merged)))
    for _, part in ipairs(parts) do
      assert.equal(sum(by_label(part), "total"), part.total)
    end
  end)

  it("are only those of the target cgroup #portable", function()
    local name = "/" .. counting.unique_name()
    local procs = counting.cgroup(name).path .. "/cgroup.procs"
    local session = waits.open({ cgroup = name, span = HANDLE }):start()
    support.must { REQUESTS, "serve", "7" }
    support.must { "sh", "-c", 'echo $$ >"$0" && exec "$@"', procs, REQUESTS, "serve", "5" }
    local profile = session:stop():read()
    assert.same({ 5, name }, { profile:span_counts().count, profile:group("cgroup")[1].key })
  end)

  it("can be marked by the program that records them #portable", function()
    local pid = tonumber(support.read("/proc/self/stat"):match "%d+")
    local session = waits.open { pid = pid, inherit = false, span = "marks" }
    for _, label in ipairs { "first", "second" } do
      bs.begin_span "before the start"
      session:start()
      bs.end_span()
      bs.begin_span(label)
      bs.sleep "20ms"
      bs.end_span()
      bs.begin_span "open at the stop"
      session:stop()
    end
    local profile = session:read()
    assert.same({ "first", "second" }, lists.sorted_keys(by_label(profile)))
    assert.is_true(profile.total >= 40e6)
    assert.equal(2, profile:span_counts().unfinished)
  end)

  it("refuse what makes no span #portable", function()
    local function refusal(options)
      return tostring(select(2, pcall(bs.offcpu, options)))
    end
    assert.matches("has no end, so it is no span", refusal { span = "tracepoint:sched:sched_process_exec" })
    assert.matches("label needs span", refusal { label = "arg0" })
    assert.matches("cannot be combined with cpus", refusal { span = HANDLE, cpus = 0 })
    assert.matches("needs a process or a command", refusal { span = "marks" })
    assert.matches("label", refusal { span = HANDLE, label = "nothing_known" })
  end)
end)

describe("record.lua --span and report.lua #portable", function()
  local function run(words)
    return support.run(support.bpfscript(words))
  end

  it("list the slow requests, and compare them with the typical ones", function()
    local path = support.folder() .. "/spans.pb.gz"
    local recorded = run {
      "record.lua",
      "--off-cpu",
      "-o",
      path,
      "--span",
      "uprobe:handle",
      "--label",
      "str(arg1)",
      "--slower",
      "50ms",
      "--",
      REQUESTS,
      "serve",
      "250",
    }
    assert.matches("%d+ slow of 250 spans", recorded.stderr)
    local function report(...)
      local result = run { "report.lua", path, ... }
      assert.equal(0, result.status, result.stderr)
      return result.stdout
    end
    local listing = report "--spans"
    assert.matches("^%d+ of 250 spans took 50.0 ms or more %(uprobe:handle%)\n  p50 ", listing)
    assert.matches("GET /125 \\x1b[1m<b>", listing, 1, true)
    local objects = {}
    for _, object in ipairs(support.json_lines(report("--spans", "-j"))) do
      objects[object.label] = object
      assert.equal(object.total, sum(object.stacks, "total"))
    end
    local sleeper = objects["GET /125 \27[1m<b>"]
    assert.is_table(objects["GET /250 \27[1m<b>"])
    assert.equal(
      sleeper.total,
      sum(support.json_lines(report("--span", tostring(sleeper.span), "-j")), "total")
    )
    assert.matches("^%S+ %a+/span typical, .- slow: %+.*compute", report "--against-typical")
    assert.matches("compute", report("--against-typical", "--format", "svg"))
  end)

  it("refuse flags that do not go together", function()
    for complaint, words in pairs {
      ["--span needs --off-cpu"] = { "--span", HANDLE },
      ["--slower needs --span"] = { "--off-cpu", "--slower", "5" },
      ["--span cannot be combined with -C"] = { "--off-cpu", "--span", HANDLE, "-C", "0" },
    } do
      local result = run(lists.extend({ "record.lua", "-o", support.folder() .. "/x" }, words))
      assert.equal(2, result.status)
      assert.matches(complaint, result.stderr, 1, true)
    end
  end)
end)
