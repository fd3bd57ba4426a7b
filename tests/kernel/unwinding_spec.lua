local stacks = require "tests.support.stacks"
local support = require "tests.support"

local MAIN = stacks.MAIN

local function spin(...)
  return stacks.record { stacks.shapes, "spin", ... }
end

-- The off-CPU profile of a process that fell asleep before the session began, and never wakes.
local function asleep(program, ...)
  return stacks.waits_of(stacks.start_asleep { program, "hang", ... })
end

describe("unwinding a running thread", function()
  it("reaches the start of a program that has no frame pointers", function()
    assert.same({ MAIN .. ";first_caller" }, stacks.callers(spin "plain"))
  end)

  it("passes through libc", function()
    assert.same({ MAIN .. ";libc;compare" }, stacks.callers(spin "callback"))
  end)

  it("passes through a signal handler", function()
    local callers = stacks.callers(spin "signal")
    assert.equal(1, #callers)
    assert.matches("^" .. MAIN .. ";interrupted;libc;[%w_;]*handler$", callers[1])
  end)

  it("leaves the vDSO", function()
    local inside = 0
    for sample in spin("vdso"):samples() do
      for _, frame in ipairs(sample.stack) do
        if frame.mapping and frame.mapping.path == "[vdso]" then
          inside = inside + 1
          assert.matches(MAIN .. ";read_clock;", stacks.text(sample), 1, true)
        end
      end
    end
    assert.is_true(inside > 0)
  end)

  it("leaves a stub of the PLT", function()
    local profile = spin "stub"
    assert.same({ MAIN }, stacks.callers(profile, "call_stub"))
    -- Only the guest that keeps time by instructions is sure to sample so short a stub.
    if support.guest == "arm64" then
      assert.matches(";call_stub;pthread_testcancel@plt", stacks.all(profile), 1, true)
    end
  end)

  it("follows the frame pointer through generated code", function()
    local callers = stacks.callers(spin "jit")
    assert.equal(1, #callers)
    assert.matches("^" .. MAIN .. ";generate;%[anon%]$", callers[1])
  end)

  it("reaches the start of a thread that outlives the first", function()
    assert.same({ "libc;orphan" }, stacks.callers(spin "orphan"))
  end)

  it("keeps every frame of a recursion", function()
    assert.same({ MAIN .. (";recurse"):rep(100) }, stacks.callers(spin("deep", "100")))
  end)

  it("marks a stack that is too deep", function()
    local callers = stacks.callers(spin("deep", "2000"))
    assert.is_true(#callers > 0)
    for _, caller in ipairs(callers) do
      assert.equal("[truncated]", (caller:gsub(";recurse", "")))
    end
  end)

  it("marks a stack that is larger than its copy", function()
    local callers = stacks.callers(spin("roomy", "300000"))
    assert.equal(1, #callers)
    assert.matches("^%[truncated%];.*roomy$", callers[1])
  end)
end)

describe("unwinding a thread that stays asleep", function()
  it("names the caller of libc", function()
    assert.same({ MAIN .. ";first_caller" }, stacks.callers(asleep(stacks.shapes, "plain")))
  end)

  it("reads a large stack to its end, through a frame that needs the frame pointer", function()
    assert.same({ MAIN .. ";roomy" }, stacks.callers(asleep(stacks.shapes, "roomy", "100000")))
  end)

  it("finds the mappings of a process whose first thread has ended", function()
    assert.same({ "libc;orphan" }, stacks.callers(asleep(stacks.shapes, "orphan")))
  end)
end)
