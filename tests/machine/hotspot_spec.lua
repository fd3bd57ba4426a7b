-- Real JVMs with default flags, on the workloads of fixtures/java/Shop.java.
local bs = require "bpfscript"
local conda = require "tests.support.conda"
local stacks = require "tests.support.stacks"
local support = require "tests.support"

local FIXTURES = support.root .. "/tests/machine/fixtures/java"
local SOURCE = FIXTURES .. "/Shop.java"
local PATIENT_ATTACH = "-J-Dsun.tools.attach.attachTimeout=120000"

local classes

-- A folder of the workload's classes, which are compiled once.
local function class_path()
  local folder = support.folder()
  if not classes then
    support.must { "javac", "-source", "17", "-target", "17", "-d", folder, SOURCE }
    classes = {}
    for name in support.must({ "ls", folder }):gmatch "[^\n]+" do
      classes[name] = support.read(folder .. "/" .. name)
    end
  end
  for name, bytes in pairs(classes) do
    support.write(folder .. "/" .. name, bytes)
  end
  return folder
end

local function line_of(text)
  local source = support.read(SOURCE)
  return select(2, source:sub(1, (assert(source:find(text, 1, true)))):gsub("\n", "")) + 1
end

-- Its Java frames that have a line, innermost first.
local function methods(stack)
  local found = {}
  for i = #stack, 1, -1 do
    local frame = stack[i]
    if frame.line and (frame.file or ""):find "%.java$" then
      found[#found + 1] = ("%s(%s:%d)"):format(frame.name, frame.file:match "[^/]*$", frame.line)
    end
  end
  return found
end

-- The same from jstack, by thread.
local function dumped_methods(dump)
  local threads, found = {}, {}
  for line in dump:gmatch "[^\n]+" do
    local thread = line:match '^"(.-)" #'
    local name, position = line:match "^\tat (.-)%(.-([^/(]+%.java:%d+)%)"
    if thread then
      found = {}
      threads[thread] = found
    elseif name then
      found[#found + 1] = ("%s(%s)"):format(name, position)
    end
  end
  return threads
end

local function frame_named(stack, name)
  for _, frame in ipairs(stack) do
    if frame.name == name then
      return frame
    end
  end
end

-- Reads a running session until one of its samples passes the test.
local function await_sample(session, test, what)
  return support.eventually(function()
    bs.sleep(0.1)
    for sample in session:read():samples() do
      if test(sample) then
        return sample
      end
    end
  end, what)
end

-- The same until it has that much time.
local function await_time(session, seconds, filter)
  return support.eventually(function()
    bs.sleep(0.1)
    local profile = session:read():filter(filter or {})
    return profile.total > seconds * 1e9 and profile
  end, "enough samples")
end

local function start_oncpu(jvm)
  return support.closing(bs.oncpu { pid = jvm.pid, frequency = 999 }):start()
end

local function start_offcpu(jvm, wakers)
  return support.closing(bs.offcpu { pid = jvm.pid, wakers = wakers }):start()
end

for _, jdk in ipairs {
  { name = "Debian's HotSpot" },
  { name = "HotSpot 21 #long", package = "openjdk=21" },
  { name = "HotSpot 25 #long", package = "openjdk=25" },
} do
  describe(jdk.name, function()
    local function program(name, pending)
      if jit.arch ~= "x64" then
        pending "Java methods are read only on x86-64"
      end
      return jdk.package and conda.program(jdk.package, name, pending) or "/usr/bin/" .. name
    end

    local function start(mode, pending, ...)
      local argv, java, folder = { ... }, program("java", pending), class_path()
      support.must { "mkfifo", folder .. "/gate", folder .. "/gate.done" }
      for _, word in ipairs { java, "-cp", folder, "Shop", mode, SOURCE } do
        argv[#argv + 1] = word
      end
      local jvm = support.start(argv)
      support.eventually(function()
        assert(not jvm.child:ended(), jvm:stderr())
        return jvm:stdout():find "ready\n"
      end, "the JVM to start")
      return jvm, folder
    end

    it("has the methods and lines that jstack shows, and the holder of a monitor", function()
      local jvm = start("sleepers", pending)
      local session = start_offcpu(jvm)
      local dumped =
        dumped_methods(support.must { program("jstack", pending), PATIENT_ATTACH, tostring(jvm.pid) })
      local found = {}
      for _, name in ipairs { "compiled", "deep", "cashier", "customer", "Finalizer" } do
        assert(#dumped[name] >= 3, name)
        found[name] = await_sample(session, function(sample)
          return sample.comm == name
            and sample.state == "sleeping"
            and (name ~= "customer" or sample.holder)
            and table.concat(methods(sample.stack), " ") == table.concat(dumped[name], " ")
        end, name .. " at " .. table.concat(dumped[name], " "))
        assert.matches("^libc;.*;call_stub;java%.lang%.", stacks.text(found[name]))
      end
      assert.equal("java/lang/Thread.java", frame_named(found.deep.stack, "java.lang.Thread.run").file)
      assert.equal("monitor Shop$Till, held by cashier/" .. found.cashier.tid, found.customer.cause)
      assert.same({ pid = jvm.pid, tid = found.cashier.tid }, found.customer.holder)
      await_sample(session, function(sample)
        return sample.comm == "napper" and sample.cause == "timer"
      end, "Thread.sleep to have the cause timer")
    end)

    it("has its deadlock named by why, with the methods that wait", function()
      local session = start_offcpu((start("deadlock", pending)))
      support.eventually(function()
        bs.sleep(0.3)
        -- Where a stack is wrapped depends on the widths of times and ids.
        local diagnosis = tostring(session:read():why()):gsub("\n +<%- ", " <- ")
        return diagnosis:find "^Deadlock of 2 threads\n"
          and diagnosis:find "monitor Shop%$Till, held by anna/%d+\n[^\n]* <%- Shop%.hold <%- "
      end, "a deadlock in Shop.hold")
    end)

    it("names a monitor's holder in another PID namespace by our id", function()
      local jvm = start("sleepers", pending, "unshare", "--pid", "--kill-child", "--mount-proc")
      local session = start_offcpu(jvm)
      local customer = await_sample(session, function(sample)
        return sample.comm == "customer" and sample.state == "sleeping" and sample.holder
      end, "a holder")
      assert.equal("monitor Shop$Till, held by cashier/" .. customer.holder.tid, customer.cause)
      assert.equal("cashier\n", support.read(("/proc/%d/comm"):format(customer.holder.tid)))
    end)

    it("blames short waits for a monitor on the other thread, whose stack it has as a waker", function()
      local session = start_offcpu((start("turns", pending)), true)
      support.undisturbed(function()
        session:take()
        local blamed = await_time(session, 0.3, function(sample)
          return (sample.cause or ""):find "^monitor" and sample.holder ~= nil
        end)
        local rivals, right = { anna = "bert", bert = "anna" }, 0
        for sample in blamed:samples() do
          local holder = sample.cause:match "^monitor Shop%$Till, held by (%l+)/"
          right = right
            + (holder == rivals[sample.comm] and frame_named(sample.stack, "Shop.hold") and sample.total or 0)
        end
        assert(right > 0.9 * blamed.total, right / blamed.total)
      end)
      await_sample(session, function(sample)
        return sample.comm == "anna" and sample.waker and frame_named(sample.waker.stack, "Shop.hold")
      end, "a waker in Shop.hold")
    end)

    it("has inlined methods, each at its own line, in waits and in traces", function()
      local jvm = start("orders", pending)
      local function is_inlined(sample)
        local outer, inner = frame_named(sample.stack, "Shop.checkout"), frame_named(sample.stack, "Shop.pay")
        local parks = frame_named(sample.stack, "Unsafe_Park")
        -- Interpreted frames share an address too, but only compiled code has it to itself.
        local caller = frame_named(sample.stack, "Shop.main")
        return parks
          and frame_named(sample.stack, "Shop.serve")
          and outer
          and inner
          and caller
          and outer.address == inner.address
          and outer.address ~= caller.address
      end
      local trace = { at = "uprobe:libc:pthread_mutex_trylock", pid = jvm.pid, sum = true }
      for _, open in ipairs {
        function()
          return start_offcpu(jvm)
        end,
        function()
          return support.closing(bs.trace(trace)):start()
        end,
      } do
        local session = open()
        local stack = await_sample(session, is_inlined, "an inlined call").stack
        session:close()
        assert.matches("Shop%.serve;Shop%.checkout;Shop%.pay;", stacks.text { stack = stack })
        assert.equal(line_of "pay(nanoseconds);", frame_named(stack, "Shop.checkout").line)
        assert.equal(line_of "LockSupport.parkNanos(", frame_named(stack, "Shop.pay").line)
      end
    end)

    it("has whole stacks for 99% of javac's time", function()
      local session = start_oncpu(start("compile", pending))
      await_sample(session, function(sample)
        return frame_named(sample.stack, "com.sun.tools.javac.comp.Attr.attribTree")
          and frame_named(sample.stack, "Shop.compile")
      end, "a sample in javac")
      support.undisturbed(function()
        session:take()
        local profile = await_time(session, 2)
        local cut = profile:filter(function(sample)
          return sample.stack[1].name == "[truncated]"
        end)
        assert(cut.total < 0.01 * profile.total, stacks.all(cut))
        assert.matches("Shop%.compile;[^\n]*;com%.sun%.tools%.javac%.", stacks.all(profile))
      end)
    end)

    it("never gives unloaded code the name of what took its place", function()
      local jvm, folder = start("plugins", pending)
      local gate = folder .. "/gate"
      local function running(names)
        return ("printf '%%s\\n' %s > %s; cat %s.done"):format(names, gate, gate)
      end
      support.must { "sh", "-c", running "PluginA PluginB" }
      local session = support.closing(bs.oncpu { pid = jvm.pid, frequency = 299 }):start()
      local rounds, named = 0, {}
      support.eventually(function()
        rounds = rounds + 1
        support.must { "sh", "-c", running "PluginA" }
        session:read()
        -- These stacks are read when only the last plugin is left.
        support.stopped_during(running "PluginB PluginA PluginA PluginB")
        for sample in session:read():samples() do
          for plugin in stacks.text(sample):gmatch "Shop%$(Plugin%u)" do
            assert.equal(sample.comm, plugin)
            named[plugin] = true
          end
        end
        return rounds >= 2 and named.PluginA
      end, "samples in a plugin")
    end)

    if jdk.package then
      it("has a virtual thread's methods on top of its carrier's", function()
        local session = start_oncpu(start("virtual", pending))
        await_time(session, 0.05, { frame = "Shop%.total" })
        session:take()
        local profile = await_time(session, 0.2, { frame = "Shop%.total" })
        local whole = profile:filter(function(sample)
          return stacks
            .text(sample)
            :find "^libc;.*ForkJoinPool%.runWorker;.*Continuation%.enter;.*Shop%.total" ~= nil
        end)
        assert(whole.total > 0.5 * profile.total, stacks.all(profile))
      end)

      it("does not join a resumed virtual thread to its carrier while frames are missing", function()
        local session = start_oncpu(start("resumed", pending))
        for sample in await_time(session, 0.2, { frame = "Shop%.total" }):samples() do
          local text = stacks.text(sample)
          local depth = select(2, text:gsub("Shop%.resume", "")) + select(2, text:gsub("unknown Java", ""))
          assert(text:find "^%[truncated%];" or depth >= 101, text)
        end
      end)
    end
  end)
end

describe("a HotSpot of an unknown version", function()
  it("has native frames and a note", function()
    local library = support.folder() .. "/libjvm.so"
    support.must { "gcc", "-o", library, FIXTURES .. "/old_jvm.c" }
    local session = start_oncpu(support.start { library })
    await_sample(session, function(sample)
      return stacks.text(sample) == stacks.MAIN
    end, "a sample in main")
    local note = jit.arch == "x64" and "HotSpot 11 has only native frames" or "a JVM has only native frames"
    support.eventually(function()
      return table.concat(session:read().notes, "\n"):find(note)
    end, note)
  end)
end)
