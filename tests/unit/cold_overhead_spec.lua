-- The cost of measuring at a program's rate, on a clock and a machine whose answers are known.
local cold_overhead = require "bpfscript.measure.programs.cold_overhead"
local support = require "tests.support"
local wait = require "bpfscript.system.wait"

-- What the empty program reads, beyond a tight loop's 50, after a pause of so many seconds.
local function excess_after(seconds)
  return 600 * math.min(seconds / 0.004, 1)
end

-- `runs_by` gives the runs up to a time. Returns the excess for each second's runs.
local function simulate(runs_by, seconds)
  local now, last_empty, subject, found = 0, 0, {}, {}
  local real_now = wait.now
  support.defer(function()
    wait.now = real_now
  end)
  wait.now = function()
    return now
  end
  local overhead = cold_overhead.new {
    runs_of = function()
      return runs_by(now)
    end,
    run_empty = function()
      local pause = now - last_empty
      last_empty = now
      return { time = 50 + excess_after(pause) }, { time = 50 }
    end,
  }
  overhead:watch(subject)
  for second = 1, seconds do
    while now < second do
      now = math.min(second, overhead:poll())
    end
    found[second] = overhead:excess(subject, runs_by(second) - runs_by(second - 1), 1).time
  end
  return found
end

local function bursts(a_second, size)
  return function(time)
    return math.floor(time * a_second) * size
  end
end

describe("the cost of measuring", function()
  for _, rate in ipairs { 1, 10, 97, 1009, 1e6 } do
    it(("is that after the program's own pause, at %d runs a second"):format(rate), function()
      assert.near(excess_after(1 / rate), simulate(bursts(rate, 1), 4)[4], 0.1 * excess_after(1 / rate) + 1)
    end)
  end

  it("is that of a tight loop for all but the first run of a burst", function()
    assert.near(600 / 100, simulate(bursts(1, 100), 4)[4], 2)
    assert.near(600 / 10, simulate(bursts(97, 10), 4)[4], 10)
  end)

  it("is not taken off a burst for the lone runs around it", function()
    local lone, burst = bursts(13, 1), bursts(1, 1000)
    local found = simulate(function(time)
      return lone(time) + burst(time + 0.3)
    end, 6)
    assert.is_true(found[6] < 40, found[6])
  end)

  it("is that of a burst, also if a window saw only its first run", function()
    for start = 0.9, 0.99, 0.001 do
      local found = simulate(function(time)
        return time < start and 0 or time < start + 0.002 and 1 or 2000
      end, 1)
      assert.is_true(found[1] < 2, ("%g for a burst at %g"):format(found[1], start))
    end
  end)

  it("follows a program that changes its rate", function()
    local found = simulate(function(time)
      return math.floor(math.min(time, 3) * 97) + (time > 3.6 and 2000 or 0)
    end, 4)
    assert.near(600, found[3], 60)
    assert.is_true(found[4] < 10, found[4])
  end)
end)
