local support = require "tests.support"

describe("the unwinding rules", function()
  local maps = support.read "/proc/self/maps"

  for what, file in pairs {
    libc = { path = maps:match "%S+/libc%.so%S*", stride = 37 },
    ["the dynamic linker"] = { path = maps:match "%S+/ld%-linux%S+", stride = 3 },
    ["a program"] = { path = support.workload "stack_shapes", stride = 1 },
  } do
    it("of " .. what .. " are those that libdw finds", function()
      local text = support.must { support.workload "cfi_compare", file.stride, file.path }
      assert.is_true(tonumber(text:match "^(%d+) agree\n$" or 0) > 1000, text)
    end)
  end
end)
