local bs = require "bpfscript"
local support = require "tests.support"

local function wait(comm, seconds, cause, holder)
  return {
    stack = { "main", "wait" },
    comm = comm,
    state = "sleeping",
    total = seconds * 1e9,
    cause = cause,
    holder = holder,
  }
end

local function shop()
  return bs.profile {
    wait("worker", 3, "futex table_lock, held by logger/12", { pid = 10, tid = 12 }),
    wait("main", 1, "futex table_lock, held by logger/12", { pid = 10, tid = 12 }),
    wait("logger", 2, "read pipe:[88], other end cc1/99", { pid = 99 }),
    wait("worker", 1, "timer"),
    { stack = { "main" }, comm = "main", state = "running", total = 3e9 },
  }
end

local function keys_of(rows)
  return bs.lists.map(rows, function(row)
    return row.key
  end)
end

local function saved(profile)
  local path = support.folder() .. "/causes.pb.gz"
  profile:save(path)
  return path
end

describe("the causes of a profile", function()
  it("are a key for grouping and filtering", function()
    local groups = shop():group "cause"
    assert.same({ "futex table_lock, held by logger/12", 4e9 }, { groups[1].key, groups[1].total })
    assert.same({ "[none]", 3e9 }, { groups[2].key, groups[2].total })
    assert.equal(2e9, shop():filter({ cause = "pipe:[88]" }).total)
    assert.equal(5e9, shop():filter({ cause = { "^futex", "timer" } }).total)
    assert.equal(7e9, shop():filter({ cause = "" }).total)
  end)

  it("lead the report, and follow each stack", function()
    local report = support.must(support.bpfscript { "report.lua", saved(shop()), "--top", "2" })
    local expected = [[
Largest causes
  TIME  SHARE  COUNT  LONGEST  THREAD             CAUSE
4.00 s  40.0%      2           worker and 1 more  futex table_lock, held by logger/12
2.00 s  20.0%      1           logger             read pipe:[88], other end cc1/99
and 1 more

Largest waits
]]
    assert.matches(expected, report, 1, true)
    assert.matches("worker +wait <%- main\n +75.0%% futex table_lock, held by logger/12\n", report)
  end)

  it("are chosen with --cause", function()
    local words = { "report.lua", saved(shop()), "--cause", "lock, held", "--by", "comm", "-j" }
    local rows = support.json_lines(support.must(support.bpfscript(words)))
    assert.same({ "worker", 3e9, "main", 2 }, { rows[1].comm, rows[1].total, rows[2].comm, #rows })
  end)

  it("leave folded stacks as they are without them", function()
    local expected = "worker;main;wait 4000000000\nmain;main;wait 1000000000\n"
    assert.equal(expected, shop():filter({ cause = { "futex", "timer" } }):render "folded")
  end)
end)

describe("causes in a difference", function()
  local RUNS = {
    { "futex lock, held by w/12", "futex lock, held by w/345", "futex lock, held by w" },
    { "futex 0x7f12a0, held by w/12", "futex 0x55e0, held by w/345", "futex 0x*, held by w" },
    { "futex libc.so.6+0x1d3c60", "futex libc.so.6+0x1d3c60", "futex libc.so.6+0x1d3c60" },
    { "read pipe:[88], other end cc1/12", "read pipe:[9], other end cc1/345", "read pipe, other end cc1" },
    {
      "file lock /base/5/12, held by db/12",
      "file lock /base/5/12, held by db/345",
      "file lock /base/5/12, held by db",
    },
    { "CPU taken by kworker/u4:1/12 in /", "CPU taken by kworker/0:2/345 in /", "CPU taken by kworker in /" },
    { "CPU taken by job/12 in /a/12", "CPU taken by job/345 in /a/12", "CPU taken by job in /a/12" },
    {
      "read tcp 10.0.0.7:40000 -> 10.0.0.2:5432",
      "read tcp 10.0.0.9:40000 -> 10.0.0.2:5432",
      "read tcp *:* -> 10.0.0.2:5432",
    },
    {
      "read tcp [::1]:2001 -> [::1]:6379",
      "read tcp [::1]:2002 -> [::1]:6379",
      "read tcp [::1]:* -> [::1]:6379",
    },
    {
      "CPU quota of /docker-" .. ("a1"):rep(32),
      "CPU quota of /docker-" .. ("b2"):rep(32),
      "CPU quota of /docker-*",
    },
  }

  local function run(side, tid)
    local samples = {}
    for index, texts in ipairs(RUNS) do
      samples[index] = wait("app", side * (100 - index), texts[side], { pid = 1, tid = tid })
    end
    return bs.profile(samples)
  end

  it("match although their ids, inodes, addresses and ports differ", function()
    local diff = run(2, 345):diff(run(1, 12))
    local rows = diff:group "cause"
    assert.same(
      bs.lists.map(RUNS, function(texts)
        return texts[3]
      end),
      keys_of(rows)
    )
    for _, row in ipairs(rows) do
      assert.equal(1, row.relative)
    end
    assert.matches("futex lock, held by w (99.0 s → 198 s, +100.0%)", diff:render "svg", 1, true)
    assert.matches("CAUSE\n[^\n]*%+100.0%%  futex lock, held by w\n", diff:summary())
    assert.equal(RUNS[1][2], diff.after:group("cause")[1].key)
  end)

  it("are listed by diff.lua", function()
    local words = { "diff.lua", saved(run(1, 12)), saved(run(2, 345)), "--by", "cause", "--top", "1" }
    assert.matches("%+100.0%%  futex lock, held by w\n", support.must(support.bpfscript(words)))
  end)
end)
