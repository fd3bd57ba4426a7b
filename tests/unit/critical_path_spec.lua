local bs = require "bpfscript"
local support = require "tests.support"
local timelines = require "tests.support.timelines"

local function path_of(threads, options)
  return timelines.milliseconds(timelines.profile(threads):critical_path(options))
end

local function build()
  return timelines.profile {
    {
      tid = 1,
      comm = "make",
      { "running", 0, 4, frame = "plan" },
      { "sleeping", 4, 30, by = 3, frame = "wait" },
      { "running", 30, 31 },
      { "sleeping", 31, 98, by = 2, queued = 2, frame = "wait" },
      { "running", 98, 100, by = "exit" },
    },
    {
      tid = 2,
      comm = "slow",
      { "starting", 2, 3, by = 1 },
      { "running", 3, 50, frame = "parse" },
      { "uninterruptible", 50, 80, by = "interrupt", frame = "read", cause = 'read "a"\n\255.c' },
      { "running", 80, 97, by = "exit" },
    },
    { tid = 3, comm = "quick", { "starting", 3, 4, by = 1 }, { "running", 4, 30, by = "exit" } },
  }
end

local BUILD_PATH = {
  ["make running plan"] = 4,
  ["make queued [unsampled]"] = 2,
  ["slow queued [unsampled]"] = 1,
  ["slow running parse"] = 63,
  ["slow uninterruptible read < [interrupt]"] = 30,
}

