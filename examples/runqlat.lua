-- How long do threads wait for a CPU? Until Ctrl-C:
--   bpfscript examples/runqlat.lua [TID]
local bs = require "bpfscript"

local only = arg[1] and (tonumber(arg[1]) or bs.script.usage "expected a thread's id")
local at = { "tracepoint:sched:sched_wakeup*", "tracepoint:sched:sched_switch" }
local fields = "woken = args.pid, prev_pid, next_pid, sleeps = prev_state & 0xff"
local session, queued_at, waits = bs.trace({ at = at, fields = fields }):start(), {}, {}

bs.script.note "tracing until Ctrl-C"
for event in session:events() do
  -- A thread is queued when it is woken, and when it leaves a CPU without going to sleep.
  queued_at[event.woken or event.prev_pid] = (event.woken or event.sleeps == 0) and event.time or nil
  local tid = event.next_pid
  if tid and tid > 0 and queued_at[tid] and tid == (only or tid) then
    local bound = 2 ^ select(2, math.frexp(math.max((event.time - queued_at[tid]) * 1e6, 1)))
    waits[bound], queued_at[tid] = (waits[bound] or 0) + 1, nil
  end
end

local rows = bs.lists.map(bs.lists.sorted_keys(waits), function(bound)
  return { bound, waits[bound] }
end)
print(bs.text.table({ ">UNDER (us)", ">WAITS" }, rows))
bs.script.notes(session:read().warnings)
