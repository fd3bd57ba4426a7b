-- Who holds the lock? The thread that ends a wait for a mutex is the one that held it:
--   bpfscript examples/lock_holder.lua COMMAND...
local bs = require "bpfscript"

if not arg[1] then
  bs.script.usage "expected COMMAND..."
end

local profile = bs.offcpu({ child = bs.spawn { unpack(arg) }, wakers = true }):run()
local waits = profile:filter { frame = "mutex_lock", state = "blocked" }

---@param sample bs.Sample
---@return string?  the holder's thread and the innermost user functions
local function holder(sample)
  if not sample.waker then
    return nil
  end
  local names = {}
  for _, frame in ipairs(sample.waker.stack) do
    if frame.kind == "user" then
      table.insert(names, frame.name)
    end
  end
  if #names == 0 then
    return nil
  end
  return sample.waker.comm .. ": " .. table.concat(names, " > ", math.max(1, #names - 3))
end

print(waits:top(5, holder))
