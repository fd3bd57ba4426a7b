-- Sessions that cannot be set up, and sessions that nobody closes.
local bs = require "bpfscript"
local injected = require "tests.support.injected"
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

local function only_under_sanitizers()
  if not (support.guest or support.sanitized or os.getenv "BPFSCRIPT_SOAK") then
    pending "it is slow, and the sanitizers' run of it shows more"
  end
end

-- These kinds have hundreds of steps, and load BPF programs or the kernel's symbols for most of them.
local SLOW_TO_FAIL = { shared = " #long", probe = " #long", oncpu = " #long", points = " #long" }
-- Probes may need a guest, and closing an off-CPU session waits for the kernel.
local SLOW_TO_DROP = { probe = " #long", offcpu = " #long", points = " #long" }

describe("each failing step gives a clear error or a right result, and no leak,", function()
  for _, name in ipairs(kinds.names) do
    -- That one is in failing_offcpu_spec.lua.
    if name ~= "offcpu" then
      it("in the set-up of " .. name .. (SLOW_TO_FAIL[name] or ""), function()
        support.needs_linux "5.11" -- for the injector's user dispatch
        where_it_runs(name)
        if SLOW_TO_FAIL[name] then
          only_under_sanitizers()
        end
        injected.fail_each_step(name)
      end)
    end
  end
end)

describe("sessions that are opened and dropped leave descriptors and memory flat:", function()
  for _, name in ipairs(kinds.names) do
    it(name .. (SLOW_TO_DROP[name] or ""), function()
      where_it_runs(name)
      if SLOW_TO_DROP[name] then
        only_under_sanitizers()
      end
      local count = os.getenv "BPFSCRIPT_SOAK" and 1000 or ({ plain = 1000, stats = 1000 })[name] or 40
      local output = injected.run("tests/support/dropped_sessions.lua", name, count)
      local growth = bs.json.decode(output)
      assert.equal(0, growth.held, output)
      assert.is_true(growth.blocks < count / 4 and growth.lua_bytes < 4096 + count * 4, output)
    end)
  end
end)
