local bs = require "bpfscript"
local counting = require "tests.support.counting"
local lfs = require "lfs"
local support = require "tests.support"

local function names(cgroups)
  return bs.lists.map(cgroups, function(cgroup)
    return cgroup.name
  end)
end

local function failure_of(...)
  return select(2, bs.errors.try(...))
end

describe("bs.cpus", function()
  it("lists the online CPUs, or those of a list", function()
    assert.equal(support.read("/sys/devices/system/cpu/online"):match "%S+", tostring(bs.cpus()))
    assert.same({ 0 }, bs.cpus "0,0-0")
    assert.equal("not_found", failure_of(bs.cpus, 65535).kind)
    assert.equal("bad_data", failure_of(bs.cpus, "3-1").kind)
  end)
end)

describe("bs.threads", function()
  it("lists the threads of a process by the id of any, and none once it is gone", function()
    local child = counting.workers(3, 1).child
    local tids = bs.lists.map(bs.files.list(("/proc/%d/task"):format(child.pid)), tonumber)
    table.sort(tids)
    local expected = bs.lists.map(tids, function(tid)
      local comm = support.read(("/proc/%d/task/%d/comm"):format(child.pid, tid)):match "[^\n]*"
      return { pid = child.pid, tid = tid, comm = comm }
    end)
    assert.is_true(#tids >= 3)
    assert.same(expected, bs.threads(child.pid))
    assert.same(expected, bs.threads(tids[#tids]))
    assert.matches("PID +TID +COMM\n *" .. child.pid, tostring(bs.threads(child.pid)))
    child:close()
    assert.same({}, bs.threads(child.pid))
  end)
end)

describe("bs.cgroups", function()
  it("selects by name, by pattern and by process", function()
    local top = counting.cgroup(counting.unique_name())
    local below = counting.cgroup(top.name .. "/a")
    local found = bs.cgroups(below.name .. ", " .. top.name .. "," .. below.name)
    assert.same({ below.name, top.name }, names(found))
    assert.same({ below.path, lfs.attributes(below.path, "ino") }, { found[1].path, found[1].id })
    assert.same({ top.name, below.name }, names(bs.cgroups("^" .. top.name)))
    assert.same({}, bs.cgroups { "^" .. top.name })
    assert.is_true(bs.lists.set(names(bs.cgroups()))[below.name])

    local workers = counting.workers(1, 1)
    support.write(below.path .. "/cgroup.procs", workers.pid)
    assert.equal(found[1].id, bs.cgroups({ pid = workers.child.pid })[1].id)
  end)

  it("leaves out what is not there, unless it is required", function()
    local absent = counting.unique_name()
    for _, selector in ipairs { absent, "^" .. absent, { absent }, { pid = 2 ^ 31 - 1 } } do
      assert.same({}, bs.cgroups(selector))
      assert.equal("not_found", failure_of(bs.cgroups, selector, { required = true }).kind)
    end
  end)
end)

describe("bs.files #portable", function()
  it("reads, lists and describes files, and returns its failures", function()
    local folder = support.folder()
    support.write(folder .. "/a", "four")
    assert.same({ "a" }, bs.files.list(folder))
    assert.equal("four", bs.files.read(folder .. "/a", 4))
    assert.equal("limit", select(2, bs.files.read(folder .. "/a", 3)).kind)
    assert.same({ "file", 4 }, { bs.files.status(folder .. "/a").type, bs.files.status(folder .. "/a").size })
    assert.equal("not_found", select(2, bs.files.status(folder .. "/b")).kind)
  end)

  it("puts TMPDIR first among the temporary folders, unless it is relative", function()
    local script = 'print(table.concat(require("bpfscript").files.temporary_folders(), " "))'
    local path = support.write(support.folder() .. "/folders.lua", script)
    for value, first in pairs { ["/own"] = "/own ", own = "" } do
      local printed = support.must(support.bpfscript { path, env = { TMPDIR = value } })
      assert.equal(first .. "/var/tmp /tmp /dev/shm\n", printed)
    end
  end)

  it("reads up to 64 MiB unless told otherwise", function()
    assert.equal(support.read "/proc/version", bs.files.read "/proc/version")
    assert.matches("limit of 67108864 bytes", select(2, bs.files.read "/dev/zero").message)
  end)

  it("says that a folder is one, whatever the limit", function()
    assert.matches("Is a directory", select(2, bs.files.read(support.folder(), 0)).message)
  end)
end)

describe("bs.wall_clock #portable", function()
  it("agrees with os.time", function()
    local before, now = os.time(), bs.wall_clock()
    assert.is_true(before <= now and now < os.time() + 2)
  end)
end)
