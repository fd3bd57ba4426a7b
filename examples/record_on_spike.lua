-- What is a process waiting for when it suddenly switches a lot? This watches a cheap counter, and records
-- only once that crosses a threshold:
--   bpfscript examples/record_on_spike.lua PID SWITCHES_PER_SECOND [DURATION]
local bs = require "bpfscript"

local pid, threshold = tonumber(arg[1]), tonumber(arg[2])
if not (pid and threshold) then
  bs.script.usage "expected PID SWITCHES_PER_SECOND [DURATION]"
end

bs.with(bs.counters { pid = pid, events = "context-switches" }, function(session)
  for delta in session:every "200ms" do
    local rate = (delta.counts["context-switches"] or 0) / delta.seconds
    if rate > threshold then
      bs.script.note(("%s switches a second; recording"):format(bs.text.number(rate)))
      local profile = bs.with(bs.offcpu { pid = pid }, function(recording)
        return recording:run(arg[3] or "5s")
      end)
      profile:save "spike.pb.gz"
      print(profile:summary(3))
      break
    end
  end
end)
