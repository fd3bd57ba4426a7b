local bs = require "bpfscript"
local ffi = require "ffi"
local support = require "tests.support"

ffi.cdef [[
  int own_session_pipe(int *) __asm__("pipe");
  long own_session_write(int, const char *, size_t) __asm__("write");
  int own_session_close(int) __asm__("close");
]]

local function open_pipe()
  local ends = ffi.new "int[2]"
  assert.equal(0, ffi.C.own_session_pipe(ends))
  return support.closing {
    descriptor = ends[0],
    fill = function()
      ffi.C.own_session_write(ends[1], "x", 1)
    end,
    close = function()
      ffi.C.own_session_close(ends[0])
      ffi.C.own_session_close(ends[1])
    end,
  }
end

-- A session that collects whatever was put in `box.news`, and whose results are their arguments.
local function open(options)
  local box = { calls = {} }
  options = options or {}
  options.title = "a box"
  options.collect = options.collect
    or function()
      local news = box.news
      box.news = nil
      return news
    end
  function options.result(totals, window, is_interval)
    return { totals = totals, window = window, is_interval = is_interval }
  end
  for _, name in ipairs { "start", "stop", "close" } do
    options[name] = function()
      table.insert(box.calls, name)
    end
  end
  return support.closing(bs.session(options)), box
end

describe("bs.session", function()
  it("adds up what is collected, and keeps the intervals apart from the totals", function()
    local session, box = open()
    session:start()
    box.news = { a = 1, deep = { b = 10 }, seen = false }
    assert.same({ a = 1, deep = { b = 10 }, seen = false }, session:read().totals)
    box.news = { a = 2, deep = { c = 5 }, seen = true }
    local first = session:take()
    assert.same({ a = 3, deep = { b = 10, c = 5 }, seen = true }, first.totals)
    box.news = { deep = { b = 1 } }
    assert.same({ deep = { b = 1 } }, session:take().totals)
    box.news = { a = 4 }
    local whole = session:read()
    assert.same({ a = 7, deep = { b = 11, c = 5 }, seen = true }, whole.totals)
    assert.same({ a = 4 }, session:take().totals)
    assert.same({ true, false }, { first.is_interval, whole.is_interval })
  end)

  it("gives results that share nothing with it or with the collector", function()
    local session, box = open()
    local news = { deep = { b = 1 } }
    session:start()
    box.news = news
    local first = session:take()
    news.deep.b, first.totals.deep.c = 100, 100
    box.news = { deep = { b = 2 } }
    assert.same({ deep = { b = 2 } }, session:take().totals)
    assert.same({ deep = { b = 3 } }, session:read().totals)
    assert.equal(1, first.totals.deep.b)
  end)

  it("forgets each interval without `cumulative`", function()
    local session, box = open { cumulative = false }
    session:start()
    box.news = { a = 1 }
    session:take()
    box.news = { a = 2 }
    assert.same({ a = 2 }, session:read().totals)
  end)

  it("gives parts that add up to the whole, and forgets them only when it is asked to", function()
    local session, box = open { cumulative = false }
    session:start()
    local function take(news, options)
      box.news = { a = news }
      return session:take(options).totals.a
    end
    assert.equal(1, take(1, { keep = true }))
    assert.equal(3, take(2, { keep = true, whole = true }))
    assert.equal(4, take(4, { keep = true }))
    assert.equal(15, take(8))
    assert.equal(16, take(16))
  end)

  it("collects only while it runs, and once more as it stops", function()
    local session, box = open()
    box.news = { early = 1 }
    assert.same({ totals = {}, window = { length = 0 }, is_interval = false }, session:read())
    box.news = { a = 1 }
    session:start():start():stop()
    box.news = { late = 1 }
    assert.same({ a = 1 }, session:read().totals)
    session:start():close()
    session:close()
    assert.same({ "start", "stop", "start", "stop", "close" }, box.calls)
  end)

  it("has windows that add up, and leave out the time for which it was stopped", function()
    local session, began = open(), bs.now()
    local length = 0
    for interval in session:every(0.01, 0.03) do
      length = length + interval.window.length
    end
    local ran = bs.now() - began
    bs.sleep(0.05)
    local window = session:read().window
    assert.near(length, window.length, 10)
    assert.is_true(window.length >= 0.03e9 and window.length <= ran * 1e9)
    assert.near(os.time(), window.start, 60)
  end)

  it("gives no extra interval on a machine that has been up for years", function()
    local wait = require "bpfscript.system.wait"
    local now, real_now, real_block = 2 ^ 26, wait.now, wait.block
    support.defer(function()
      wait.now, wait.block = real_now, real_block
    end)
    function wait.now()
      return now
    end
    function wait.block(goal)
      now = goal.deadline + 1e-4
      return "deadline"
    end
    for tenths = 1, 9 do
      local intervals = 0
      for _ in open():every(0.1, tenths / 10) do
        intervals = intervals + 1
      end
      assert.equal(tenths, intervals)
    end
  end)

  it("names a key whose values change their type", function()
    for _, values in ipairs { { 1, {} }, { {}, 1 }, { true, 1 }, { 1, true } } do
      local session, box = open()
      box.news = { deep = { bytes = values[1] } }
      session:start():read()
      box.news = { deep = { bytes = values[2] } }
      assert.error_matches(function()
        session:read()
      end, ("the total of 'bytes' is a %s, so a %s"):format(type(values[1]), type(values[2])))
    end
  end)

  it("collects in each period until it has finished", function()
    local calls = 0
    local result = open({
      period = "1ms",
      collect = function(seconds)
        calls = calls + 1
        return { calls = 1, seconds = seconds }
      end,
      finished = function()
        return calls >= 5
      end,
    }):run()
    assert.equal(calls, result.totals.calls)
    assert.is_true(result.totals.seconds >= 0.005)
  end)

  it("starts its command, and ends with it", function()
    local child = support.closing(bs.spawn { "sh", "-c", "exit 3" })
    open({ child = child }):run()
    assert.equal(3, child.status)
  end)

  it("wakes a host's loop for its descriptors, and for the timers inside it", function()
    local pipe, ticks, timer = open_pipe(), 0, nil
    local session = open {
      poll = function()
        return { pipe.descriptor, timer }
      end,
    }
    local descriptor = session:start():fd()
    local function is_readable(seconds)
      return require("bpfscript.core.wait").poll({ descriptor }, seconds)[descriptor] == true
    end
    assert.is_false(is_readable(0))
    timer = support.closing(bs.timer("1ms", function()
      ticks = ticks + 1
    end))
    while ticks < 3 do
      session:poll()
      assert.is_true(is_readable(60))
    end
    timer:close()
    session:poll()
    assert.is_false(is_readable(0))
    pipe.fill()
    assert.is_true(is_readable(0))
  end)

  it("names what is wrong with its options and its functions' results", function()
    assert.error_matches(function()
      bs.session { title = "x", result = print, colect = print }
    end, "unknown option 'colect'.*collect")
    assert.error_matches(function()
      bs.session { title = "x" }
    end, "result: expected function, got nil")
    assert.error_matches(function()
      bs.session({ title = "x", result = function() end }):read()
    end, "result: expected it to return a value")
    local circle = {}
    circle.itself = circle
    for news, complaint in pairs {
      [{ name = "text" }] = "the value of 'name': expected number or boolean or table, got string",
      [{ ratio = 0 / 0 }] = "the value of 'ratio'.*got %-?nan",
      [circle] = "nested more than 100 deep",
    } do
      local session, box = open()
      box.news = news
      assert.error_matches(function()
        session:run(0)
      end, complaint)
      assert.same({ "start", "stop" }, box.calls)
    end
  end)
end)

