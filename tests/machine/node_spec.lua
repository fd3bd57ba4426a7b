-- The stacks of Node programs.
local bs = require "bpfscript"
local stacks = require "tests.support.stacks"
local support = require "tests.support"

-- Each kind of wait comes several times, since a stall can use one up before it begins.
local SCRIPT = [[
const { execSync } = require("child_process");
function waitForChild() { execSync("sleep 0.06"); }
function round(left) {
  waitForChild();
  if (left > 0) setTimeout(round, 60, left - 1);
}
round(5);
]]

-- The sleeping time of the main thread.
local function sleeps(script, ...)
  local folder = support.folder()
  local argv = bs.lists.extend(
    { "env", "-C", folder, "node", ... },
    { support.write(folder .. "/main.js", script) }
  )
  local child = support.closing(bs.spawn(argv))
  support.defer(function()
    os.remove(("/tmp/perf-%d.map"):format(child.pid))
  end)
  local profile = support.closing(bs.offcpu { child = child }):run()
  assert.equal(0, child:wait())
  return profile:filter { tid = child.pid, state = "sleeping" }
end

local function assert_has(pattern, profile)
  for line in stacks.all(profile):gmatch "[^\n]+" do
    if line:find(pattern) then
      return
    end
  end
  error(("no stack matches %s in\n%s"):format(pattern, stacks.all(profile)))
end

local FLAGS = { "--perf-basic-prof", "--interpreted-frames-native-stack" }
local IN_EXEC_SYNC = "^_start;.*waitForChild.*;[^;]*execSync.*SyncProcessRunner"

describe("a Node program", function()
  it("has its blocking calls apart from its idle loop", function()
    local profile = sleeps(SCRIPT)
    assert_has("^_start;.*SyncProcessRunner::Spawn;.*uv_run;", profile)
    assert_has("^_start;.*SpinEventLoop%w*;uv_run;", profile)
  end)

  it("has the names of JavaScript functions, with a perf map", function()
    assert_has(IN_EXEC_SYNC, sleeps(SCRIPT, unpack(FLAGS)))
  end)

  it("keeps its native names when it copies its code to huge pages", function()
    assert_has("^_start;.*SyncProcessRunner::Spawn;.*uv_run;", sleeps(SCRIPT, "--use-largepages=silent"))
  end)
end)
