-- bench.lua times each run alone. Its figure should be that of the kernel's own loop, less an empty program's.
local bench = require "tests.bench.support"
local bs = require "bpfscript"
local support = require "tests.support"

local path = support.workload "known.bpf.o"
local object = support.closing(bs.object(path))
local packet = support.write(support.folder() .. "/packet", ("\0"):rep(64))

local function looped(name)
  local id = tostring(object:program(name).id)
  local words = { "bpftool", "-j", "prog", "run", "id", id, "data_in", packet, "repeat", "30000" }
  -- Long loops, as bench.lua's are: the kernel sleeps before each. The best is the least disturbed.
  local best = math.huge
  for _ = 1, 3 do
    best = math.min(best, bs.json.decode(support.must(words)).duration)
  end
  return best
end

bench.limit {
  rounds = 7,
  measure = function()
    local rows = bs.bench(path, { program = { "small", "large" }, duration = 0.3 }).rows
    local empty = looped "empty"
    return math.abs(rows[1].per_run - (looped "small" - empty)),
      math.abs(rows[2].per_run - (looped "large" - empty))
  end,
  { work = "`bench.lua`'s distance from `bpftool prog run`, small program", unit = "ns", target = 15 },
  { work = "`bench.lua`'s distance from `bpftool prog run`, large program", unit = "ns", target = 90 },
}
