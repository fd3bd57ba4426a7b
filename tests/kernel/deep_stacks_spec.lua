-- Stacks that go beyond the fixed copy: large frames, deep recursion and alternate signal stacks.
local bs = require "bpfscript"
local stacks = require "tests.support.stacks"
local support = require "tests.support"

local MAIN = stacks.MAIN

local function command(action, words)
  return bs.lists.extend({ stacks.shapes, action }, words)
end

-- At this rate all the samples fit in half of the ring, so they get their pages however late it is read.
local function sampled(words, options)
  options = options or {}
  options.frequency = 333
  return stacks.callers(stacks.record(command("spin", words), options))
end

local function waited(words, options)
  options = options or {}
  options.child = support.closing(bs.spawn(command("nap", words)))
  return stacks.callers(support.closing(bs.offcpu(options)):run():filter { state = "sleeping" })
end

local function assert_only(pattern, callers)
  assert.equal(1, #callers, table.concat(callers, "\n"))
  assert.matches("^" .. pattern .. "$", callers[1])
end

for name, callers_of in pairs { ["a sample"] = sampled, ["a wait"] = waited } do
  describe("the stack of " .. name, function()
    local it = support.needing_linux("5.18", it)

    it("is whole under a large frame", function()
      assert_only(MAIN .. ";roomy", callers_of { "roomy", "200000" })
      assert_only("libc;roomy_thread;roomy", callers_of { "roomy_thread", "200000" })
    end)

    it("is whole wherever the fixed copy ends in a frame #portable", function()
      for size = 5000, 17000, 4000 do
        assert_only(MAIN .. ";roomy", callers_of { "roomy", tostring(size) })
      end
    end)

    it("is whole in a deep recursion #portable", function()
      assert.same({ MAIN .. (";recurse"):rep(1000) }, callers_of { "deep", "1000" })
    end)

    it("goes on from an alternate signal stack", function()
      assert_only(MAIN .. ";interrupted;libc;[%w_;]*handler", callers_of { "altstack" })
    end)

    it("is copied as far as stack_size says #portable", function()
      assert_only(MAIN .. ";roomy", callers_of({ "roomy", "600000" }, { stack_size = 2 ^ 20 }))
      assert.matches(";roomy_coroutine;roomy$", callers_of({ "coroutine" }, { stack_size = 40000 })[1])
    end)
  end)
end

describe("stack_size", function()
  it("sets the copy of a sample on any kernel", function()
    assert.same({ MAIN .. (";recurse"):rep(1000) }, sampled({ "deep", "1000" }, { stack_size = 65528 }))
    assert.matches("^%[truncated%]", sampled({ "deep", "200" }, { stack_size = 1024 })[1])
  end)

  it("is what --call-graph dwarf,SIZE sets #portable", function()
    local file = support.folder() .. "/r.pb.gz"
    local function record(mode)
      local flags = { support.binary, "record.lua", "--call-graph", mode, "-o", file, "--" }
      return support.run(bs.lists.extend(flags, command("spin", { "deep", "200" })))
    end
    assert.equal(0, record("dwarf,1024").status)
    assert.matches("^%[truncated%]", stacks.callers(bs.load(file))[1])
    assert.equal(0, record("dwarf").status)
    assert.same({ MAIN .. (";recurse"):rep(200) }, stacks.callers(bs.load(file)))
    assert.matches("'2M' is not a size from 1 to 1M", record("dwarf,2M").stderr, 1, true)
  end)
end)

describe("the samples of whole CPUs", function()
  local it = support.needing_linux("5.18", it)

  local workload

  local function start_session()
    workload = support.start(command("forever", { "roomy", "100000" }))
    return support.closing(bs.oncpu { frequency = 99 }):start()
  end

  local function await_no_probes()
    if not support.guest then
      pending "any other spec's probe would keep the copy from growing"
    end
    support.eventually(function()
      return #bs.programs { { type = "kprobe" }, { type = "tracepoint" } } == 0
    end, "the probes of earlier specs to go")
  end

  local function has_whole_stack(profile)
    return stacks.all(profile:filter { pid = workload.pid }):find(MAIN .. ";roomy;act", 1, true)
  end

  local function await_note(session, reason)
    return support.eventually(function()
      local profile = session:read()
      return table.concat(profile.notes, "\n"):find("could not grow, as " .. reason, 1, true) and profile
    end, "the note")
  end

  it("have whole stacks once one has needed it, until that would hide the updates of a map", function()
    await_no_probes()
    local session = start_session()
    support.eventually(function()
      return has_whole_stack(session:read())
    end, "a whole stack")
    local updater = support.start { support.workload "map_updates" }
    support.eventually(function()
      return session:read():filter({ pid = updater.pid, frame = "htab_map_update_elem" }).total > 0
    end, "a sample in an update")
    await_note(session, "processes are busy with BPF maps")
  end)

  it("keep their fixed copy beside a uprobe program, with a note", function()
    await_no_probes()
    support.closing(bs.object(support.workload "user_probes.bpf.o"))
    assert.is_nil(
      has_whole_stack(await_note(start_session(), "the machine has kprobe or tracepoint programs"))
    )
  end)
end)
