-- The maps of programs that other tools load, beside what `bpftool map dump` shows of them.
local bs = require "bpfscript"
local support = require "tests.support"

local function bytes_of(hexadecimal)
  return string.char(unpack(bs.lists.map(hexadecimal, tonumber)))
end

-- bpftool prints bytes as a list of numbers, and an anonymous union as a member without a name.
local function assert_agrees(theirs, ours)
  if type(theirs) ~= "table" then
    return assert.equal(theirs, ours)
  end
  for key, item in pairs(theirs) do
    assert_agrees(item, key == "" and ours or type(ours) == "string" and ours:byte(key) or ours[key])
  end
end

-- Returns how many entries there are.
local function assert_as_bpftool(map)
  local listed, count = {}, 0
  for key, value in map:entries() do
    listed[#listed + 1] = { key = key, value = value }
  end
  local dumped = bs.json.decode(support.must { "bpftool", "-j", "map", "dump", "id", tostring(map.id) })
  for index, entry in ipairs(dumped) do
    assert.same(listed[index].value, map:get(bytes_of(entry.key)))
    local formatted = entry.formatted
    if formatted then
      local value = formatted.value
        or bs.lists.map(formatted.values, function(of_cpu)
          return of_cpu.value
        end)
      assert_agrees({ key = formatted.key, value = value }, listed[index])
    end
    count = index
  end
  assert.equal(#listed, count)
  return count
end

local function await_output(command, text)
  support.eventually(function()
    return command:stdout():find(text)
  end, text)
end

local function map_of(pid, name)
  return bs.map { program = { pid = pid }, name = name }
end

describe("the maps", function()
  it("of xdp-filter are found by their pins, and read as bpftool reads them", function()
    local commands = [[set -e; mount -t bpf bpf /sys/fs/bpf; ip link add v0 type veth peer name v1
      xdp-filter load v0 -m skb -f ipv4,ipv6; xdp-filter ip 192.0.2.1; xdp-filter ip 2001:db8::
      echo ready; exec sleep 600]]
    local owner = support.start { "unshare", "-mn", "sh", "-c", commands }
    support.eventually(function()
      assert(not owner.child:wait(0), owner:stderr())
      return owner:stdout():find "ready"
    end)
    local pins = ("/proc/%d/root/sys/fs/bpf/xdp-filter/"):format(owner.pid)
    local ipv4, ipv6 = bs.map(pins .. "filter_ipv4"), bs.map(pins .. "filter_ipv6")
    assert.is_table(ipv4:get "192.0.2.1")
    assert.equal(1, assert_as_bpftool(ipv4))
    assert.equal("\32\1\13\184" .. ("\0"):rep(12), ipv6:entries()().in6_u.u6_addr8)
    assert.equal(5, assert_as_bpftool(bs.map(pins .. "xdp_stats_map")))
  end)

  it("of libbpf-tools' syscount hold a process's system calls, and its settings", function()
    local folder = support.folder()
    local calls =
      "echo ready; until [ -e go ]; do :; done; for i in 1 2 3 4 5 6 7; do cd /; done; kill -STOP $$"
    local target = support.start { "sh", "-c", calls, cwd = folder }
    await_output(target, "ready")
    local tool = support.start { "stdbuf", "-oL", support.peer_tool "syscount", "-p", tostring(target.pid) }
    await_output(tool, "Tracing")
    support.write(folder .. "/go", "")
    support.eventually(function()
      return support.read(("/proc/%d/stat"):format(target.pid)):find "%) T "
    end)
    local data = map_of(tool.pid, "data")
    assert.is_true(assert_as_bpftool(data) >= 2)
    assert.equal(7, data:get(jit.arch == "x64" and 80 or 49).count)
    assert.equal(target.pid, map_of(tool.pid, ".rodata"):get "filter_pid")
  end)

  it("of bpftrace hold what its script stored", function()
    local script = 'interval:ms:10 { @answer[7] = -42; printf("stored\\n"); }'
    local tool = support.start { "stdbuf", "-oL", "bpftrace", "-e", script }
    -- Until then it loads programs that are gone at once, to try the kernel's features.
    await_output(tool, "stored")
    local answer = map_of(tool.pid, "AT_answer")
    assert.equal(1, assert_as_bpftool(answer))
    -- Only newer versions say in BTF that it has a sign.
    assert.equal("ffffffffffffffd6", ("%x"):format(answer:get(7)))
  end)
end)
