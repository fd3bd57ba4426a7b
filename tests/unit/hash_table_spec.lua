local support = require "tests.support"

describe("the hash table of the core", function()
  it("agrees with a plain array while entries are added, visited and removed", function()
    -- 32 keys fill the smallest table as far as it goes, so that runs of entries wrap around its end.
    for _, keys in ipairs { "1", "32", "128", "500", "4096" } do
      assert.equal("same\n", support.must { support.workload "hash_table_model", keys })
    end
  end)
end)
