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

-- A session on programs starts a thread if any process is in another network namespace, and the first thread
-- leaves memory behind for the next. So those kinds are kept from seeing the processes of other specs.
local APART = support.guest and {} or { "unshare", "--pid", "--kill-child", "--mount-proc" }

local function run_injected(script, name, ...)
  local words = bs.lists.extend({}, (name == "stats" or name == "probe") and APART or {})
  local preload = "LD_PRELOAD=" .. support.workload "injector"
  return support.must(bs.lists.extend(words, { "env", preload, support.binary, script, name, ... }))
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
      if SLOW_TO_FAIL[name] and not (support.guest or support.sanitized) then
        pending "it takes minutes, and the sanitizers' run of it shows more"
      end
      local output = run_injected("tests/support/failing_steps.lua", name)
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
      local output = run_injected("tests/support/dropped_sessions.lua", name, count)
      local growth = bs.json.decode(output)
      assert.equal(0, growth.held, output)
      assert.is_true(growth.blocks < count / 4 and growth.lua_bytes < 4096 + count * 4, output)
    end)
  end
end)
