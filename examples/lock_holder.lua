-- Who holds the lock? The thread that ends a wait for a mutex is the one that held it:
--   bpfscript examples/lock_holder.lua COMMAND...
local bs = require "bpfscript"

local child = bs.spawn(arg[1] and { unpack(arg) } or bs.script.usage "expected COMMAND...")
local waits =
  bs.offcpu({ child = child, wakers = true }):run():filter { frame = "mutex_lock", state = "blocked" }

---@param sample bs.Sample
---@return string?  the holder's thread and the innermost user functions
local function holder(sample)
  local names = {}
  for _, frame in ipairs(sample.waker and sample.waker.stack or {}) do
    names[#names + 1] = frame.kind == "user" and frame.name or nil
  end
  return names[1] and sample.waker.comm .. ": " .. table.concat(names, " > ", math.max(1, #names - 3))
end

print(waits:top(5, holder))
