local bs = require "bpfscript"
local support = require "tests.support"

local SOURCE = [[
  __attribute__((noipa)) long check(long number) { if (number % 2) throw number; return 10 * number; }
  int main() {
    int caught = 0;
    for (long number = 1; number <= 4; number++)
      try { check(number); } catch (long) { caught++; }
    return caught == 2 ? 0 : 1;
  }
]]

describe("a uretprobe program", function()
  it("sees the returns of a function that throws, which goes on working", function()
    local path = support.folder() .. "/throwing"
    support.must { "g++", "-O2", "-o", path, support.write(path .. ".cc", SOURCE) }
    local object =
      support.closing(bs.object(support.workload "user_probes.bpf.o", { programs = "on_return" }))
    local child = support.closing(bs.spawn { path })
    local session = support.closing(object:attach { child = child, at = { on_return = "check" } })
    local hits = support.all(session:events("hits", "struct hit"))
    assert.same({ { pid = child.pid, value = 20 }, { pid = child.pid, value = 40 } }, hits)
    assert.equal(0, child.status)
  end)
end)
