local bs = require "bpfscript"
local support = require "tests.support"

local PRELUDE = [[
  local function send(name)
    os.execute(("kill -%s $PPID"):format(name))
  end
]]

local function run(code)
  return support.must(support.bpfscript { "-e", PRELUDE .. code })
end

describe("bs.on_signal", function()
  it("calls its function in the next wait, once for signals that came together", function()
    local code = [[
      bs.on_signal("USR1", function() io.write "one " end)
      bs.on_signal("USR2", function() io.write "two " end)
      send "USR2"
      send "USR2"
      io.write "busy "
      assert(bs.sleep(0))
      send "USR1"
      assert(bs.sleep(0))]]
    assert.equal("busy two one ", run(code))
  end)

  it("wakes a wait, which then goes on", function()
    local code = [[
      local child = bs.spawn { "sh", "-c", "kill -USR2 $PPID; exec sleep 600" }
      bs.on_signal("USR2", function() child:kill(9) end)
      print(child:wait(), bs.interrupted())]]
    assert.equal("137\tfalse\n", run(code))
  end)

  it("is replaced by a later handler, and ignores the signal once it is closed", function()
    local code = [[
      local first = bs.on_signal("USR2", function() io.write "first " end)
      local second = bs.on_signal("USR2", function() io.write "second " end)
      first:close()
      send "USR2"
      bs.sleep(0)
      second:close()
      send "USR2"
      bs.on_signal("USR2", function() io.write "third " end)
      bs.sleep(0)]]
    assert.equal("second ", run(code))
  end)

  it("leaves a command the default action", function()
    local code = [[
      bs.on_signal("USR2", print)
      print(bs.spawn({ "sh", "-c", "kill -USR2 $$" }):wait())]]
    assert.equal("140\n", run(code))
  end)

  it("refuses other signals, and any outside the command", function()
    assert.matches("expected one of USR1, USR2", support.failure(bs.on_signal, "TERM", print))
    assert.equal("unsupported", support.failure(bs.on_signal, "USR2", print).kind)
  end)
end)
