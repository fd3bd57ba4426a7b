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

describe("the rules that are inferred from machine code", function()
  it("are those of libc's CFI, nearly everywhere", function()
    local libc = support.read("/proc/self/maps"):match "%S+/libc%.so%S*"
    local text = support.must { support.workload "inference_compare", 23, libc }
    local right, unknown, wrong = text:match "^(%d+) right, (%d+) unknown, (%d+) wrong\n$"
    assert.is_true(tonumber(right) > 1000 and unknown / right < 0.15 and wrong / right < 0.01, text)
  end)

  it("are none at a file's first byte, and after the last call of a function's cold part", function()
    assert.equal("0\n", support.must { support.workload "inference_edges" })
  end)
end)
