-- bench.lua times each run alone. Its figure should be that of the kernel's own loop, less an empty program's.
local bench = require "tests.bench.support"
local bs = require "bpfscript"
local support = require "tests.support"

local path = support.workload "known.bpf.o"
local object = support.closing(bs.object(path))
local packet = support.write(support.folder() .. "/packet", ("\0"):rep(64))

-- The kernel sleeps before the loop, so that must be long for the CPU to be as busy as it is under bench.lua.
local function looped(name)
  local id = tostring(object:program(name).id)
  local words = { "bpftool", "-j", "prog", "run", "id", id, "data_in", packet, "repeat", "30000" }
  return bs.json.decode(support.must(words)).duration
end

-- A shared processor has slow spells, which only add. So the two sides take turns, and each gives its best.
local function distance(name)
  local ours, theirs, empty = math.huge, math.huge, math.huge
  for _ = 1, 3 do
    ours = math.min(ours, bs.bench(path, { program = name, duration = 0.05 }).rows[1].per_run)
    theirs, empty = math.min(theirs, looped(name)), math.min(empty, looped "empty")
  end
  return math.abs(ours - (theirs - empty))
end

bench.limit {
  {
    work = "Difference between `bench.lua` and `bpftool prog run`: a chain of 32 steps",
    unit = "ns",
    target = 15,
  },
  { work = "The same, a chain of 512 steps", unit = "ns", target = 90 },
  measure = function()
    return distance "small", distance "large"
  end,
  rounds = 7,
}
