-- record.lua, run inside each kind of namespace that a container has.
local bs = require "bpfscript"
local cgroups = require "bpfscript.system.cgroups"
local lists = require "bpfscript.util.lists"
local sampled = require "tests.support.sampled"
local stacks = require "tests.support.stacks"
local support = require "tests.support"

local FIRST = { stacks.MAIN .. ";first_caller" }

-- Runs `script` behind `prefix`. Its command `record` takes record.lua's words; $1 is the workload.
local function run(prefix, script)
  local path = support.folder() .. "/r.pb.gz"
  local record = ('record() { %s record.lua -F 200 -o %s "$@"; }; '):format(support.binary, path)
  local result = support.run(lists.extend(prefix, { "sh", "-ec", record .. script, "sh", stacks.shapes }))
  return result, result.status == 0 and bs.load(path)
end

local function recording(prefix, script)
  local result, profile = run(prefix, script)
  return assert(profile, result.stderr), result.stderr
end

-- The words that start a command in a new cgroup, and that cgroup's name.
local function in_new_cgroup(...)
  local name = "/bpfscript-inside-" .. support.folder():match "[^/]*$"
  local folder = cgroups.hierarchy().path .. name
  support.must { "mkdir", folder }
  support.defer(function()
    support.eventually(function()
      return support.run({ "find", folder, "-depth", "-type", "d", "-delete" }).status == 0
    end, "the cgroup to empty")
  end)
  return { "sh", "-c", 'echo $$ > "$0/cgroup.procs"; exec "$@"', folder, ... }, name
end

local OF_SPINNER = '"$1" forever plain & trap "kill $!; wait" EXIT; record --cgroup-of $! -- "$1" spin plain'

describe("record.lua", function()
  for _, offset in ipairs { -2, 100000 } do
    it(("names samples in a time namespace that is %d s off"):format(offset), function()
      local prefix = { "unshare", "--time", "--monotonic", offset, "--boottime", 5000, "--fork" }
      local profile = recording(prefix, 'record "$1" spin plain')
      assert.same(FIRST, stacks.callers(profile))
      assert.near(os.time(), profile.window.start, 600)
    end)
  end

  it("says that a PID namespace hides the threads outside it", function()
    support.closing(bs.spawn { stacks.shapes, "forever", "plain" }):start()
    local prefix = { "unshare", "--pid", "--fork", "--mount-proc" }
    local profile = recording(prefix, 'record -a -- sh -c "$1 spin plain; sleep 0.3"')
    assert.same(FIRST, stacks.callers(profile))
    assert.equal(1, #profile:filter({ frame = "first_caller" }):group "pid")
    assert.matches("outside this PID namespace", sampled.notes(profile))
  end)

  it("refuses the /proc of another PID namespace", function()
    assert.matches("/proc belongs to another", run({ "unshare", "--pid", "--fork" }, "record true").stderr)
  end)

  it("refuses a user namespace", function()
    assert.matches("outside this user namespace", run({ "unshare", "-Ur" }, "record true").stderr)
  end)

  it("finds a process's cgroup from a cgroup namespace that has the machine's mount", function()
    local prefix, name = in_new_cgroup("unshare", "--cgroup")
    local profile = recording(prefix, OF_SPINNER)
    -- Samples that a slow machine loses have no cgroup.
    local named = lists.filter(profile:group "cgroup", function(group)
      return group.key ~= "[none]"
    end)
    assert.same({ name, 1 }, { named[1].key, #named })
  end)

  it("names cgroups below the mount of a cgroup namespace, removed ones too", function()
    local hierarchy = cgroups.hierarchy()
    local kind = hierarchy.version == 2 and "cgroup2" or "cgroup -o perf_event"
    local script = ([[
      cd /; umount %s; mount -t %s none %s; cd %s
      record -- sh -ec 'mkdir job; sh -c "echo \$\$ > job/cgroup.procs; exec $0 spin plain"
        until rmdir job; do sleep 0.01; done' "$1"
    ]]):format(hierarchy.path, kind, hierarchy.path, hierarchy.path)
    local profile = recording(in_new_cgroup("unshare", "--cgroup", "--mount"), script)
    assert.equal("/job", profile:filter({ frame = "first_caller" }):top(1, "cgroup")[1].key)
  end)
end)
