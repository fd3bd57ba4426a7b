-- LuaJIT's issue 829: compiled table traversal can crash.
local support = require "tests.support"

local SCRIPT = [[
  require "bpfscript"
  local copy = require("bpfscript.util.lists").copy
  if arg[1] == "own" then
    function copy(source)
      for _ in pairs(source) do end
    end
  end
  require("jit.dump").on "i"
  for _ = 1, 1000 do
    copy { a = 1, b = 2, c = 3 }
  end
]]

it("the library's walks of tables stay out of compiled code, where that can crash", function()
  local can_crash = jit.arch == "x64" and jit.version == "LuaJIT 2.1.0-beta3"
  local path = support.write(support.folder() .. "/walk.lua", SCRIPT)
  assert.matches("lj_vm_next", support.must(support.bpfscript { path, "own" }))
  assert.equal(can_crash, not support.must(support.bpfscript { path, "library" }):find "lj_vm_next")
end)
