-- What was a process waiting for when it suddenly switched a lot? A flight recorder keeps the recent past, and a
-- counter says when to save it. So the file has the spike itself, and what led up to it:
--   bpfscript examples/record_on_spike.lua PID SWITCHES_PER_SECOND [DURATION]
local bs = require "bpfscript"

local pid, threshold, last = tonumber(arg[1]), tonumber(arg[2]), bs.seconds(arg[3] or "10s")
if not (pid and threshold) then
  bs.script.usage "expected PID SWITCHES_PER_SECOND [DURATION]"
end

local recorder = bs.offcpu({ pid = pid, last = last }):start()
local counter = bs.counters({ pid = pid, events = "context-switches" }):start()
bs.script.note "waiting for a spike"

local began
for delta in counter:every "200ms" do
  local rate = (delta.counts["context-switches"] or 0) / delta.seconds
  if rate > threshold and not began then
    began = bs.now()
    bs.script.note(("%s switches a second"):format(bs.text.number(rate)))
  elseif began and (rate <= threshold or bs.now() > began + last / 2) then
    break -- the spike is over, or its beginning would soon be forgotten
  end
end

if began then
  local profile = recorder:read()
  profile:save "spike.pb.gz"
  print(profile:summary(3))
end
