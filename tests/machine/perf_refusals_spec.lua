-- Each flag that the installed perf lists is either ours too, or refused with what to do instead.
local support = require "tests.support"

for _, tool in ipairs { "stat", "record", "report" } do
  describe(tool .. ".lua", function()
    it("has each of perf's flags, or names its replacement", function()
      local help, seen = support.run { "perf", tool, "-h" }, 0
      local own = support.must(support.bpfscript { tool .. ".lua", "--help" })
      for flags in (help.stdout .. help.stderr):gmatch "\n +(%-?%a?,? ?%-%-[%w-]+)" do
        for flag in flags:gmatch "[%w-]+" do
          seen = seen + 1
          if not own:find("[ ,] " .. flag:gsub("%-", "%%-") .. "[,%s]") then
            local result = support.run(support.bpfscript { tool .. ".lua", flag, "true" })
            assert.equal(2, result.status)
            assert.matches(("%s is a flag of perf %s"):format(flag, tool), result.stderr, 1, true)
            assert.matches("\nhint: ", result.stderr)
            assert.not_matches("see --help", result.stderr, 1, true)
          end
        end
      end
      assert.is_true(seen > 60)
    end)
  end)
end
