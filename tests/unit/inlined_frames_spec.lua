-- Inlined frames and source lines, in profiles whose frames are made up.
local bs = require "bpfscript"
local support = require "tests.support"

local APP, PYTHON = { path = "/bin/app" }, { path = "/bin/python" }

local function frame(name, line, mapping, address, inlined)
  local file = line and name .. ".c"
  return {
    name = name,
    kind = "user",
    file = file,
    line = line,
    mapping = mapping,
    address = address,
    inlined = inlined,
  }
end

local function profile_of(...)
  return bs.profile(bs.lists.map({ ... }, function(stack)
    return { stack = stack, total = 1 }
  end))
end

local function stacks_of(profile)
  local found = {}
  for sample in profile:samples() do
    found[#found + 1] = sample.stack
  end
  return found
end

describe("inlined frames", function()
  it("are saved whole, also without their caller and in a long chain", function()
    local outer, inner = frame("outer", 1, APP, "0x10"), frame("inner", 2, APP, "0x10", true)
    local long = { outer }
    for depth = 2, 150 do
      long[depth] = frame("deep", depth, APP, "0x10", true)
    end
    local profile = profile_of(
      { outer, inner },
      { outer },
      { inner },
      { frame("other", 3, APP, "0x20"), inner, outer, inner },
      long
    )
    local path = support.folder() .. "/profile.pb.gz"
    profile:save(path)
    assert.same(stacks_of(profile), stacks_of(bs.load(path)))
    assert.is_true(stacks_of(profile)[1][2].inlined)
  end)
end)

describe("the line of a stack", function()
  local function line_of(stack)
    return profile_of(stack):group("line")[1].key
  end

  it("is that of the innermost frame that has one", function()
    assert.equal("b.c:2", line_of { frame("a", 1, APP, "0x1"), frame("b", 2, APP, "0x2"), frame "read" })
    assert.equal("[none]", line_of { frame "read" })
  end)

  it("is not in an interpreter, but may be in its program's native code", function()
    local script, eval = frame("script", 7, PYTHON), frame("eval", 1, PYTHON, "0x1")
    assert.equal("script.c:7", line_of { eval, script, eval })
    assert.equal("module.c:3", line_of { script, eval, frame("module", 3, APP, "0x2") })
  end)
end)
