-- Loading, grouping and drawing a recording of many distinct stacks, and how that grows.
local bench = require "tests.bench.support"
local bs = require "bpfscript"
local example_profiles = require "tests.support.example_profiles"
local gzip = require "tests.support.gzip"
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

local function load_group_and_draw(path, size)
  return bench.command(support.bpfscript { "-e", WORK, path, size, folder .. "/page.html" })
end

local function limit(work, seconds, bytes, measure)
  bench.limit {
    { work = work, unit = "ns", target = seconds * 1e9 },
    { work = work .. ": memory", unit = "bytes", target = bytes },
    rounds = 3,
    measure = measure,
  }
end

limit("Load, group and draw 1,000,000 stacks, each with a function of its own", 5, 500e6, function()
  return load_group_and_draw(recordings[1e6], 1e6)
end)

local branching = folder .. "/branching.pb.gz"
example_profiles.branching(1e6):save(branching)
local distinct = #bs.load(branching):group "stack"
collectgarbage()
limit("Load, group and draw 1,000,000 stacks that branch like a compiler's", 5, 500e6, function()
  return load_group_and_draw(branching, distinct)
end)

limit("report.lua on 1,000,000 stacks", 5, 500e6, function()
  return bench.command(support.bpfscript { "report.lua", recordings[1e6] })
end)

local equal_lines = folder .. "/equal.folded.gz"
support.write(equal_lines, gzip.pack((("frame;"):rep(12) .. "leaf 1\n"):rep(1e5)):rep(50))
limit("report.lua on 5,000,000 equal folded lines", 5, 50e6, function()
  return bench.command(support.bpfscript { "report.lua", equal_lines })
end)

for _, sizes in ipairs { { 1e4, 1e5 }, { 1e5, 1e6 } } do
  bench.growth {
    { work = "Load, group and draw", unit = "ns", target = 12 },
    { work = "Memory to load, group and draw", unit = "bytes", target = 12 },
    noun = "stacks",
    sizes = sizes,
    rounds = 3,
    measure = function(size)
      return load_group_and_draw(recordings[size], size)
    end,
  }
end
