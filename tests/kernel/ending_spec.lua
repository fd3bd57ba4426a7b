local bs = require "bpfscript"
local counting = require "tests.support.counting"
local support = require "tests.support"
local tasks = require "bpfscript.system.tasks"

local SIGTERM = 15

-- `nap NAME` sleeps, and leaves its id in that file. It starts no process, which would count as a descendant.
local NAP = [[echo $$ >$1; exec sleep 600]]

-- Tells a process from a later one with the same id.
local function start_time(id)
  local stat = require("bpfscript.system.sysfs").read(("/proc/%d/stat"):format(id)) or ""
  return stat:match("^.*%) %S" .. (" %S+"):rep(18) .. " (%d+)")
end

-- Starts `script` in a new folder, and gives the ids of the naps once they have all begun.
local function start(launch, script, names)
  local folder, ids = support.folder(), {}
  support.write(folder .. "/nap", NAP)
  local started = launch { "sh", "-c", ("cd %s; %s"):format(folder, script) }
  for _, name in ipairs(names) do
    local path = folder .. "/" .. name
    local id = support.eventually(function()
      return support.exists(path) and tonumber(support.read(path))
    end, name)
    local began = start_time(id)
    support.defer(function()
      return began and start_time(id) == began and support.run { "kill", "-9", id }
    end)
    ids[name] = id
  end
  return started, ids, folder
end

local function spawn(argv)
  return support.closing(bs.spawn(argv):start())
end

local function survivors(ids)
  local found = {}
  for name, id in pairs(ids) do
    found[name] = tasks.process_of_living(id) and true
  end
  return found
end

describe("closing a command", function()
  it("ends its children and orphans, but no daemon and nobody else's", function()
    local _, others = start(spawn, "(sh nap stranger &); exec sleep 600", { "stranger" })
    local script =
      "(env -i sh nap orphan &); setsid sh nap daemon & sh -c 'sh nap grandchild; touch late'; touch late"
    local child, ids, folder = start(spawn, script, { "orphan", "daemon", "grandchild" })
    assert.equal(0, child:close())
    assert.same({ { daemon = true }, { stranger = true } }, { survivors(ids), survivors(others) })
    assert.is_false(support.exists(folder .. "/late"))
    assert.equal("sh was still running, so it was terminated with 3 descendants", child.note)
  end)

  it("kills a descendant that ignores SIGTERM", function()
    local child, ids = start(spawn, "(trap '' TERM; exec sh nap deaf); true", { "deaf" })
    assert.equal(0, child:close())
    assert.same({}, survivors(ids))
  end)

  it("leaves alone what a command that ended by itself left behind", function()
    local child, ids = start(spawn, "sh nap left & exit 7", { "left" })
    child:wait()
    assert.same({ 7, { left = true } }, { child:close(), survivors(ids) })
    assert.is_nil(child.note)
  end)
end)

describe("a script that ends its command", function()
  it("says so at --duration, and spares the target of -p", function()
    local target = support.start { "sleep", "600" }
    local result = counting.stat("-e cs --duration 50ms -p " .. target.pid, "sleep", "600")
    assert.equal(0, result.status)
    assert.matches("\nnote: sleep was still running, so it was terminated\n$", result.stderr)
    assert.is_false(target.child:ended())
  end)

  it("spares the orphans of the bpfscript that started it, and ends those of one that it started", function()
    local inner = table.concat(counting.argv("-e cs", "sh", "-c"), " ")
    local script = ([[
      (sh nap outer &)
      %s '(sh nap first &); until test -e first; do sleep 0.05; done; kill $PPID; exec sleep 600' 2>/dev/null
      %s '(sh nap second &); exec sleep 600' 2>/dev/null
    ]]):format(inner, inner)
    local child, ids = start(spawn, script, { "outer", "second" })
    assert.same({ outer = true, second = true }, survivors(ids))
    child:close()
    assert.same({}, survivors(ids))
  end)

  -- The second is what an outer bpfscript's mark looks like, and too low for a new one. Like any mark it must
  -- be ours alone, or the clean-up of this spec would end the commands of another run of it.
  local mark = ("%.0f"):format(2 ^ 52 + support.read("/proc/self/stat"):match "^%d+")
  for what, limit in pairs { ["100"] = "100", ["about 2^52"] = mark } do
    it("takes no stranger for an orphan under a hard limit of " .. what .. " file locks", function()
      local function limited(argv)
        return support.start { "prlimit", "--locks=" .. limit, unpack(argv) }
      end
      local _, others = start(limited, "(sh nap stranger &); exec sleep 600", { "stranger" })
      local running, ids = start(function(argv)
        return limited(counting.argv("-e cs", unpack(argv)))
      end, "sh nap child; true", { "child" })
      assert.matches("terminated with 1 descendant\n", running:finish(SIGTERM).stderr)
      assert.same({ {}, { stranger = true } }, { survivors(ids), survivors(others) })
    end)
  end

  it("ends the descendants when it is terminated itself", function()
    local running, ids = start(function(argv)
      return support.start(counting.argv("-e cs", unpack(argv)))
    end, "sh nap child; true", { "child" })
    assert.matches("terminated with 1 descendant\n", running:finish(SIGTERM).stderr)
    assert.same({}, survivors(ids))
  end)
end)