describe("bs.timer", function()
  it("fires during other waits, though it was dropped, and not once it is closed", function()
    local pipe, ticks, kept = open_pipe(), 0, setmetatable({}, { __mode = "v" })
    kept[1] = bs.timer("1ms", function()
      ticks = ticks + 1
      if ticks == 3 then
        kept[1]:close()
        pipe.fill()
      end
    end)
    collectgarbage()
    assert.equal(pipe.descriptor, bs.wait(pipe.descriptor, 60))
    bs.sleep(0.01)
    assert.equal(3, ticks)
  end)

  it("is not entered again while its function waits, and may start another", function()
    local pipe, depth, deepest = open_pipe(), 0, 0
    local timer
    timer = support.closing(bs.timer("1ms", function()
      depth = depth + 1
      deepest = math.max(deepest, depth)
      bs.sleep(0.01)
      depth = depth - 1
      timer:close()
      support.closing(bs.timer("1ms", pipe.fill))
    end))
    assert.equal(pipe.descriptor, bs.wait(pipe.descriptor))
    assert.equal(1, deepest)
  end)
end)

describe("bs.wait", function()
  it("gives the descriptor that is readable, or nil when the time is up", function()
    local quiet, filled = open_pipe(), open_pipe()
    assert.is_nil(bs.wait({ quiet.descriptor, filled.descriptor }, 0.01))
    filled.fill()
    assert.equal(filled.descriptor, bs.wait { quiet.descriptor, filled.descriptor })
    assert.error_matches(function()
      bs.wait(-1)
    end, "bs.wait: %-1 is not a descriptor")
  end)
end)

describe("bs.errors", function()
  it("raises a table that `try` catches, and lets a bug through", function()
    local _, failure = bs.errors.try(bs.errors.raise, "limit", "too many", "ask for fewer")
    assert.is_true(bs.errors.is(failure, "limit"))
    assert.equal("too many (ask for fewer)", tostring(failure))
    assert.error_matches(function()
      bs.errors.try(bs.errors.raise, "limits", "too many")
    end, "kind: expected one of")
  end)
end)
