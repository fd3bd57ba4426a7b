-- Listing and measuring all programs, with 200 and 2,000 loaded.
local bench = require "tests.bench.support"
local bs = require "bpfscript"
local support = require "tests.support"

local PROGRAMS_IN_OBJECT = 5

bench.growth {
  { work = "`list.lua`", unit = "ns" },
  { work = "`stat.lua --prog all`", unit = "ns" },
  { work = "The same, memory", unit = "bytes" },
  noun = "programs",
  rounds = 3,
  sizes = { 200, 2000 },
  measure = function(size)
    local objects = {}
    for index = 1, size / PROGRAMS_IN_OBJECT do
      objects[index] = bs.object(support.workload "lookup.bpf.o")
    end
    local listing = bench.command(support.bpfscript { "list.lua" })
    local nanoseconds, bytes = bench.command(support.bpfscript { "stat.lua", "--prog", "all", "--", "true" })
    for _, object in ipairs(objects) do
      object:close()
    end
    return listing, nanoseconds, bytes
  end,
}
