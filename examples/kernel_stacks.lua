-- Where in the kernel do a process's threads sleep? A session of one's own, which samples /proc and needs no BPF:
--   bpfscript examples/kernel_stacks.lua PID SECONDS FILE.svg
local bs = require "bpfscript"

local pid, duration, path = tonumber(arg[1]), arg[2], arg[3]
if not (pid and path and bs.threads(pid)[1]) then
  bs.script.usage "expected PID SECONDS FILE.svg, where PID is a running process"
end

-- Charges the time since the last sample to each thread's stack. The session adds these tables up.
local function collect(seconds)
  local times = {}
  for _, thread in ipairs(bs.threads(pid)) do
    local text, failure = bs.files.read(("/proc/%d/stack"):format(thread.tid), 65536)
    if text then
      times[text] = (times[text] or 0) + seconds
    elseif failure.kind == "permission" then
      error(failure)
    end
  end
  return times
end

local function result(times, window)
  local samples = {}
  for _, text in ipairs(bs.lists.sorted_keys(times)) do
    local stack = {}
    for name in text:gmatch "] ([^+\n]+)" do
      table.insert(stack, 1, { name = name, kind = "kernel" })
    end
    table.insert(samples, { stack = stack, total = times[text] })
  end
  return bs.profile(samples, { unit = "seconds", window = window })
end

local session = bs.session { title = "kernel stacks", period = "10ms", collect = collect, result = result }
local profile = session:run(duration)
profile:save(path)
print(profile:top(5))
