local bs = require "bpfscript"
local support = require "tests.support"

-- Prints the nice value and the policy of the process whose id follows.
local SHOW = "cut -d' ' -f19,41 /proc/"
local ORDINARY, RAISED = "0 0\n", "-15 0\n"

local function scheduling_of_self()
  return support.must { "sh", "-c", SHOW .. "$PPID/stat" }
end

-- Gives how record.lua and its command are scheduled, when it is started through `launcher`.
local function record_under(launcher)
  local command = ("%s$PPID/stat; %s$$/stat"):format(SHOW, SHOW)
  local words = { support.binary, "record.lua", "-q", "-o", "/dev/null", "sh", "-c", command }
  local result = support.run(bs.lists.extend(launcher, words))
  assert.equal(0, result.status, result.stderr)
  assert.not_matches("priority", result.stderr)
  return result.stdout
end

-- The specs may themselves have been started with a nice value.
local function from_nice_zero(...)
  return { "nice", "-n", -tonumber(scheduling_of_self():match "%S+"), ... }
end

describe("a raised priority", function()
  it("is record.lua's, and not its command's", function()
    assert.equal(RAISED .. ORDINARY, record_under(from_nice_zero()))
  end)

  it("passes to no command, however that is started", function()
    local code = [[
      assert(bs.script.raise_priority())
      local show = arg[1] .. "$$/stat"
      os.execute(show)
      bs.spawn({ "sh", "-c", show }):wait()
      io.write(io.popen(show):read "*a", io.popen(arg[1] .. "$PPID/stat"):read "*a")]]
    assert.equal(ORDINARY:rep(3) .. RAISED, support.must(from_nice_zero(support.binary, "-e", code, SHOW)))
  end)

  it("leaves the user's own choice to record.lua and its command #portable", function()
    assert.equal(("5 0\n"):rep(2), record_under(from_nice_zero("nice", "-n", "5")))
    assert.equal(("-3 0\n"):rep(2), record_under(from_nice_zero("nice", "-n", "-3")))
    assert.equal(("0 3\n"):rep(2), record_under(from_nice_zero("chrt", "--batch", "0")))
  end)

  it("is done without where it is not allowed #portable", function()
    local launcher = from_nice_zero("prlimit", "--nice=0", "setpriv", "--bounding-set=-sys_nice")
    assert.equal(ORDINARY:rep(2), record_under(launcher))
  end)

  it("is not given to a program that embeds the library #portable", function()
    local before = scheduling_of_self()
    assert.is_false(bs.script.raise_priority())
    assert.equal(before, scheduling_of_self())
  end)
end)
