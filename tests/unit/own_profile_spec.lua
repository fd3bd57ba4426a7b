local bs = require "bpfscript"
local support = require "tests.support"

local function totals(profile, by)
  local found = {}
  for _, row in ipairs(profile:group(by or "stack")) do
    found[row.key] = row.total
  end
  return found
end

local function samples_of(profile)
  local samples = {}
  for sample in profile:samples() do
    samples[#samples + 1] = sample
  end
  return samples
end

local function reloaded(profile, format)
  local path = support.folder() .. "/profile"
  profile:save(path, { format = format })
  return bs.load(path)
end

local function heap(factor)
  return bs.profile({
    { stack = { "main", "parse" }, total = 3000 * factor, comm = "shop", pid = 7, tid = 8 },
    { stack = { "main", { name = "kmalloc", kind = "kernel" } }, total = 500, count = 4 },
    { stack = { "main", { name = "parse" } }, total = 1000 * factor, comm = "shop", pid = 7, tid = 8 },
  }, { unit = "bytes", event = "allocations" })
end

describe("bs.profile", function()
  it("adds up equal samples, whether their frames are names or tables", function()
    local profile = heap(1)
    assert.same({ 4500, 6, 2 }, { profile.total, profile.count, #samples_of(profile) })
    assert.same({ ["main;parse"] = 4000, ["main;kmalloc"] = 500 }, totals(profile))
    assert.equal(4000, profile:filter({ comm = "shop" }).total)
    assert.equal(4000, heap(2):diff(profile):top(1)[1].change)
    assert.equal(9000, profile:merge(profile).total)
  end)

  it("shares nothing with the tables that it was given", function()
    local frame, about = { name = "f" }, { notes = { "one" }, window = { length = 1 } }
    local sample = { stack = { frame }, total = 1 }
    local profile = bs.profile({ sample }, about)
    assert.same({ stack = { { name = "f" } }, total = 1 }, sample)
    frame.name, sample.stack[2], about.notes[1], about.window.length = "g", "h", "two", 2
    assert.same({ { f = 1 }, { "one" }, { length = 1 } }, { totals(profile), profile.notes, profile.window })
  end)

  it("names a unit of the caller's own in each output", function()
    local profile = heap(1)
    assert.matches("^BYTES.*\n4,000 +88.9%%", tostring(profile))
    assert.matches("^4,500 bytes of allocations", profile:summary())
    assert.matches("^BYTES", tostring(profile:callees()))
    for _, format in ipairs { "html", "svg" } do
      assert.matches("Where the bytes went.*4,500 bytes", profile:render(format))
      assert.matches("4,500 before, 8,500 bytes after", heap(2):diff(profile):render(format))
    end
    assert.equal("shop;main;parse 4000\n[none];main;kmalloc_[k] 500\n", profile:render "folded")
    assert.equal("bytes", reloaded(profile, "pprof").unit)
  end)

  it("keeps any time in nanoseconds", function()
    for unit, expected in pairs { ms = 1.5e6, seconds = 1.5e9, nanoseconds = 1.5 } do
      local profile = reloaded(bs.profile({ { stack = { "f" }, total = 1.5 } }, { unit = unit }), "pprof")
      assert.same({ "nanoseconds", expected }, { profile.unit, profile.total })
    end
    assert.equal("nanoseconds", bs.profile({}).unit)
  end)

  it("stores all that it is told in a recording", function()
    local about = {
      unit = "packets",
      event = "drops",
      method = "mine",
      host = "web1",
      window = { start = 1.7e9, length = 2e9 },
      notes = { "two\nlines" },
      lost = { ["ring full"] = 3 },
    }
    local mapping = { path = "/bin/x", build_id = "ab", start = "0x1000", limit = "0x2000", offset = "0x0" }
    local frame = { name = "f", address = "0x1234", mapping = mapping, file = "x.c", line = 3 }
    local waker = { stack = { "wake" }, comm = "w", pid = 1, tid = 1 }
    local sample =
      { stack = { frame }, total = 0.25, pid = 0, cgroup = "/a", state = "sleeping", waker = waker }
    local profile = bs.profile({ sample }, about)
    local loaded = reloaded(profile, "pprof")
    assert.same(samples_of(profile), samples_of(loaded))
    for field, value in pairs(about) do
      assert.same(value, loaded[field])
    end
  end)

  it("takes the samples and the description of another profile", function()
    local loaded = bs.load "tests/unit/fixtures/format-1.pb.gz"
    local again = bs.profile(samples_of(loaded), loaded)
    assert.same(totals(loaded), totals(again))
    assert.same({ loaded.window, loaded.lost, loaded.count }, { again.window, again.lost, again.count })
  end)

  it("prints and saves hostile names, empty stacks and no samples", function()
    local samples = { { stack = {}, total = 1 }, { stack = { "zero" }, total = 0 } }
    for _, name in ipairs { "", " ", "a;b", "--", "#", "\0", "\27[2J", "a\nb 1", "\255", "</script>", "%s%n" } do
      samples[#samples + 1] = { stack = { name, name }, total = 2, comm = name, cgroup = name }
    end
    local hostile = bs.profile(samples, { unit = "<b>\27%s", event = "\27", notes = { "<b>\27" } })
    for _, profile in ipairs { hostile, bs.profile {}, bs.profile { samples[1] } } do
      local difference = profile:diff(profile:filter { comm = "#" })
      for _, shown in ipairs { profile, profile:summary(), profile:callers(), difference } do
        assert.not_matches("[%z\27]", tostring(shown))
      end
      for _, format in ipairs { "html", "svg" } do
        assert.not_matches("[%z\27]", profile:render(format) .. difference:render(format))
      end
      assert.not_matches("<b>", profile:render "svg")
      assert.matches("^PERFILE2", profile:render "perf")
      assert.equal(profile.total, reloaded(profile, "pprof").total)
    end
    assert.equal(23, reloaded(hostile, "folded").total)
  end)

  it("writes folded stacks that load although every leaf ends in a number", function()
    local sizes = bs.profile { { stack = { "size 64" }, total = 3 }, { stack = { "size 128" }, total = 4 } }
    assert.same({ ["size\\x2064"] = 3, ["size\\x20128"] = 4 }, totals(reloaded(sizes, "folded")))
  end)

  it("names the sample and the field that is wrong", function()
    local good = { stack = { "f" }, total = 1 }
    local function with(field, value)
      local sample = { stack = { "f" }, total = 1 }
      sample[field] = value
      return sample
    end
    for _, case in ipairs {
      { "f", "expected table, got string" },
      { with("total", nil), "total is missing" },
      { with("stack", nil), "stack is missing" },
      { with("total", -1), "total: expected a number from 0" },
      { with("total", 0 / 0), "total: expected number, got nan" },
      { with("total", 1 / 0), "total: expected a number from 0" },
      { with("total", "1"), "total: expected number, got string" },
      { with("count", -1), "count: expected a number from 0" },
      { with("pid", 2 ^ 32), "pid: expected a number from 0" },
      { with("tid", 1.5), "tid: expected integer" },
      { with("state", "idle"), "state: expected one of running" },
      { with("totl", 1), "unknown field 'totl' (did you mean total?)" },
      { with("stack", { "f", nil, "g" }), "stack: expected a list, but item 2 is nil" },
      { with("stack", { "f", 0 / 0 }), "frame 2: expected a name or a table, got number" },
      { with("stack", { {} }), "frame 1: name is missing" },
      { with("stack", { { name = "f", kind = "jit" } }), "frame 1: kind: expected one of" },
      { with("stack", { { name = "f", address = "12" } }), "frame 1: address: expected an address" },
      { with("stack", { { name = "f", mapping = {} } }), "frame 1: mapping: path is missing" },
      { with("waker", { stack = { true } }), "waker: frame 1: expected a name" },
    } do
      local _, message = pcall(bs.profile, { good, case[1] })
      assert.matches("bs.profile: sample 2: " .. case[2], message, 1, true)
    end
    assert.matches("samples: expected a list", select(2, pcall(bs.profile, good)))
    local huge = with("total", 2 ^ 62)
    assert.matches("the sum of the totals", select(2, pcall(bs.profile, { huge, huge })))
  end)

  it("names the part of the description that is wrong", function()
    for expected, about in pairs {
      ["unknown field 'units'"] = { units = "bytes" },
      ["unit is empty"] = { unit = "" },
      ["window: length is missing"] = { window = { start = 1 } },
      ["window: start: expected a number from 0"] = { window = { start = 1.7e18, length = 1 } },
      ["note 1: expected"] = { notes = { 1 } },
      ["a key of lost"] = { lost = { 3 } },
      ["lost: ring: expected number"] = { lost = { ring = "3" } },
    } do
      assert.matches("bs.profile: about: " .. expected, select(2, pcall(bs.profile, {}, about)), 1, true)
    end
  end)
end)
