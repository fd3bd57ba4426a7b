-- Reading a hash map of a million entries into Lua tables, beside bpftool's dump of it.
local bench = require "tests.bench.support"
local bs = require "bpfscript"
local support = require "tests.support"

local ENTRIES = 1e6

local flows = support.closing(bs.object(support.workload "flows.bpf.o")):map "flows"
for index = 1, ENTRIES do
  flows:set({ address = index, port = 443 }, { packets = 1, bytes = index })
end

local SUM = [[
  local packets = 0
  for _, counts in require("bpfscript").map(arg[1]):entries() do packets = packets + counts.packets end
  assert(packets == tonumber(arg[2]))
]]

local function cpu_time(argv)
  return (select(3, bench.command(argv)))
end

bench.compare {
  { work = "CPU time to read a map of a million entries", unit = "ns", target = 0.25 },
  peer = "`bpftool map dump`",
  rounds = 3,
  ours = function()
    return cpu_time(support.bpfscript { "-e", SUM, tostring(flows.id), tostring(ENTRIES) })
  end,
  theirs = function()
    return cpu_time { "sh", "-c", 'exec bpftool map dump id "$0" >/dev/null', tostring(flows.id) }
  end,
}
