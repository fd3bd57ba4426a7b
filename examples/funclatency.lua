-- How long do the calls of a function take? Until the process ends, or Ctrl-C:
--   bpfscript examples/funclatency.lua POINT [PID]
local bs = require "bpfscript"

local at = arg[1] or bs.script.usage "expected a probe point, such as uprobe:libc:malloc"
local pid = arg[2] and (tonumber(arg[2]) or bs.script.usage "expected a process id")
local session = bs.counters({ at = at, hist = true, pid = pid }):start()
bs.script.note "counting until Ctrl-C"
local result = session:run()

for _, row in ipairs(result.rows) do
  print(("%s: %s"):format(bs.text.printable(row.point), bs.text.plural(row.runs, "call")))
  if row.histogram then
    local buckets = bs.lists.map(row.histogram.buckets, function(bucket)
      local bar = ("#"):rep(math.ceil(40 * bucket.runs / row.runs))
      return { bs.text.time(bucket.low), bs.text.time(bucket.high), bucket.runs, bar }
    end)
    print(bs.text.table({ ">FROM", ">TO", ">CALLS", "" }, buckets))
    print(("median %s, p99 %s"):format(bs.text.time(row.histogram.p50), bs.text.time(row.histogram.p99)))
  end
end
bs.script.notes(result.notes)
