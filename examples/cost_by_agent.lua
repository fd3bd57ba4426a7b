-- Which agent's BPF programs take the most CPU?
--   bpfscript examples/cost_by_agent.lua [DURATION]
local bs = require "bpfscript"

local owner_of = {}
for _, program in ipairs(bs.programs()) do
  local holder = program.holders[1]
  if holder then
    owner_of[program.id] = ("%s(%d)"):format(holder.comm, holder.pid)
  end
end

local result = bs.counters({ program = "all", events = "run-time", nesting = true }):run(arg[1] or "5s")
local nanoseconds, owners = {}, {}
for _, row in ipairs(result.rows) do
  local owner = owner_of[row.program.id] or "no process"
  if not nanoseconds[owner] then
    nanoseconds[owner] = 0
    table.insert(owners, owner)
  end
  nanoseconds[owner] = nanoseconds[owner] + (row.value or 0) - (row.nested or 0)
end
table.sort(owners, function(a, b)
  return nanoseconds[a] > nanoseconds[b]
end)

for _, owner in ipairs(owners) do
  local share = bs.text.percent(nanoseconds[owner] / 1e9 / result.seconds)
  print(("%7s of a CPU  %s"):format(share, bs.text.printable(owner)))
end
