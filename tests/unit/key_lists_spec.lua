local bs = require "bpfscript"
local example_profiles = require "tests.support.example_profiles"
local support = require "tests.support"
local timed_threads = require "tests.support.timed_threads"

local function woken(thread, seconds, tid)
  local waker = { comm = "db", pid = tid, tid = tid, stack = example_profiles.stack "main;release" }
  return {
    thread,
    seconds,
    "futex row, woken by db/" .. tid,
    by = { tid, tid },
    stack = "main;lock",
    waker = waker,
  }
end

local function database()
  return timed_threads.profile {
    woken("db/1/1", 4, 7),
    woken("db/2/2", 2, 8),
    { "db/2/2", 1, "poll, woken by cron/9", by = { 5, 9 }, stack = "main;listen", at = 1 },
    { "log/3/3", 3, "fsync /wal", state = "uninterruptible", stack = "main;flush", at = 2 },
  }
end

local function figures(rows)
  return bs.lists.map(rows, function(row)
    return ("%s: %g"):format(row.key, (row.total or row.change) / 1e9)
  end)
end

describe("a thread that had several names", function()
  it("goes by the one with most of its time, in any order", function()
    local before, after = { "gcc/5/5", 1.5, "running" }, { "cc1/5/5", 1, "running" }
    local waiting, helper = { "cc1/5/5", 1, "timer" }, { "helper/5/6", 2.25, "running" }
    for _, list in ipairs { { helper, before, after, waiting }, { after, waiting, before, helper } } do
      local profile = timed_threads.profile(list)
      for _, by in ipairs { "tid", "pid", { "tid", "cgroup" }, { "pid", "stack" } } do
        assert.equal("cc1", profile:filter({ tid = 5 }):group(by)[1].comm)
      end
      assert.equal("cc1", profile:group("pid")[1].comm)
    end
  end)
end)

describe("a waker", function()
  it("has its id in a summary", function()
    assert.matches("100.0% woken by db/7 and 1 other: release <- main\n", database():summary(), 1, true)
  end)

  it("has a row of its own, also if only a cause names it", function()
    local rows = database():group "waker"
    assert.same({ "db: 4", "[none]: 3", "db: 2", "cron: 1" }, figures(rows))
    assert.matches("  db/7\n.*  db/8\n.*  cron/9$", tostring(rows))
    assert.matches('"waker_pid":5,"waker_tid":9}$', rows:json())
    assert.equal("db: 6", figures(database():group "waker_comm")[1])
  end)

  it("is matched by its name in a difference", function()
    local before = timed_threads.profile { woken("db/1/1", 1, 70) }
    assert.equal("db: 5", figures(database():diff(before, { totals = true }):group "waker")[1])
  end)

  it("is a filter", function()
    for waker, seconds in pairs { db = 6, [7] = 4, ["db/8"] = 2, cron = 1, [5] = 1, ["cron/7"] = 0 } do
      assert.equal(seconds * 1e9, database():filter({ waker = waker }).total, waker)
    end
  end)
end)

describe("a filter's exclude", function()
  it("drops what meets any one of its conditions, from samples and from long waits", function()
    local kept = database():filter { exclude = { frame = "flush", waker = { 7, 8 } } }
    assert.same({ "main;listen: 1" }, figures(kept:group "stack"))
    assert.same({ 1, "db" }, { #kept:timeline(), kept:timeline()[1].comm })
  end)

  it("keeps exactly what the same condition drops", function()
    local profile = database():merge(example_profiles.server())
    for name, value in pairs {
      comm = "db",
      tid = 2,
      state = "blocked",
      cause = "",
      frame = "serve",
      prog = "filter",
    } do
      local kept, dropped = profile:filter { [name] = value }, profile:filter { exclude = { [name] = value } }
      assert.is_true(kept.total > 0 and dropped.total > 0, name)
      assert.equal(profile.total, kept.total + dropped.total, name)
    end
  end)

  it("takes no times", function()
    assert.error_matches(function()
      database():filter { exclude = { from = 1 } }
    end, "exclude: unknown option 'from'")
  end)
end)

describe("grouping by several keys", function()
  it("gives a row for each combination", function()
    local rows = database():group { "comm", "tid" }
    assert.same({ "db, 1: 4", "db, 2: 3", "log, 3: 3" }, figures(rows))
    assert.same({ { "db", 1 }, 0.4 }, { rows[1].keys, rows[1].share })
    assert.matches("COMM  TID\n4.00 s +40.0%% +100  db    1\n", tostring(rows))
  end)

  it("adds up as a filter and one key do, with keys of stacks too", function()
    local profile = example_profiles.server()
    for _, by in ipairs { "func", "frame", "line", "stack", "helper", "state" } do
      for first, value in pairs { comm = "server", prog = by ~= "frame" and "filter" or nil } do
        local found = bs.lists.map(profile:group { by, first }, function(row)
          return row.keys[2] == value and { key = row.keys[1], total = row.total } or nil
        end)
        local expected, actual = figures(profile:filter({ [first] = value }):group(by)), figures(found)
        table.sort(expected)
        table.sort(actual)
        assert.same(expected, actual, by .. " " .. first)
      end
    end
    local all, two = profile:group { "prog", "stack" }, profile:top(2, { "prog", "stack" })
    assert.equal(tostring(all:top(2)), tostring(two))
  end)

  it("takes functions, and differences", function()
    local function is_long(sample)
      return sample.total > 2e9
    end
    assert.same(
      { "db, true: 4", "db, false: 3", "log, true: 3" },
      figures(database():group { "comm", is_long })
    )
    assert.equal("true, lock: 4", figures(database():group { is_long, "func" })[1])
    local diff = example_profiles.server({ parse = 2 }):diff(example_profiles.server(), { totals = true })
    assert.same({ "server, parse: 2" }, figures(diff:top(1, { "comm", "func" })))
    assert.matches('^{"comm":"server","func":"parse","before":', diff:top(1, { "comm", "func" }):json())
  end)

  it("explains a list that is wrong", function()
    for message, by in pairs {
      ["is empty"] = {},
      ["got thread"] = { "comm", "thread" },
    } do
      assert.error_matches(function()
        database():group(by)
      end, message)
    end
    assert.equal("usage", support.failure(database().group, database(), { "frame", "stack" }).kind)
  end)
end)