describe("a critical path", function()
  it("follows wake-ups and forks back from the end, and adds up to the elapsed time", function()
    local path = build():critical_path()
    assert.same(BUILD_PATH, timelines.milliseconds(path))
    assert.same({ 100e6, 100e6, true }, { path.total, path.window.length, path.complete })
    local wait = path:waits()()
    assert.same({ 30e6, "slow" }, { wait.total, wait.comm })
    assert.near(1e9 + 0.05, wait.time, 1e-6)
    assert.matches(
      "^100 ms of critical path.-Processes on the path\n[^\n]*\n[^\n]* 2  slow\n",
      path:summary()
    )
  end)

  it("is the same after saving, merging with itself and filtering", function()
    local loaded = bs.load("x", { content = build():render "pprof" })
    assert.same(BUILD_PATH, timelines.milliseconds(loaded:critical_path()))
    assert.same(BUILD_PATH, timelines.milliseconds(loaded:merge(loaded):critical_path()))
    assert.equal(100e6, loaded:filter({ comm = "make" }):critical_path().total)
    for _, format in ipairs { "pprof", "folded", "perf", "html", "svg", "perfetto" } do
      assert.is_true(#loaded:critical_path():render(format) > 100)
    end
  end)

  it("can be of another process or thread, from its start to its end", function()
    assert.equal(27e6, build():critical_path({ pid = 3 }).total)
    assert.equal(95e6, build():critical_path({ tid = 2 }).total)
    assert.equal("not_found", support.failure(build().critical_path, build(), { pid = 9 }).kind)
    assert.error_matches(function()
      build():critical_path { pid = 1, tid = 1 }
    end, "only one of")
  end)

  it("divides a wait without a stack among the stacks of its bucket alone", function()
    local worker = {
      tid = 2,
      comm = "b",
      { "sleeping", 0, 30, by = "interrupt", frame = "first", shared = true },
      { "sleeping", 30, 40, by = "interrupt", frame = "second", shared = true },
      { "sleeping", 40, 90, by = "interrupt", frame = "elsewhere", shared = true, bucket = 1 },
      { "sleeping", 90, 190, by = "interrupt", frame = "long" },
      { "sleeping", 190, 192, by = 1 },
      { "sleeping", 192, 200, by = "interrupt" },
    }
    local main = { tid = 1, comm = "a", { "running", 0, 192 }, { "sleeping", 192, 200, by = 2 } }
    assert.same({
      ["a running [running]"] = 192,
      ["b sleeping first < [interrupt]"] = 6,
      ["b sleeping second < [interrupt]"] = 2,
    }, path_of { main, worker })
  end)

  it("gives timeouts that only restart a wait to whoever ends it", function()
    local thread = {
      tid = 1,
      comm = "a",
      { "sleeping", 0, 20, by = "timer", frame = "nap", site = 2 },
      { "sleeping", 20, 50, by = "timer", frame = "poll" },
      { "running", 50, 51 },
      { "preempted", 51, 60 },
      { "sleeping", 60, 100, by = { tid = 9, comm = "server" }, frame = "poll" },
    }
    local path = timelines.profile({ thread }):critical_path()
    assert.same({
      ["a sleeping nap < [timer]"] = 20,
      ["a sleeping poll < server"] = 70,
      ["a running [running]"] = 1,
      ["a preempted [unsampled]"] = 9,
    }, timelines.milliseconds(path))
    assert.matches("for 70.0 ms %(70.0%%%) the path waits for threads outside the targets", path.notes[1])
  end)

  it("follows a lock's holder when the last wait for it happens to time out too", function()
    local function timed_out(from, to)
      return {
        "sleeping",
        from,
        to,
        by = "timer",
        frame = "lock",
        cause = "futex x",
        holder = { pid = 1, tid = 2 },
      }
    end
    local holder = {
      tid = 2,
      pid = 1,
      comm = "b",
      { "sleeping", 0, 60, by = "timer", frame = "poll" },
      { "sleeping", 60, 90, by = 3, frame = "poll" },
      { "running", 90, 95 },
    }
    local source = { tid = 3, comm = "c", { "running", 0, 95, frame = "work" } }
    local waiter = {
      tid = 1,
      comm = "a",
      { "running", 0, 10 },
      timed_out(10, 50),
      timed_out(50, 90),
      { "running", 90, 100 },
    }
    assert.same({ ["a running [running]"] = 20, ["c running work"] = 80 }, path_of { waiter, holder, source })

    local gives_up = { tid = 1, comm = "a", timed_out(0, 90), { "running", 90, 100 } }
    assert.same(
      { ["a running [running]"] = 10, ["a sleeping lock < [timer]"] = 90 },
      path_of { gives_up, holder }
    )
  end)

  it("stays with a timer after which the thread woke another", function()
    local ticker = {
      tid = 2,
      comm = "ticker",
      { "sleeping", 0, 40, by = "timer", frame = "tick" },
      { "sleeping", 40, 80, by = "timer", frame = "tick" },
      { "running", 80, 81 },
      { "sleeping", 81, 100, by = 1, frame = "tick" },
    }
    local main = { tid = 1, comm = "a", { "sleeping", 0, 81, by = 2 }, { "running", 81, 100 } }
    assert.equal(80, path_of({ main, ticker })["ticker sleeping tick < [timer]"])
  end)

  it("has an unrelated waker only for as long as it was waited for", function()
    local main = { tid = 1, comm = "a", { "running", 0, 60 }, { "sleeping", 60, 100, by = 2 } }
    local other =
      { tid = 2, comm = "b", { "sleeping", 0, 50, by = "interrupt", frame = "idle" }, { "running", 50, 100 } }
    assert.same({ ["a running [running]"] = 60, ["b running [running]"] = 40 }, path_of { main, other })
  end)

  it("ends in a deadlock", function()
    local function stuck(tid, other)
      local wait =
        { "sleeping", 0, 100, by = "open", frame = "lock", cause = "futex x", holder = { pid = other } }
      return { tid = tid, comm = "t" .. tid, wait }
    end
    assert.same({ ["t2 sleeping lock"] = 100 }, path_of { stuck(1, 2), stuck(2, 1) })
  end)

  it("shows lost events, hidden switches and missing wakers, and warns of them", function()
    local thread = {
      tid = 1,
      comm = "a",
      { "running", 0, 10, by = "unseen" },
      { "sleeping", 30, 60, by = 7, frame = "read" },
      { "sleeping", 60, 100, frame = "poll", site = 2 },
    }
    local path = timelines.profile({ thread }):critical_path()
    assert.same({
      ["a [unseen switch]"] = 10,
      ["a [not recorded]"] = 20,
      ["a sleeping read < [not recorded]"] = 30,
      ["a sleeping poll < [unknown waker]"] = 40,
    }, timelines.milliseconds(path))
    assert.equal(3, #path.warnings)
    assert.is_false(path.complete)
  end)

  it("is refused without a timeline, and with those of two recordings", function()
    local plain = bs.profile {}
    assert.matches("--timeline", support.failure(plain.critical_path, plain).hint, 1, true)
    local other = timelines.profile({ { tid = 1, comm = "a", { "running", 0, 1 } } }, { session = 2 })
    assert.matches("several recordings", support.failure(plain.critical_path, build():merge(other)).message)
  end)

  it("of a damaged timeline is refused, or still adds up", function()
    local profile = build()
    local record = profile.extras.timeline[1]
    local bytes, refused = record.bytes, 0
    for position = 1, #bytes do
      for _, byte in ipairs { "\0", "\3", "\149", "\255" } do
        record.bytes = bytes:sub(1, position - 1) .. byte .. bytes:sub(position + 1)
        local path, failure = bs.errors.try(profile.critical_path, profile)
        if failure then
          refused = refused + 1
          assert.is_true(failure.kind == "bad_data" or failure.kind == "not_found")
        else
          assert.equal(path.window.length, path.total)
          assert.truthy(bs.json.decode(profile:render "perfetto"))
        end
      end
    end
    assert.is_true(refused > 0)
  end)
end)

describe("the format perfetto", function()
  it("has the states, wake-ups, exits and names of threads, and their text stays text", function()
    local found = {}
    for _, event in ipairs(bs.json.decode(build():render "perfetto").traceEvents) do
      found[("%s %s %d %g"):format(event.ph, event.name, event.tid, event.ts / 1000)] = event
    end
    local read = found["X uninterruptible 2 50"]
    assert.same({ cause = 'read "a"\n\239\191\189.c', ["woken by"] = "[interrupt]" }, read.args)
    assert.equal(30000, read.dur)
    assert.equal("slow/2", found["X queued 1 96"].args["woken by"])
    assert.equal(found["s wake-up 2 96"].id, found["f wake-up 1 96"].id)
    assert.equal(found["s fork 1 2"].id, found["f fork 2 2"].id)
    assert.equal("slow", found["M thread_name 2 0"].args.name)
    assert.truthy(found["i exit 3 30"])
    assert.equal("perfetto", bs.format_of "build.perfetto.json")
  end)

  it("has only the steps of a critical path", function()
    local total = 0
    for _, event in ipairs(bs.json.decode(build():critical_path():render "perfetto").traceEvents) do
      total = total + (event.dur or 0)
    end
    assert.equal(100000, total)
  end)
end)
