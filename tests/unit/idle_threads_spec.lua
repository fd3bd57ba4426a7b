local bs = require "bpfscript"
local support = require "tests.support"
local timed_threads = require "tests.support.timed_threads"

local hung = timed_threads.hung

-- A worker that waits for its disk, among a dozen threads that wait for work.
local function service(more)
  local list = {
    { "worker/1/1", 2, "running" },
    { "worker/1/1", 1, "fsync /wal", state = "uninterruptible" },
    { "worker/1/1", 7, "epoll on 3 descriptors" },
    { "ticker/1/2", 9, "timer" },
    { "ticker/1/2", 0.99, "CPU taken by worker/1", state = "queued" },
    { "ticker/1/2", 0.01, "running" },
  }
  for number = 1, 11 do
    table.insert(list, hung(("pool-%d/1/%d"):format(number, 100 + number), "futex 0x" .. number))
  end
  return timed_threads.profile(bs.lists.extend(list, more or {}))
end

local function idle_among(more)
  return bs.lists.map(service(more):filter({ idle = true, exclude = { pid = 1 } }):group "comm", function(row)
    return row.key
  end)
end

describe("idle threads", function()
  it("are one line of a summary, which keeps the totals", function()
    local summary = service():summary()
    assert.matches("^130 s of wall time in 13 threads.*blocked +127 s +97.7%%", summary)
    assert.matches(
      "\nLeft out below: 119 s (91.5%) in 12 idle threads: pool-* (11), ticker\n",
      summary,
      1,
      true
    )
    assert.matches("CAUSE\n[^\n]* epoll on 3 descriptors\n1.00 s +0.8%%[^\n]* fsync /wal\n", summary)
    assert.is_nil(summary:find "futex" or summary:find "timer" or summary:find "hung")
    assert.matches("CPU taken by worker/1", summary, 1, true)
    assert.equal("epoll on 3 descriptors", service():causes(1)[1].key)
  end)

  it("are judged by the whole profile, whatever a filter has dropped", function()
    local summary = service():filter({ state = "blocked" }):filter({ pid = 1 }):summary()
    assert.matches("in 12 idle threads.*epoll on 3 descriptors", summary)
  end)

  it("are shown if a filter leaves nothing else, or if no thread has work", function()
    assert.matches(
      "\nLargest causes\n[^\n]*\n[^\n]* timer\n",
      service():filter({ comm = "ticker" }):summary()
    )
    local script = timed_threads.profile { { "sleep/2/2", 10, "timer" }, { "true/3/3", 0.001, "running" } }
    assert.equal("timer", script:causes()[1].key)
  end)

  it("are not told from the others in a saved selection of waits", function()
    local path = support.folder() .. "/waits.pb.gz"
    service():filter({ state = "sleeping" }):save(path)
    assert.equal(0, bs.load(path):filter({ idle = true }).total)
  end)

  it("do not include a thread that hangs, whatever it hangs on", function()
    assert.same(
      { "idler" },
      idle_among {
        hung("idler/2/2", "accept tcp 0.0.0.0:80"),
        hung("locked/3/3", "file lock /a, held by other/99", 99),
        hung("writer/4/4", "write pipe:[1]"),
        hung("client/5/5", "read tcp 10.0.0.1:40000 -> 10.0.0.2:5432"),
        hung("fuse/6/6", "read /mnt/remote/file"),
        hung("parent/7/7", "child unseen/98", 98),
        { "rust/8/8", 10, "futex 0x1", at = 0, stack = "main;lock_contended" },
        { "nfs/9/9", 10, "disk", at = 0, state = "uninterruptible" },
        hung("left/10/10", "read pipe:[2], other end right/11", 11),
        hung("right/11/11", "read pipe:[3], other end left/10", 10),
      }
    )
  end)

  it("do not include the writer of a pipe that a working reader waited for", function()
    assert.same(
      { "idler" },
      idle_among {
        { "cat/2/2", 1, "running" },
        { "cat/2/2", 5, "read pipe:[8], other end sleep/3", by = { 3 }, at = 1 },
        { "sleep/3/3", 5, "timer", at = 1 },
        hung("idler/4/4", "timer"),
      }
    )
  end)

  it("do not include those that sleep while others wait for them", function()
    assert.same(
      { "glancer", "sh" },
      idle_among {
        hung("asker/2/2", "futex lock, held by keeper/3", 2, 3),
        hung("keeper/2/3", "read pipe:[8], other end napper/4", 4),
        { "napper/4/4", 10, "timer" },
        { "sh/5/5", 5, "child sleep/6", by = { 6 }, at = 1 },
        { "sleep/6/6", 5, "timer", at = 1 },
        { "taker/7/7", 3, "futex m, held by sleep/6", by = { 6, 6 } },
        { "taker/7/7", 0.001, "futex m, held by glancer/8", by = { 7, 8 } },
        { "glancer/7/8", 10, "timer" },
      }
    )
    local script =
      { { "sh/5/5", 5, "child sleep/6", by = { 6 }, at = 1 }, { "sleep/6/6", 5, "timer", at = 1 } }
    assert.same({ "sh" }, idle_among(script))
  end)

  it("are unfolded by report.lua --idle, and dropped from other views by --exclude idle", function()
    local path = support.folder() .. "/service.pb.gz"
    service():save(path)
    local unfolded = support.must(support.bpfscript { "report.lua", path, "--idle" })
    assert.matches("CAUSE\n10.0 s[^\n]* futex", unfolded)
    assert.is_nil(unfolded:find "idle")
    local rows = support.json_lines(
      support.must(support.bpfscript { "report.lua", path, "--exclude=idle", "--by=comm", "-j" })
    )
    assert.same({ 2, "worker", 10e9, 1e9 }, { #rows, rows[1].comm, rows[1].total, rows[2].total })
  end)
end)

describe("a hung thread", function()
  it("leads the summary, though others have waited longer", function()
    local summary = service({
      { "late/2/2", 2, "futex lock, held by ticker/2", by = { 1, 2 }, at = 8 },
      { "later/2/3", 1.5, "futex lock, held by ticker/2", by = { 1, 2 }, at = 8.5, stack = "late_loop" },
      { "freed/2/4", 3, "futex other, held by ticker/2", by = { 1, 2 }, at = 1 },
    }):summary(1)
    local expected = [[
Still held up at the end, and perhaps hung
   FOR  THREAD              STACK
2.00 s  late/2 and 1 other  late_loop
                              futex lock, held by ticker/2

Largest causes
]]
    assert.matches(expected, summary, 1, true)
  end)

  it("is named in a process that never ran", function()
    local profile = timed_threads.profile { hung("a/1/1", "write pipe:[1]"), hung("b/1/2", "futex jobs") }
    assert.matches("1 idle thread: b\n\nStill held up.-10.0 s  a/1 ", profile:summary())
  end)
end)
