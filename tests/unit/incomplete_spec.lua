-- That `complete` survives what is done to a result, and how the gate heeds it. See also kernel/losses_spec.lua.
local bs = require "bpfscript"
local counts = require "bpfscript.counts"
local support = require "tests.support"

local function file(content)
  return support.write(support.folder() .. "/input", content)
end

local function gate(before, after)
  return bs.compare(before, after, { fail_above = "5%" })
end

-- 100,000 samples in all. `program` and `without_stack` are the shares in a BPF program and under [lost].
local function profile(total, about, program, without_stack)
  local samples = {}
  local function add(frame, share)
    if share > 0 then
      table.insert(samples, { stack = { frame }, total = total * share, count = 1e5 * share })
    end
  end
  add({ name = "lb", kind = "bpf", program = "lb" }, program or 0)
  add({ name = "[lost]", kind = "marker" }, without_stack or 0)
  add("main", 1 - (program or 0) - (without_stack or 0))
  return bs.profile(samples, about)
end

describe("an incomplete profile", function()
  for name, about in pairs { warning = { warnings = { "it\npaused" } }, loss = { lost = { ring = 2 } } } do
    it(("with a %s stays so, whatever is done to it"):format(name), function()
      local whole, partial = profile(100), profile(100, about)
      local loaded = bs.load("a recording", { content = partial:render "pprof" })
      local filtered, mapped = partial:filter { frame = "main" }, partial:map { drop = "x" }
      for _, each in ipairs { partial, loaded, filtered, mapped, whole:merge(partial), bs.profile({}, partial) } do
        assert.same({ false, about.warnings or {}, partial.gap }, { each.complete, each.warnings, each.gap })
        assert.same(each.warnings, each.notes)
      end
      assert.is_false(whole:diff(partial).complete or partial:diff(whole):filter({}).complete)
      assert.is_true(whole:merge(whole):diff(whole).complete)
    end)
  end

  it("is not made by a note, whatever its words", function()
    local saved = profile(100, { notes = { "no [lost] here" } }):render "pprof"
    assert.is_true(bs.load("a recording", { content = saved }).complete)
  end)

  it("is recognized in a recording of the first release", function()
    local old = bs.load "tests/unit/fixtures/format-1.pb.gz"
    assert.same({ false, { "2 stacks found the ring full" } }, { old.complete, old.warnings })
    assert.is_nil(old.gap)

    -- That release wrote no comment on gaps, and throttling only as a note.
    local note = "the kernel paused sampling 3 times for interrupting too often, so totals are too low"
    local saved = file(profile(100, { notes = { note, "too few samples" } }):render "pprof")
    local content =
      support.must({ "sh", "-c", 'gzip -d <"$0" | LC_ALL=C sed "s/gap: no/xxx: no/" >"$0.pb"', saved })
    local throttled = bs.load(saved .. ".pb")
    assert.same(
      { "", false, true, { note } },
      { content, throttled.complete, throttled.gap, throttled.warnings }
    )
  end)
end)

describe("a gate on recordings", function()
  local GAP = { warnings = { "the kernel paused sampling" } }

  it("neither passes nor fails what a gap may have decided", function()
    local result = gate(profile(100), profile(90, GAP))
    assert.equal("cannot compare total: incomplete after: an unknown amount is missing", result.summary)
    assert.same({ "error", false }, { result.verdict, result.complete })
    assert.same({ "the recording after is incomplete: the kernel paused sampling" }, result.warnings)
    assert.matches("incomplete before", gate(profile(50, GAP), profile(100)).summary)
  end)

  it("keeps a verdict that the gap can only strengthen", function()
    assert.equal("regressed", gate(profile(100), profile(120, GAP)).verdict)
    assert.equal("pass", gate(profile(100, GAP), profile(100)).verdict)
    assert.equal("pass", bs.compare(profile(100), profile(90, GAP)).verdict)
  end)

  it("allows for as many samples as the totals lack", function()
    assert.equal("pass", gate(profile(100), profile(100, { lost = { samples = 4000 } })).verdict)
    assert.equal("error", gate(profile(100), profile(100, { lost = { samples = 6000 } })).verdict)
  end)

  it("judges exact totals in spite of lost stacks, and a program unless it could hide there", function()
    local function verdicts(without_stack)
      local after = profile(100, { lost = { samples = 1e5 * without_stack } }, 0.5, without_stack)
      local rows = gate(profile(100, {}, 0.5), after).rows
      return { rows[1].verdict, rows[2].verdict }
    end
    assert.same({ "same", "same" }, verdicts(0.01))
    assert.same({ "same", "error" }, verdicts(0.25))
  end)
end)

describe("a gate on counts", function()
  local function program(per_run, more)
    local format = '{"counter-value": "1", "event": "cycles", "prog": "lb", "runs": 1000, "per-run": %d%s}\n'
    return file(format:format(per_run, more and ", " .. more or ""))
  end

  it("lets a few lost runs decide nothing", function()
    local result = gate(program(100), program(101, '"lost": 10'))
    assert.same({ "pass", "incomplete after: 10 runs lost" }, { result.verdict, result.rows[1].reason })
    assert.equal("regressed", gate(program(100, '"lost": 10'), program(110)).verdict)
  end)

  for reason, inputs in pairs {
    ["incomplete after: 200 runs lost"] = { { 100 }, { 100, '"lost": 200' } },
    ["incomplete before: 200 runs lost"] = { { 100, '"lost": 200' }, { 110 } },
    ["incomplete after: a gap, in which runs may have been missed"] = { { 100 }, { 50, '"gap": true' } },
    ["incomplete after: its row says so"] = { { 100 }, { 50, '"complete": false' } },
  } do
    it("exits with 1 and says " .. reason, function()
      local words = { "diff.lua", program(unpack(inputs[1])), program(unpack(inputs[2])), "--fail-above=5%" }
      local result = support.run(support.bpfscript(words))
      assert.equal(1, result.status)
      assert.matches("bpfscript: cannot compare cycles of lb: " .. reason .. "\n", result.stderr, 1, true)
    end)
  end

  it("learns of a loss in one run through the mean and -j, for the rows that it bears on", function()
    local function run(warning)
      local rows = bs.lists.map({ "cs", "faults" }, function(event)
        return { event = event, status = "counted", value = 10, enabled = 1, running = 1 }
      end)
      rows[2].warning = warning
      return counts.new {
        rows = rows,
        seconds = 1,
        method = "plain",
        notes = { warning },
        warnings = { warning },
      }
    end
    local function saved(result)
      return file(table.concat(bs.lists.map(result.rows, bs.stat.json), "\n"))
    end
    local mean = (run "CPU 1 came online" + run()):mean()
    assert.same({ false, { "CPU 1 came online" } }, { mean.complete, mean.warnings })
    local rows = gate(saved(run()), saved(mean)).rows
    assert.same({ "same", "error" }, { rows[1].verdict, rows[2].verdict })
    assert.equal("incomplete after: CPU 1 came online", rows[2].reason)
  end)
end)
