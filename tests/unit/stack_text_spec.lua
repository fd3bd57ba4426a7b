local bs = require "bpfscript"
local stack_text = require "bpfscript.profile.stack_text"
local support = require "tests.support"

local FILES = {
  c = "/lib/libc.so.6",
  jvm = "/jdk/lib/libjvm.so",
  jit = "[anon]",
  python = "/usr/bin/python3.11",
  app = "/srv/app",
}

-- Innermost first. A name may begin with "k:" for the kernel, with a key of FILES, or with "py:" or "stdlib:".
local function stack_of(names)
  local stack = {}
  for word in names:gmatch "%S+" do
    local place, name = word:match "^(%l+):([^:].*)"
    local frame = { name = name or word, kind = place == "k" and "kernel" or "user" }
    if place == "py" or place == "stdlib" then
      frame.mapping, frame.file =
        { path = FILES.python }, place == "py" and "/srv/a.py" or "/usr/lib/python3.11/b.py"
    elseif place ~= "k" then
      frame.mapping, frame.address = { path = FILES[place or "app"] }, "0x1"
    end
    table.insert(stack, 1, frame)
  end
  return stack
end

local ROW_LOCK =
  [[k:schedule k:do_epoll_wait k:do_syscall_64 c:epoll_wait WaitEventSetWait WaitLatch ProcSleep
  postgres+0x45d8a0 LockAcquireExtended XactLockTableWait heap_update postgres+0x19ed00 standard_ExecutorRun PortalRun
  PostgresMain PostmasterMain main c:__libc_start_main _start]]

describe("a shortened stack", function()
  for name, case in pairs {
    ["passes over frames without names"] = {
      "k:io_schedule k:sys_fsync c:fsync app+0x10 app+0x20 flush app+0x30 main c:__libc_start_main _start",
      "io_schedule <- ... <- fsync <- app+0x10 <- ... <- flush <- ... <- main",
    },
    ["keeps those of a stripped program"] = { "c:read app+0x10 app+0x20", "read <- app+0x10 <- app+0x20" },
    ["goes from a JVM to the program's method"] = {
      [[c:pthread_cond_wait jvm:ObjectMonitor::enter jvm:monitorenter jit:stub jit:Mon.checkout
        jit:java.lang.Thread.run jit:call_stub jvm:call]],
      "pthread_cond_wait <- ... <- monitorenter <- ... <- Mon.checkout",
    },
    ["has one frame of Java's library"] = {
      "jvm:Unsafe_Park jit:jdk.internal.misc.Unsafe.park jit:java.util.Lock.lock jit:Mon.restock",
      "Unsafe_Park <- ... <- java.util.Lock.lock <- Mon.restock",
    },
    ["keeps the library's frames if there are no others"] = {
      "jvm:Unsafe_Park jit:java.util.Queue.take jit:java.lang.Thread.run jit:call_stub jvm:call",
      "Unsafe_Park <- java.util.Queue.take <- java.lang.Thread.run",
    },
    ["goes from its leaf to the innermost Python function"] = {
      "c:send python:eval python:eval py:script",
      "send <- ... <- script",
    },
    ["has one frame of Python's library"] = {
      "c:recv python:eval stdlib:readinto stdlib:urlopen py:fetch",
      "recv <- ... <- urlopen <- fetch",
    },
    ["keeps an extension's frames"] = { "module python:eval py:script", "module <- ... <- script" },
    ["keeps an interpreter's that have no Python function"] = {
      "c:send python:eval python:eval",
      "send <- eval <- eval",
    },
    ["passes over Rust's library"] = {
      "c:syscall std::sys::futex_wait std::sync::Mutex::lock shop::pay std::rt::lang_start",
      "syscall <- ... <- std::sync::Mutex::lock <- shop::pay",
    },
    ["keeps those of a kernel thread"] = {
      "k:schedule k:worker_thread k:kthread",
      "worker_thread <- kthread",
    },
  } do
    it(name, function()
      local profile = bs.profile { { stack = stack_of(case[1]), total = 1, state = "running" } }
      assert.equal(case[2], profile:summary():match "100.0%% +(%S+ <%- [^\n]*)")
    end)
  end

  it("gives up the kernel's frame and then libc's before the program's innermost", function()
    local stack = stack_of(ROW_LOCK)
    assert.matches("^epoll_wait <%- .* heap_update <%- ...$", stack_text.line(stack))
    assert.equal(
      "WaitEventSetWait <- WaitLatch <- ProcSleep <- ...",
      stack_text.line(stack, { columns = 50 })
    )
  end)

  it("gives up packages and template arguments before frames", function()
    local stack = stack_of "jit:com.example.shop.Cart.add Table<Key,Row<1>>::find github.com/a/b/store.Open"
    assert.equal("Cart.add <- Table<>::find <- store.Open", stack_text.line(stack, { columns = 40 }))
  end)
end)

