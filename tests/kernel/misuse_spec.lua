local support = require "tests.support"

-- BPFSCRIPT_SEEDS tries more. Emulation is slow, so a guest runs only the use that reaches the probes.
local SEEDS = tonumber(os.getenv "BPFSCRIPT_SEEDS" or 1)

describe("wrong types, extreme numbers, closed handles and an eager collector", function()
  for seed = 1, SEEDS do
    it("crash nothing, with seed " .. seed, function()
      local isolated =
        { "unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--net", cwd = support.folder() }
      local words = {
        support.binary,
        support.root .. "/tests/support/misuse.lua",
        seed,
        support.build,
        support.guest and "program_counters",
      }
      local result = support.run(require("bpfscript.util.lists").extend(isolated, words))
      assert.equal(0, result.status, result.stderr:sub(-1500))
      local reach = support.json_lines(result.stdout:match "[^\n]*\n$")[1]
      assert.is_true(reach.informed > (support.guest and 30 or reach.functions * 0.7), result.stdout)
    end)
  end
end)
