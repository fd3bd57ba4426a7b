-- Where in the kernel do a process's threads sleep? A session of one's own, which samples /proc and needs no BPF:
--   bpfscript examples/kernel_stacks.lua PID SECONDS FILE.svg
local bs = require "bpfscript"

local pid, duration, path = tonumber(arg[1]) or 0, arg[2], arg[3]
if pid <= 0 or not path then
  bs.script.usage "expected PID SECONDS FILE.svg"
end
assert(bs.files.read(("/proc/%d/stack"):format(pid))) -- fails without the process, or without root

-- Charges the time since the last sample to each thread's stack. The session adds these tables up.
local function collect(seconds)
  local stacks = {}
  for _, thread in ipairs(bs.threads(pid)) do
    local text = bs.files.read(("/proc/%d/stack"):format(thread.tid))
    if text then -- the thread may have ended
      local count = stacks[text] and stacks[text].count + 1 or 1
      stacks[text] = { count = count, total = count * seconds }
    end
  end
  return stacks
end

local function result(stacks, window)
  local samples = {}
  for _, text in ipairs(bs.lists.sorted_keys(stacks)) do
    local stack = {}
    for name in text:gmatch "] ([^+\n]+)" do
      table.insert(stack, 1, { name = name, kind = "kernel" })
    end
    table.insert(samples, { stack = stack, total = stacks[text].total, count = stacks[text].count })
  end
  return bs.profile(samples, { unit = "seconds", window = window })
end

local session = bs.session { title = "kernel stacks", period = "10ms", collect = collect, result = result }
local profile = session:run(duration)
print(profile:top(5))
profile:save(path)
