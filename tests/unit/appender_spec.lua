local bs = require "bpfscript"
local builder = require "bpfscript.profile.builder"
local example_profiles = require "tests.support.example_profiles"
local random_profiles = require "tests.support.random_profiles"
local support = require "tests.support"

local START = 1.7e9

-- Returns the file's bytes after each append.
local function appended(profiles)
  local bytes, stages = "", {}
  local appender = bs.appender {
    write = function(_, more)
      bytes = bytes .. more
    end,
  }
  for index, profile in ipairs(profiles) do
    appender:append(profile)
    stages[index] = bytes
  end
  return stages
end

local function load(bytes)
  return bs.load("grown", { content = bytes })
end

-- The second that begins at `second`, with the parts of these waits { tid, from, to } that fall in it.
local function interval(second, waits, notes)
  local profile = builder.new()
  for _, wait in ipairs(waits) do
    local from, to = math.max(wait[2], second), math.min(wait[3], second + 1)
    if from < to then
      local part = { stack = example_profiles.stack "main;read", tid = wait[1], state = "sleeping" }
      part.total, part.time = (to - from) * 1e9, START + from
      part.unfinished = from > wait[2] or to < wait[3]
      profile:add(part)
      profile:add_wait(part)
    end
  end
  local window = { start = START + second, length = 1e9 }
  return profile:finish { host = "a", window = window, lost = { ring = 2 }, notes = notes, warnings = notes }
end

describe("profile:size", function()
  it("counts samples and long waits, and equal samples once for each profile that was merged", function()
    local profile = interval(0, { { 1, 0, 1 }, { 2, 0, 1 } })
    assert.same({ 0, 4, 8 }, { bs.profile({}):size(), profile:size(), profile:merge(profile):size() })
  end)
end)

describe("bs.appender", function()
  it("leaves the merge of everything so far after each profile", function()
    local profiles = {}
    for seed = 1, 5 do
      profiles[seed] = random_profiles.make(seed)
      profiles[seed].host = "a"
    end
    for count, bytes in ipairs(appended(profiles)) do
      local loaded, merged = load(bytes), profiles[1]:merge(unpack(profiles, 2, count))
      assert.same(support.all(merged:samples()), support.all(loaded:samples()))
      assert.same(support.all(merged:waits()), support.all(loaded:waits()))
      for _, field in ipairs { "total", "window", "lost", "notes", "warnings", "host", "method", "event" } do
        assert.same(merged[field], loaded[field], field)
      end
    end
  end)

  it("keeps the earlier profiles, with a warning, wherever the last one is cut", function()
    local server = example_profiles.server()
    local stages = appended { server, server, server }
    assert.is_true(load(stages[2]).complete)
    for length = #stages[2] + 1, #stages[3] - 1 do
      local loaded = load(stages[3]:sub(1, length))
      assert.same({ 20e9, 10e9, false }, { loaded.total, loaded.window.length, loaded.complete })
      assert.matches("incomplete", loaded.warnings[1])
    end
    assert.equal(20e9, load(stages[2] .. ("\0"):rep(4096)).total)
    local first = load(stages[1]:sub(1, -20))
    assert.same({ 0, false }, { first.total, first.complete })
  end)

  it("does not excuse an ordinary recording with something after it", function()
    local whole = example_profiles.server():render "pprof"
    assert.equal("grown is cut short", support.failure(load, whole .. whole:sub(1, 30)).message)
  end)

  it("joins the parts of a long wait, as merge does", function()
    local waits = { { 1, 0.5, 2.5 }, { 2, -1, 1.25 }, { 2, 1.5, 9 }, { 3, 1.25, 1.75 } }
    local parts = { interval(0, waits), interval(1, waits), interval(2, waits) }
    for _, whole in ipairs {
      load(appended(parts)[3]),
      parts[3]:merge(parts[1], parts[2]),
      parts[1]:merge(parts[2]):merge(parts[3]),
    } do
      local found = bs.lists.map(support.all(whole:waits()), function(wait)
        return { wait.tid, wait.time - START, wait.total / 1e9, wait.unfinished }
      end)
      assert.same({ { 2, 0, 1.25, true }, { 1, 0.5, 2 }, { 3, 1.25, 0.5 }, { 2, 1.5, 1.5, true } }, found)
      assert.same({ { start = START, length = 3e9 }, { ring = 6 } }, { whole.window, whole.lost })
    end
  end)

  it("keeps one of the notes that differ only in their figures", function()
    local parts = {}
    for second, time in ipairs { "3.1 ms", "1,200 us", "2 s" } do
      parts[second] = interval(second, {}, { time .. " of waits were lost" })
    end
    local loaded = load(appended(parts)[3])
    assert.same({ "3.1 ms of waits were lost" }, loaded.warnings)
    assert.equal(2, #loaded.notes)
    assert.matches("cover only a part", loaded.notes[2])
  end)

  it("refuses another unit, and anything after a failed write", function()
    local server = example_profiles.server()
    local appender = bs.appender(bs.output "/dev/null")
    appender:append(server)
    assert.matches(
      "in bytes",
      support.failure(appender.append, appender, bs.profile({}, { unit = "bytes" })).message
    )
    appender:append(server)
    appender = bs.appender(bs.output "/dev/full")
    assert.matches("No space", support.failure(appender.append, appender, server).message)
    assert.matches("not written whole", support.failure(appender.append, appender, server).message)
  end)
end)
