-- In a recording, who waits under a function such as fsync, and who calls it?
--   bpfscript examples/waits_under.lua RECORDING FUNCTION
local bs = require "bpfscript"

local name = arg[2] or bs.script.usage "expected RECORDING FUNCTION"
local waits = bs.load(arg[1]):filter { state = "blocked", frame = name }

print(waits:group "comm")
print(waits:callers(name))
