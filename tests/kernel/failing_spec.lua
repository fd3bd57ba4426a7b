-- Sessions that cannot be set up, and sessions that nobody closes.
local bs = require "bpfscript"
local kinds = require "tests.support.session_kinds"
local support = require "tests.support"

if jit.arch ~= "x64" then
  return
end

-- The other kinds do nothing in a guest that they do not do on the machine, and would take minutes there.
local function where_it_runs(name)
  local kind = kinds.get(name)
  if kind.is_refused then
    pending "this kernel refuses probes"
  elseif support.guest and name ~= "probe" then
    pending "too slow under emulation"
  end
  return kind
end

-- These kinds have hundreds of steps, and load BPF programs or the kernel's symbols for most of them.
local SLOW_TO_FAIL =
  { shared = " #long", probe = " #long", oncpu = " #long", offcpu = " #long", points = " #long" }
-- Probes may need a guest, and closing an off-CPU session waits for the kernel.
local SLOW_TO_DROP = { probe = " #long", offcpu = " #long", points = " #long" }

describe("each failing step gives a clear error or a right result, and no leak,", function()
  for _, name in ipairs(kinds.names) do
    it("in the set-up of " .. name .. (SLOW_TO_FAIL[name] or ""), function()
      support.needs_linux "5.11" -- for the injector's user dispatch
      where_it_runs(name)
      local env = { LD_PRELOAD = support.workload "injector" }
      local output = support.must(support.bpfscript { "tests/support/failing_steps.lua", name, env = env })
      local complaints, tally = output:match "^(.-)([^\n]*)\n$"
      assert.equal("", complaints)
      assert.is_true(bs.json.decode(tally).refused >= 30, tally)
    end)
  end
end)

describe("sessions that are opened and dropped leave descriptors and memory flat:", function()
  for _, name in ipairs(kinds.names) do
    it(name .. (SLOW_TO_DROP[name] or ""), function()
      where_it_runs(name)
      local count = os.getenv "BPFSCRIPT_SOAK" and 1000 or ({ plain = 1000, stats = 1000 })[name] or 40
      local env = { LD_PRELOAD = support.workload "injector" }
      local output =
        support.must(support.bpfscript { "tests/support/dropped_sessions.lua", name, count, env = env })
      local growth = bs.json.decode(output)
      assert.equal(0, growth.held, output)
      assert.is_true(growth.blocks < count / 4 and growth.lua_bytes < 4096 + count * 4, output)
    end)
  end
end)
