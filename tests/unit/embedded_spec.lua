local library = require "bpfscript.core.library"
local support = require "tests.support"

local function compiled(source)
  return string.dump(assert(loadstring(source, "=module")))
end

describe("the embedded Lua", function()
  it("is shorter than its source, and compiles to the same code on the same lines", function()
    local source_bytes, embedded_bytes = 0, 0
    for path in support.must({ "find", "lua/bpfscript", "-name", "*.lua" }):gmatch "[^\n]+" do
      local name = path:gsub("^lua/", ""):gsub("^(bpfscript/.*)/init%.lua$", "%1.lua")
      local source, embedded = support.read(path), assert(library.embedded_file(name), name)
      assert.is_true(compiled(source) == compiled(embedded), path)
      source_bytes, embedded_bytes = source_bytes + #source, embedded_bytes + #embedded
    end
    assert.is_true(embedded_bytes < 0.8 * source_bytes)
  end)
end)
