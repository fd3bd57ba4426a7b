-- In a recording, who waits under a function such as fsync, and who calls it?
--   bpfscript examples/waits_under.lua RECORDING FUNCTION
local bs = require "bpfscript"

local path, name = arg[1], arg[2]
if not name then
  bs.script.usage "expected RECORDING FUNCTION"
end

local waits = bs.load(path):filter { state = "blocked", frame = name }

print(waits:group "comm")
print(waits:callers(name))
