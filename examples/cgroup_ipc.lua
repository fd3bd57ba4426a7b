-- Which services use the processor badly? Instructions per cycle for each cgroup, on counters that other
-- tools can share:
--   bpfscript examples/cgroup_ipc.lua DURATION CGROUP...
local bs = require "bpfscript"

local names = { unpack(arg, 2) }
if not names[1] then
  bs.script.usage "expected DURATION CGROUP..."
end

local result = bs.counters({ cgroup = names, events = "cycles,instructions", shared = true }):run(arg[1])
local cycles, rows = {}, {}
for _, row in ipairs(result.rows) do
  if row.status == "not supported" then
    bs.script.note(("%s: %s"):format(row.event, row.reason))
    return 1
  elseif row.event == "cycles" then
    cycles[row.cgroup] = row.value
  elseif (cycles[row.cgroup] or 0) > 0 then
    local ipc = row.value / cycles[row.cgroup]
    rows[#rows + 1] = { row.cgroup, bs.text.number(cycles[row.cgroup]), bs.text.number(ipc, 2) }
  end
end
print(bs.text.table({ "CGROUP", ">CYCLES", ">IPC" }, rows))
