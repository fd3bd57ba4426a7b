-- Stacks through code that toolchains leave without unwinding rules.
local bs = require "bpfscript"
local stacks = require "tests.support.stacks"
local support = require "tests.support"

local SOURCE = support.root .. "/tests/workloads/stack_shapes.c"

local function build(compiler, ...)
  local program = support.folder() .. "/app"
  local flags = { "-O2", "-D_GNU_SOURCE", "-fno-optimize-sibling-calls", "-o", program, SOURCE, ... }
  support.must(bs.lists.extend({ compiler }, flags))
  return program
end

local OWN = bs.lists.set {
  "[truncated]",
  "_start",
  "main",
  "first_caller",
  "compare",
  "interrupted",
  "handler",
  "orphan",
  "act",
}

-- Which of musl's inner functions have names depends on the machine.
local function outline(sample)
  return table.concat(
    bs.lists.map(sample.stack, function(frame)
      return OWN[frame.name] and frame.name or nil
    end),
    ";"
  )
end

for _, linking in ipairs { "-pie", "-static" } do
  describe("a program on musl, linked with " .. linking, function()
    it("has whole stacks when it waits", function()
      local program = build("musl-gcc", linking)
      for shape, expected in pairs {
        plain = "_start;main;first_caller;act",
        callback = "_start;main;compare;act",
        altstack = "_start;main;interrupted;handler;act",
        orphan = "orphan;act",
      } do
        local waits =
          stacks.waits_of(stacks.start_asleep { program, "hang", shape }):filter { state = "sleeping" }
        assert.same({ expected }, bs.lists.unique(bs.lists.map(support.all(waits:samples()), outline)))
      end
    end)
  end)
end

for _, flags in ipairs { { "-fuse-ld=bfd" }, { "-fuse-ld=lld" }, { "-fcf-protection", "-Wl,-z,ibtplt" } } do
  describe("a stub of the PLT, with " .. flags[#flags], function()
    it("has its function's name, and its callers", function()
      if flags[2] and jit.arch ~= "x64" then
        pending "only x86-64 has this PLT"
      end
      local program = build("gcc", unpack(flags))
      local callers = support.eventually(function()
        local found = stacks.callers(stacks.record { program, "spin", "stub" }, "pthread_testcancel@plt")
        return found[1] and found
      end, "a sample in the stub")
      assert.same({ stacks.MAIN .. ";call_stub" }, callers)
    end)
  end)
end
