-- The other kernel specs rely on what the runner and the guests set up.
local support = require "tests.support"

local guest = support.guest

local function output(command)
  return (support.must({ "sh", "-c", command .. " 2>&1" }):gsub("\n$", ""))
end

local function filesystem(path)
  return output("stat -f -c %T " .. path)
end

describe("the test environment", function()
  it("has a bpffs and a tracefs", function()
    assert.equal("bpf_fs", filesystem "/sys/fs/bpf")
    assert.equal("tracefs", filesystem "/sys/kernel/tracing")
  end)

  it("can make a veth pair with a tc hook", function()
    local script = "ip link add v0 type veth peer v1 && tc qdisc add dev v0 clsact && tc qdisc show dev v0"
    assert.matches("qdisc clsact", output(("unshare --net sh -c '%s'"):format(script)))
  end)

  it("runs the kernel that the guest is named after, on two CPUs", function()
    if not guest then
      pending "this is not a guest"
    end
    if guest == "newest" then
      assert.equal("disabled", output "cat /sys/kernel/sched_ext/state")
      assert.is_true(tonumber(output("uname -r"):match "^%d+") >= 7)
    else
      assert.equal(guest, output("uname -r"):match "^%d+%.%d+")
    end
    assert.equal("2", output "nproc")
    assert.matches("LOOPBACK,UP", output "ip link show lo")
  end)

  it("has cgroup v2 alone, but beside v1 on 6.12", function()
    if not guest then
      pending "this is not a guest"
    elseif guest ~= "6.12" then
      assert.equal("cgroup2fs", filesystem "/sys/fs/cgroup")
    else
      assert.equal("cgroup2fs", filesystem "/sys/fs/cgroup/unified")
      assert.equal("cgroupfs", filesystem "/sys/fs/cgroup/perf_event")
    end
  end)

  it("has a perf that counts through BPF and records off-CPU time", function()
    if guest ~= "6.1" then
      pending "perf's skeletons are known to load only on 6.1"
    end
    local perf = '"$BPFSCRIPT_PEERS/perf" '
    local row = output(perf .. "stat -x, --bpf-counters -e task-clock true")
    assert.is_true(tonumber(row:match "^[%d.]+" or 0) > 0, row)
    local record = perf .. "record -q --off-cpu -e dummy -B -N -o /tmp/off-cpu.data sleep 0.01"
    assert.matches("offcpu%-time", output(record .. " && " .. perf .. "evlist -i /tmp/off-cpu.data"))
  end)
end)
