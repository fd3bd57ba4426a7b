-- Loading, grouping and drawing a recording of many distinct stacks, 30 deep, and how that grows.
local bench = require "tests.bench.support"
local example_profiles = require "tests.support.example_profiles"
local support = require "tests.support"

local folder, recordings = support.folder(), {}
for _, size in ipairs { 1e4, 1e5, 1e6 } do
  recordings[size] = ("%s/%d.pb.gz"):format(folder, size)
  example_profiles.large(size):save(recordings[size])
  collectgarbage()
end

local WORK = [[
  local profile = bs.load(arg[1])
  assert(#profile:group "stack" == tonumber(arg[2]))
  profile:save(arg[3])
]]

local function measure(size)
  return bench.command(support.bpfscript { "-e", WORK, recordings[size], size, folder .. "/page.html" })
end

local TIME, MEMORY = "Load, group and draw", "Memory to load, group and draw"

bench.limit {
  { work = TIME .. ", 100,000 stacks", unit = "ns", target = 3e9 },
  { work = MEMORY .. ", 100,000 stacks", unit = "bytes", target = 500e6 },
  rounds = 5,
  measure = function()
    return measure(1e5)
  end,
}

for _, sizes in ipairs { { 1e4, 1e5 }, { 1e5, 1e6 } } do
  bench.growth {
    { work = TIME, unit = "ns", target = 12 },
    { work = MEMORY, unit = "bytes", target = 12 },
    noun = "stacks",
    sizes = sizes,
    rounds = 3,
    measure = measure,
  }
end