describe("the text of a profile", function()
  local function database()
    local samples = {}
    for index, names in ipairs { ROW_LOCK, "c:read " .. ("very_long_name_界"):rep(20) .. " main" } do
      samples[index] = {
        stack = stack_of(names),
        total = 3e9 / index,
        longest = 1e9,
        comm = "postgres",
        pid = 4000000 + index,
        tid = 4000000 + index,
        state = "uninterruptible",
        cause = "fsync /var/lib" .. ("/a long folder"):rep(12),
        waker = { comm = "postgres", pid = 7, tid = 7, stack = stack_of(ROW_LOCK) },
      }
    end
    return bs.profile(samples)
  end

  local function widest(lines)
    local columns = 0
    for line in lines:gmatch "[^\n]+" do
      columns = math.max(columns, bs.text.width(line))
    end
    return columns
  end

  it("fits any width, and keeps the frame that matters", function()
    local profile = database()
    for columns = 80, 200, 7 do
      local options = { columns = columns }
      for _, shown in ipairs {
        profile:summary(options),
        profile:top():text(options),
        profile:group({ "cause", "stack", "tid" }):text(options),
        profile:why():text(options),
        profile:callers():text(options),
        profile:callees():text(options),
        profile:diff(profile:merge(profile)):summary(options),
      } do
        assert.is_true(widest(shown) <= columns, shown)
      end
      assert.matches("heap_update", profile:summary(options))
      assert.matches("heap_update", profile:why():text(options))
    end
  end)

  it("numbers the deep levels of a tree, and shortens its names", function()
    local names = ("step "):rep(40) .. "org.example.shop.orders.storage.OrderTable.insert"
    local tree = bs.profile({ { stack = stack_of(names), total = 1e9 } }):callers()
    assert.matches("%%  +40: step\n[^\n]*%%  +41: OrderTable.insert$", tree:text { columns = 80 })
    assert.equal(tree:text(), tree:text { columns = 80, whole_stacks = true })
  end)

  it("moves the thread of a span below its figures where those fill the line", function()
    local profile = require("tests.support.explained_profiles").requests()
    for _, record in ipairs(profile.extras.span) do
      record.comm, record.tid = "a long name, 15", 4000000
    end
    profile.extras.span_counts[1].point = "uprobe:/opt" .. ("/folder"):rep(12) .. ":serve"
    local shown = profile:slowest():text { columns = 80 }
    assert.matches("\n    a long name, 15/4000000  pay\n", shown, 1, true)
    assert.is_true(widest(shown .. "\n" .. profile:summary { columns = 80 }) <= 80)
  end)

  it("fits $COLUMNS, and otherwise leaves a cause on one line", function()
    local path = support.folder() .. "/database.pb.gz"
    database():save(path)
    local function report(columns)
      return support.must(support.bpfscript { "report.lua", path, env = { COLUMNS = columns } })
    end
    assert.is_true(widest(report "90") <= 90)
    assert.matches(database():group("cause")[1].key, report "", 1, true)
  end)

  it("has every frame with --whole-stacks", function()
    local path = support.folder() .. "/database.pb.gz"
    database():save(path)
    local whole = ROW_LOCK:gsub("%f[%l][kc]:", ""):gsub("%s+", " <- ")
    for _, words in ipairs { { "report.lua" }, { "report.lua", "--by=stack" }, { "why.lua" } } do
      local shown =
        support.must(support.bpfscript(bs.lists.extend(words, { "--input", path, "--whole-stacks" })))
      assert.matches(whole, shown:gsub("%s+", " "), 1, true)
    end
  end)

  it("refuses a width in which nothing fits", function()
    assert.error_matches(function()
      database():summary { columns = 3 }
    end, "columns: expected 20 or more")
  end)
end)
