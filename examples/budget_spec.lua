-- Has my BPF program become more expensive? A busted spec that holds it to a budget. Instructions, unlike
-- time, are the same on a busy CI machine:
--   sudo OBJECT=build/examples/firewall_hashed.bpf.o busted --lua=luajit examples/budget_spec.lua
local bs = require "bpfscript"
local busted = require "busted"

local BUDGET, RUNS = 300, 10000

busted.it("the firewall passes a packet within its budget of instructions", function()
  local path = assert(os.getenv "OBJECT", "set OBJECT")
  bs.with(bs.object(path), function(object)
    local options = { program = object:program "firewall", events = "instructions", method = "probe" }
    local cost = bs.with(bs.counters(options), function(session)
      session:start()
      object:run { program = "firewall", runs = RUNS }
      return session:read().rows[1].per_run
    end)
    assert(cost <= BUDGET, ("%.0f instructions a packet, and the budget is %d"):format(cost, BUDGET))
  end)
end)
