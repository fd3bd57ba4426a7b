local bs = require "bpfscript"
local support = require "tests.support"
local waits = require "tests.support.waits"

local function chain(...)
  return support.closing(bs.spawn { support.workload "chain", ... })
end

local function record(options, ...)
  options.child, options.timeline = chain(...), true
  return waits.open(options):run()
end

-- Starting and ending take longer on a busy machine, so the sleep grows until it outweighs them. Time that
-- other work took from the path's threads does not count.
local function sleep_leads(mode)
  local path
  for _, milliseconds in ipairs { 400, 1500, 4000, 10000, 25000 } do
    local profile = record({}, mode, milliseconds)
    path = profile:critical_path()
    assert.equal(path.window.length, path.total)
    assert.is_true(path.total >= milliseconds * 1e6 and path.total <= profile.window.length)
    local sleep = path:filter { comm = "sleeper", frame = "slow_sleep", state = "sleeping" }
    local unhindered = path.total - waits.total(path, { state = "runnable" })
    -- Under emulation they take seconds, so there it is enough that the path has the sleep.
    if sleep.total >= 0.95 * (os.getenv "BPFSCRIPT_GUEST" and milliseconds * 1e6 or unhindered) then
      assert.equal(0, path:filter({ comm = "decoy", state = "sleeping" }).total)
      return
    end
  end
  error(path:summary())
end

local function timeline_bytes(profile)
  local size = 0
  for _, piece in ipairs(profile.extras.timeline) do
    size = size + piece.bytes.size
  end
  return size
end

describe("the critical path", function()
  it("leads through a mutex and a pipe to a sleep, beside idle threads", function()
    sleep_leads "pipe"
  end)

  it("leads to the sender of loopback TCP", function()
    sleep_leads "tcp"
  end)

  it("leads past timeouts that restart a wait #portable", function()
    sleep_leads "timed"
  end)

  it("of a span has the stacks of the threads that it waited for #portable", function()
    support.undisturbed(function()
      local file = support.folder() .. "/spans.pb.gz"
      record({ span = "uprobe:take_lock", event = "cpu-clock" }, "pipe", 1000):save(file)
      local profile = bs.load(file)
      local span = profile:spans()()
      local path = profile:critical_path { span = span }
      assert.equal(span.total, profile.total)
      assert.equal(span.total, path.total)
      waits.at_least(0.5e9, path, { frame = "slow_sleep", state = "sleeping" })
      local words = { "report.lua", file, "--critical-path", "--span", span.span, "--by", "comm", "-j" }
      assert.equal(#path:group "comm", #support.json_lines(support.must(support.bpfscript(words))))
      waits.at_least(0.5e9, profile:critical_path(), { frame = "slow_sleep", state = "sleeping" })
    end)
  end)

  it("names a waker outside the targets #portable", function()
    support.undisturbed(function()
      local fifo = support.folder() .. "/fifo"
      support.must { "mkfifo", fifo }
      local reader = support.start { "cat", fifo }
      support.eventually(function()
        return support.read(("/proc/%d/stat"):format(reader.pid)):find "%(cat%) S "
      end, "the reader")
      local session = waits.open { pid = reader.pid, timeline = true }
      session:start()
      support.must { "sh", "-c", 'echo >"$0"', fifo }
      local path = session:run():critical_path()
      assert.is_true(path:filter(function(sample)
        return sample.waker
          and sample.waker.comm == "sh"
          and sample.waker.stack[1].name == "[outside the targets]"
      end).total > 0)
    end)
  end)

  it("is the same from a session's intervals as from its whole #portable", function()
    local session = waits.open { child = chain("timed", 400), timeline = true }
    local file = support.folder() .. "/parts.pb.gz"
    local output = bs.output(file)
    local appender = bs.appender(output)
    session:start()
    for _ = 1, 3 do
      appender:append(session:take())
      bs.sleep(0.1)
    end
    session:run()
    appender:append(session:take())
    appender:close()
    output:close()
    local whole, joined = session:read():critical_path(), bs.load(file):critical_path()
    assert.equal(whole.total, joined.total)
    for _, comm in ipairs { "chain", "holder", "sleeper" } do
      assert.equal(whole:filter({ comm = comm }).total, joined:filter({ comm = comm }).total)
    end
  end)
end)

describe("a timeline #portable", function()
  local MEMORY = 6 * 2 ^ 20

  -- A busy machine loses more on the way, so this plays until the timeline has outgrown its memory.
  local function overflowing(options, is_enough)
    options.memory = MEMORY
    for _, trips in ipairs { 30000, 150000, 750000 } do
      local profile = record(options, "rally", trips)
      if is_enough(profile) then
        local path = profile:critical_path()
        assert.equal(path.window.length, path.total)
        return profile, path
      end
    end
    error "the timeline stayed small"
  end

  it("goes to disk when it outgrows its memory", function()
    local profile = overflowing({}, function(profile)
      return timeline_bytes(profile) > MEMORY / 12
    end)
    assert.falsy(table.concat(profile.warnings):find "lacks its first")
  end)

  it("drops its start when there is no more room, and says so", function()
    local profile, path = overflowing({ disk = 0 }, function(profile)
      return table.concat(profile.warnings):find "lacks its first [%d,]+ events, because the ceiling on disk"
    end)
    assert.is_true(timeline_bytes(profile) <= MEMORY / 12)
    assert.is_true(profile.lost.timeline > 0)
    waits.at_least(1, path, { frame = "[not recorded]" })
    waits.at_least(1, path, { state = "running" })
  end)
end)
