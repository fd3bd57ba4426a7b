-- Which threads, in a cgroup or on the whole machine, want a CPU and do not get one?
--   bpfscript examples/starved_threads.lua [DURATION [CGROUP]]
local bs = require "bpfscript"

local profile = bs.offcpu({ cgroup = arg[2], event = "dummy" }):run(arg[1] or "5s")

print(profile:filter({ state = "runnable" }):top(10, "tid"))
