-- What a profile does with the records of its spans.
local bs = require "bpfscript"
local builder = require "bpfscript.profile.builder"
local support = require "tests.support"
local typical = require "bpfscript.profile.typical"

local MS = 1e6

local function sample(name, total, span, cause)
  local state = cause and "sleeping" or "running"
  local stack = { { name = "main", kind = "user" }, { name = name, kind = "user" } }
  return {
    stack = stack,
    total = total * MS,
    span = span,
    cause = cause,
    state = state,
    comm = "shop",
    tid = 7,
  }
end

local function built(samples, about)
  local building = builder.new()
  for _, each in ipairs(samples) do
    building:add(each)
  end
  return building:finish(about)
end

local function span(number, label, began, running, blocked, nested)
  local record = { span = number, label = label, time = 100 + began / 1e3, comm = "shop", pid = 7, tid = 7 }
  record.running, record.runnable, record.blocked = running * MS, 0, blocked * MS
  record.nested = nested and nested * MS
  return record
end

-- "cart" comes first, and "pay" has "query" inside it. There are ten typical spans of 1 ms.
local function recording(host)
  local counts = { point = "uprobe:serve", slower = 50 * MS, slow = 3, nested = 1, unfinished = 2, moved = 0 }
  counts.dropped, counts.buckets = 0, { { index = 509, runs = 10 }, { index = 700, runs = 3 } }
  local fast = built({ sample("parse", 8), sample("lock", 2, nil, "futex table") }, {})
  return built({
    sample("parse", 60, 1),
    sample("lock", 80, 2, "futex table"),
    sample("parse", 10, 3),
    sample("save", 30, 3, "fsync /wal"),
  }, {
    host = host,
    extras = {
      span = { span(1, "cart", 0, 60, 0), span(2, "query\27", 110, 0, 80), span(3, "pay", 100, 10, 110, 80) },
      span_counts = { counts },
      typical = { typical.record(fast.tables) },
    },
  })
end

local function outline(profile)
  return bs.lists.map(support.all(profile:spans()), function(each)
    return { each.label, each.total / MS, each.profile.total / MS, (each.causes[1] or {}).cause }
  end)
end

local function reloaded(profile)
  return bs.load("x", { content = profile:render "pprof" })
end

local OUTLINE =
  { { "cart", 60, 60 }, { "pay", 120, 120, "futex table" }, { "query\27", 80, 80, "futex table" } }

describe("a profile with spans", function()
  it("gives each its own time and that of the spans inside it, also once it is saved", function()
    for _, profile in ipairs { recording(), reloaded(recording()), reloaded(reloaded(recording())) } do
      assert.same(OUTLINE, outline(profile))
      assert.same({ 180 * MS, 10 * MS }, { profile.total, profile:typical().total })
      assert.same(
        { 13, 3, 2 },
        { profile:span_counts().count, profile:span_counts().slow, profile:span_counts().unfinished }
      )
    end
  end)

  it("compares the mean slow span with the mean typical one", function()
    local difference = reloaded(recording()):slow_against_typical()
    assert.same({ 1 * MS, 60 * MS }, { difference.total.before, difference.total.after })
    local row = difference:filter({ state = "blocked" }):top(1, "cause")[1]
    assert.same({ "futex table", 0.2 * MS, 80 * MS / 3 }, { row.key, row.before, row.after })
    assert.matches('"suffix":"/span"', difference:render "html", 1, true)
  end)

  it("keeps the spans and the typical time that pass a filter", function()
    local kept = reloaded(recording()):filter { cause = "fsync" }
    assert.same({ { "pay", 120, 30, "fsync /wal" } }, outline(kept))
    assert.equal(0, kept:typical().total)
    assert.equal(8 * MS, recording():filter({ frame = "parse" }):typical().total)
    assert.equal(10 * MS, recording():filter({ span = 1 }):typical().total)
  end)

  it("keeps the spans of merged recordings apart, and adds up the rest", function()
    local merged = recording "one"
    for _ = 2, 20 do
      merged = merged:merge(recording "two")
    end
    merged = reloaded(merged)
    assert.same({ 20 * 13, 20 * 10 * MS }, { merged:span_counts().count, merged:typical().total })
    assert.equal(60, #merged:slowest())
    for each in merged:spans() do
      assert.equal(each.total, each.profile.total)
    end
  end)

  it("lists the slowest first, with labels as text", function()
    local rows = recording():slowest(2)
    assert.matches("pay\n.*66.7%% futex table\n.*query\\x1b\n.*and 1 more$", tostring(rows))
    local first = support.json_lines(rows:json())[1]
    assert.same(
      { "pay", "main;lock", 80 * MS },
      { first.label, first.stacks[1].stack, first.stacks[1].total }
    )
  end)

  it("is told apart from one without", function()
    local plain = built({ sample("parse", 1) }, {})
    assert.same(
      { {}, "no slow spans" },
      { support.all(plain:spans()), tostring(plain:slowest()), plain:span_counts() }
    )
    assert.matches("has no spans", support.failure(plain.slow_against_typical, plain).message)
  end)
end)

describe("a span's time in BPF programs", function()
  local function in_program(number, total, program, line)
    local each = sample("write", total, number)
    local frame =
      { kind = "bpf", name = "check", program = program, file = "lb.c", line = line, source = "loop();" }
    bs.lists.extend(each.stack, { frame, { kind = "kernel", name = "htab_map_lookup_elem" } })
    return each
  end

  it("is by program and line, with that of nested spans, and without our own probes", function()
    local profile = built({
      in_program(1, 10, "lb", 5),
      in_program(2, 30, "lb", 9),
      in_program(2, 5, "audit", 5),
      in_program(2, 20, "bpfscript_point_uprobe", 1),
      sample("parse", 35, 2),
    }, { extras = { span = { span(1, "inner", 10, 10, 0), span(2, "outer", 0, 100, 0, 10) } } })
    local outer = profile:slowest()[1]
    local lines = {
      { line = "lb.c:9", source = "loop();", total = 30 * MS },
      { line = "lb.c:5", source = "loop();", total = 10 * MS },
    }
    assert.same({ program = "lb", total = 40 * MS, lines = lines }, outer.programs[1])
    assert.same({ 45 * MS, "audit", 2 }, { outer.bpf, outer.programs[2].program, #outer.programs })
    assert.matches(
      "40.0% in BPF program lb, most at lb.c:9",
      profile:slowest():text { columns = 300 },
      1,
      true
    )
    assert.equal(45 * MS, bs.json.decode(profile:slowest(1):json()).bpf)
    assert.matches("\n40.0 ms  40.0%  lb\n30.0 ms  30.0%    lb.c:9  loop();\n", profile:summary(), 1, true)
  end)
end)
