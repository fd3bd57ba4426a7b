-- Code that has no unwinding rules, and code that is no longer where its file was mapped.
local bs = require "bpfscript"
local stacks = require "tests.support.stacks"
local support = require "tests.support"

local MAIN = stacks.MAIN

describe("code without rules or frame pointers #portable", function()
  local function callers(...)
    return stacks.callers(stacks.record { support.workload "ruleless_shapes", "spin", ... })
  end

  it("keeps its callers", function()
    assert.same({ MAIN .. ";first_caller" }, callers "plain")
    assert.same({ MAIN .. ";libc;compare" }, callers "callback")
    assert.same({ MAIN .. (";recurse"):rep(20) }, callers("deep", "20"))
  end)

  it("keeps them in a frame whose size varies", function()
    assert.same({ MAIN .. ";roomy" }, callers("roomy", "100"))
  end)
end)

for _, way in ipairs { "copy", "remap" } do
  describe("code that was moved by " .. way, function()
    local argv = { support.workload "moving", way }

    it("has its names and rules in a session that saw it", function()
      local output = support.folder() .. "/output"
      local child =
        support.closing(bs.spawn(bs.lists.extend({ "sh", "-c", 'exec "$@" >"$0"', output }, argv)))
      local session = support.closing(bs.offcpu { child = child }):start()
      local found = support.eventually(function()
        return stacks.callers(session:read():filter { state = "sleeping" })[1]
      end, "the workload to sleep")
      assert.equal(MAIN .. ";relay", found)
    end)

    it("has them in a session that began afterwards #portable", function()
      assert.same({ MAIN .. ";relay" }, stacks.callers(stacks.waits_of(stacks.start_asleep(argv))))
    end)
  end)
end

describe("a thread in an exec #portable", function()
  it("has a stack that starts at execve once the old one is gone", function()
    support.eventually(function()
      local profile = stacks.record { "sh", "-c", "for i in $(seq 20); do /bin/true; done" }
      local all = "\n" .. stacks.all(profile:filter { frame = "execve" }) .. "\n"
      return all:find("\nlibc\n", 1, true)
    end, "a sample in an exec")
  end)
end)

describe("a recording with much under [truncated] #portable", function()
  it("has a note that says why", function()
    local child = support.closing(bs.spawn { stacks.shapes, "forever", "deep", "2000" })
    local session = support.closing(bs.oncpu { child = child, stack_size = 65528 }):start()
    local profile = support.eventually(function()
      local so_far = session:read()
      return so_far:filter({ frame = "[truncated]" }).total > 200e6 and so_far
    end, "enough samples")
    assert.matches(
      "%d%% of the total is %[truncated%], because stacks are deeper than 1,023 frames",
      table.concat(profile.notes, "\n")
    )
  end)
end)

describe("a perf map that is written after the stacks were recorded #portable", function()
  it("names their frames", function()
    local command = stacks.start_asleep { stacks.shapes, "hang", "jit" }
    local session = support.closing(bs.offcpu { pid = command.pid }):start()
    assert.matches(";generate;%[anon%]", stacks.callers(session:read())[1])
    local map = support.write(("/tmp/perf-%d.map"):format(command.pid), "70000000 20 compiled\n")
    support.defer(function()
      os.remove(map)
    end)
    assert.same({ MAIN .. ";generate;compiled" }, stacks.callers(session:stop():read()))
  end)
end)
