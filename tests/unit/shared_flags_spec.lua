local bs = require "bpfscript"
local support = require "tests.support"

describe("bs.script.where_flag", function()
  local function where(words)
    return bs.script.parse(words, { name = "x", summary = "y" }, function(parser)
      bs.script.where_flag(parser, "Keep these.")
    end).where
  end

  it("joins its conditions so that all have to hold", function()
    assert.is_nil(where {})
    assert.equal("a || b", where { "--where", "a || b" })
    assert.equal("((a || b) && (c)) && (d)", where { "--where", "a || b", "--where=c", "--where", "d" })
  end)
end)

describe("bs.script.delay", function()
  it("waits that long", function()
    local began = bs.now()
    bs.script.delay "20ms"
    assert.is_true(bs.now() - began >= 0.019)
  end)

  it("runs the command meanwhile, and ends with it", function()
    local child = support.closing(bs.spawn { "sh", "-c", "exit 3" })
    bs.script.delay(3600, child)
    assert.equal(3, child:close())
  end)
end)
