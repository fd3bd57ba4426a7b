local counting = require "tests.support.counting"
local support = require "tests.support"

describe("the examples that need a PMU", function()
  it("budget_spec passes the mended firewall and fails the first", function()
    local function budget(object)
      local env = { OBJECT = ("%s/examples/%s.bpf.o"):format(support.build, object) }
      return support.run { "luajit", "tests/runner/busted.lua", "examples/budget_spec.lua", env = env }
    end
    assert.equal(0, budget("firewall_hashed").status)
    local failed = budget "firewall"
    assert.equal(1, failed.status)
    assert.matches("%d+ instructions a packet, and the budget is 300", failed.stdout)
  end)

  it("cgroup_ipc reads the one instruction a cycle of this processor", function()
    local cgroup = counting.cgroup(counting.unique_name())
    local loop = ("echo $$ >%s/cgroup.procs; echo; while :; do :; done"):format(cgroup.path)
    local worker = support.start { "sh", "-c", loop }
    support.eventually(function()
      return worker:stdout() ~= ""
    end, "the worker")
    local shown = support.must(support.bpfscript { "examples/cgroup_ipc.lua", "0.1", cgroup.name })
    assert.matches("bpfscript%-stat%-%d+ +[%d,]+ +1%.00\n", shown)
  end)
end)
