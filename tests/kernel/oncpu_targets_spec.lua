local bs = require "bpfscript"
local lists = require "bpfscript.util.lists"
local support = require "tests.support"
local waits = require "tests.support.waits"

local it_with_filter = support.needing_linux("5.18", it)

local SHAPES = support.workload "stack_shapes"
local FREQUENCY = support.guest and 200 or 1000

local function open(options)
  options.frequency = FREQUENCY
  return support.closing(bs.oncpu(options))
end

local function await_samples(session, pid)
  support.eventually(function()
    return session:read():filter({ frame = "first_caller", pid = pid }).count >= 10
  end, "samples")
end

local function pid_in(path)
  return support.eventually(function()
    return support.exists(path) and tonumber(support.read(path):match "%d+\n")
  end, path)
end

-- A shell that starts a spinner at each line that it is sent, and leaves it an orphan.
local function start_parent()
  local folder = support.folder()
  support.must { "mkfifo", folder .. "/orders" }
  local script = [[exec 3<>"$1/orders"; echo $$ >"$1/ready"
    while read -r name <&3; do ("$0" forever plain & echo $! >"$1/$name"); done]]
  local parent = support.closing(bs.spawn { "sh", "-c", script, SHAPES, folder }):start()
  pid_in(folder .. "/ready")
  return parent,
    function(name)
      support.write(folder .. "/orders", name .. "\n")
      return pid_in(folder .. "/" .. name)
    end
end

describe("the targets of bs.oncpu", function()
  it("include children that start later, even while it is stopped, and no bystander", function()
    local parent, add_spinner = start_parent()
    local bystander = support.closing(bs.spawn { SHAPES, "forever", "plain" }):start()
    local session = open({ pid = parent.pid }):start()
    local first = add_spinner "first"
    await_samples(session, first)
    session:stop()
    local second = add_spinner "second"
    await_samples(session:start(), second)
    local profile = session:stop():read()
    assert.equal(0, profile:filter({ pid = bystander.pid }).count)
    assert.equal(2, #profile:filter({ frame = "first_caller" }):group "pid")
  end)

  it_with_filter("take as many descriptors for many threads as for three", function()
    local function descriptors(pid)
      collectgarbage()
      local before = support.open_descriptors()
      open { pid = pid }
      return support.open_descriptors() - before
    end
    local few, many = waits.start "sleepers", waits.start("crowd", 100)
    descriptors(few.pid)
    assert.equal(descriptors(few.pid), descriptors(many.pid))
  end)

  it_with_filter("can be thousands of threads under a low limit on descriptors #portable", function()
    local crowd, path = waits.start("crowd", 2000), support.folder() .. "/out.pb.gz"
    local limit = 100 + 16 * #require("bpfscript.system.cpus").possible()
    local record = support.bpfscript { "record.lua", "-p", crowd.pid, "--duration", 0.1, "-o", path }
    support.must(lists.extend({ "prlimit", ("--nofile=%d"):format(limit) }, record))
    assert.equal("sample", bs.load(path).method)
  end)

  it_with_filter("give the CPU time of processes that live for less than a period #portable", function()
    -- Timers of their own would find almost none of it.
    local PERIOD, LEAST_SAMPLES = 5e6, 400
    local script = "i=0; while [ $i -lt 500 ]; do (:); i=$((i + 1)); done"
    -- A stalled CPU takes no samples, but the kernel charges its time to the process.
    support.undisturbed(function()
      local recorded, used = 0, 0
      while used < LEAST_SAMPLES * PERIOD do
        local child = support.closing(bs.spawn { "sh", "-c", script })
        recorded = recorded
          + bs.with(bs.oncpu { child = child, period = PERIOD }, function(session)
            return session:run().total
          end)
        child:wait()
        used = used + 1e9 * (child.user_seconds + child.system_seconds)
      end
      assert.near(1, recorded / used, 0.35)
    end)
  end)

  it("come with a warning where events of their own miss short processes #portable", function()
    local function warnings(env, script, ...)
      local path = support.folder() .. "/out.pb.gz"
      local words = lists.extend({ "record.lua", "-o", path, env = env, ... }, { "--", "sh", "-c", script })
      support.must(support.bpfscript(words))
      return table.concat(bs.load(path).warnings, "\n")
    end
    local many = "i=0; while [ $i -lt 100 ]; do (:); i=$((i + 1)); done"
    local WARNING = "threads ended, and each had a sampling period of its own"
    local without_bpf = support.lacking "bpf"
    assert.matches("101 " .. WARNING, warnings(without_bpf, many, "-F", 97))
    assert.matches("101 " .. WARNING, warnings(nil, many, "-e", "faults", "-c", 1000))
    assert.not_matches(WARNING, warnings(without_bpf, "(:); :", "-F", 97))
    assert.not_matches(WARNING, warnings(nil, many, "-e", "faults", "-c", 1))
    if support.has_linux "5.18" then
      assert.not_matches(WARNING, warnings(nil, many, "-F", 97))
    end
  end)

  it("are followed by events of their own for a user who may not load BPF programs #portable", function()
    local path = support.folder() .. "/out.pb.gz"
    local bystander = support.closing(bs.spawn { SHAPES, "forever", "plain" }):start()
    local script = '"$0" spin plain; "$0" spin plain; :'
    local argv = support.bpfscript { "record.lua", "-F", 1000, "-o", path, "--", "sh", "-c", script, SHAPES }
    argv.env = support.lacking "bpf"
    support.must(argv)
    local profile = bs.load(path)
    assert.equal(2, #profile:filter({ frame = "first_caller" }):group "pid")
    assert.equal(0, profile:filter({ pid = bystander.pid }).count)
  end)
end)
