-- Profiles with causes, wakers, spans and timelines whose figures are known, for the specs of the page's sections.

local bs = require "bpfscript"
local builder = require "bpfscript.profile.builder"
local example_profiles = require "tests.support.example_profiles"
local timelines = require "tests.support.timelines"
local typical = require "bpfscript.profile.typical"

local explained_profiles = {}

local MS, START = 1e6, 1e9

-- Each row is { "COMM/TID", MILLISECONDS, "STACK", CAUSE }, and is running without a cause. It may have `count`,
-- `longest`, `span`, `holder` (a tid), `waker` ({ "COMM/TID", "STACK" }), and `at` if it is one long wait.
function explained_profiles.of(list, about)
  local function task(name, stack)
    local comm, tid = name:match "^(.*)/(%d+)$"
    return { comm = comm, pid = 1, tid = tonumber(tid), stack = example_profiles.stack(stack) }
  end
  local built = builder.new()
  for _, row in ipairs(list) do
    local sample = task(row[1], row[3])
    sample.total, sample.cause, sample.state = row[2] * MS, row[4], row[4] and "sleeping" or "running"
    sample.count, sample.longest, sample.span = row.count, row[4] and (row.longest or row[2]) * MS, row.span
    sample.holder, sample.waker =
      row.holder and { pid = 1, tid = row.holder }, row.waker and task(unpack(row.waker))
    built:add(sample)
    if row.at then
      sample.time, sample.unfinished = START + row.at / 1e3, true
      built:add_wait(sample)
    end
  end
  return built:finish(about or { window = { start = START, length = 10000 * MS } })
end

-- For ten seconds, two workers wait for a lock that its holder keeps across fsync. One thread does nothing.
function explained_profiles.shop()
  local lock, unlock = "futex stock, held by journal/4", { "journal/4", "main;commit;unlock" }
  return explained_profiles.of {
    { "worker/2", 6000, "main;order;reserve", lock, holder = 4, count = 60, longest = 250, waker = unlock },
    { "worker/2", 4000, "main;order;parse" },
    { "worker/3", 5000, "main;order;reserve", lock, holder = 4, count = 40, longest = 300, waker = unlock },
    { "worker/3", 1000, "main;order;parse" },
    {
      "worker/3",
      4000,
      "main;accept",
      "poll",
      count = 7,
      longest = 900,
      waker = { "client/9", "main;send" },
    },
    { "journal/4", 7000, "main;commit;fsync", "fsync /shop/journal", count = 70, longest = 120 },
    { "journal/4", 150, "main;commit;format" },
    { "journal/4", 2850, "main;nap", "timer", count = 70, longest = 50 },
    { "spare/5", 10000, "main;park", "futex pool", at = 0 },
  }
end

local function span(number, label, began, running, blocked, tid)
  local record =
    { span = number, label = label, time = START + began / 1e3, comm = "shop", pid = 1, tid = tid or 7 }
  record.running, record.runnable, record.blocked = running * MS, 0, blocked * MS
  return record
end

local function span_extras(records, fast)
  local counts =
    { point = "uprobe:serve", slower = 50 * MS, slow = #records, nested = 0, unfinished = 0, moved = 0 }
  counts.dropped, counts.buckets = 0, { { index = 509, runs = 10 }, { index = 700, runs = #records } }
  return { span = records, span_counts = { counts }, typical = fast and { typical.record(fast.tables) } }
end

-- "cart" takes 60 ms, and "pay" 120 ms, of which 80 are the span "query". Ten typical spans take 1 ms each.
function explained_profiles.requests(label)
  local records =
    { span(1, label or "cart", 0, 60, 0), span(2, "query", 110, 0, 80), span(3, "pay", 100, 10, 110) }
  records[3].nested = 80 * MS
  local extras = span_extras(records, explained_profiles.of { { "shop/7", 10, "main;parse" } })
  extras.stuck =
    { typical.record(explained_profiles.of({ { "shop/8", 900, "main;connect", "connect" } }).tables) }
  return explained_profiles.of({
    { "shop/7", 60, "main;parse", span = 1 },
    { "shop/7", 80, "main;lock", "futex table", span = 2 },
    { "shop/7", 10, "main;parse", span = 3 },
    { "shop/7", 30, "main;save", "fsync /wal", span = 3 },
  }, { extras = extras })
end

-- The span "request N" takes 50 + N ms.
function explained_profiles.many_requests(count)
  local list, records = {}, {}
  for number = 1, count do
    list[number] = { "shop/7", 50 + number, "main;step_" .. number, span = number }
    records[number] = span(number, "request " .. number, number * 1e5, 50 + number, 0)
  end
  return explained_profiles.of(list, { extras = span_extras(records) })
end

-- The critical path of these 100 ms is make for 6 and slow for 94. From 31 to 98 ms, make is in a span.
function explained_profiles.build(comm, cause)
  local profile = timelines.profile {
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
      tid = 3,
      comm = "quick",
      { "starting", 1, 4, by = 1 },
      { "running", 4, 30, by = "exit", frame = "copy" },
    },
    {
      tid = 2,
      comm = comm or "slow",
      { "starting", 2, 3, by = 1 },
      { "running", 3, 50, frame = "parse" },
      { "uninterruptible", 50, 80, by = "interrupt", frame = "read", cause = cause or "disk read" },
      { "running", 80, 97, by = "exit" },
    },
  }
  local with_span = span_extras { span(1, "link", 31, 0, 67, 1) }
  profile.extras.span, profile.extras.span_counts = with_span.span, with_span.span_counts
  return profile
end

-- `stacks` stacks in 300 threads, every fifth of them a span, and a timeline of ten entries for each stack.
function explained_profiles.large(stacks)
  local list, records, threads = {}, {}, {}
  for index = 1, stacks do
    local number = math.ceil(index / 5)
    local tid, names = number % 300 + 1, {}
    for depth = 1, 29 do
      names[depth] = ("step_%d_%d"):format(depth, index % 2 ^ math.min(depth, 9))
    end
    local holder = index % 2 == 0 and tid % 300 + 1 or nil
    local cause = holder and ("futex lock_%d, held by shop/%d"):format(index % 50, holder)
    list[index] = { "shop/" .. tid, 10, table.concat(names, ";") .. ";leaf_" .. index, cause, span = number }
    list[index].holder, list[index].waker = holder, holder and { "shop/" .. holder, "main;unlock" }
    records[number] = span(number, "request " .. number, number / 10, 25, 25 + number % 100, tid)
  end
  for tid = 1, 300 do
    threads[tid] = { tid = tid, pid = 1, comm = "shop" }
    for turn = 0, stacks / 60 - 1 do
      local from = turn * 3 + tid % 3
      table.insert(threads[tid], { "running", from, from + 1 })
      table.insert(threads[tid], { "sleeping", from + 1, from + 3, by = (tid + 1) % 300 + 1 })
    end
  end
  local extras = span_extras(records)
  extras.timeline = timelines.profile(threads).extras.timeline
  return explained_profiles.of(list, { extras = extras })
end

-- The JSON that a page holds under an id.
function explained_profiles.data(html, id)
  return bs.json.decode(html:match(('<script type="application/json" id="%s">(.-)</script>'):format(id)))
end

return explained_profiles
