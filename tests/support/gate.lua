-- The gate's whole job: measure a build, the same build loaded again, and a slower one.

local bs = require "bpfscript"
local programs = require "tests.support.programs"
local support = require "tests.support"

local gate = {}

-- Measures a fresh load of a build with a script's `words` while it runs `runs` times; gives the result's path.
function gate.measure(build, runs, words)
  local path = support.folder() .. "/result"
  bs.with(programs.load(build), function(object)
    local argv = support.bpfscript(words)
    for _, word in ipairs {
      "--prog",
      object:program().id,
      "-o",
      path,
      "--",
      programs.driver(object:program(), runs),
    } do
      argv[#argv + 1] = word
    end
    support.must(argv)
  end)
  return path
end

-- `measure(build)` gives a file for diff.lua, which gets the other arguments.
function gate.check(measure, ...)
  local baseline = measure "gated"
  local rerun = support.run(support.bpfscript { "diff.lua", baseline, measure "gated", ... })
  assert(rerun.status == 0, "the rerun did not pass:\n" .. rerun.stdout .. rerun.stderr)
  local slower = support.run(support.bpfscript { "diff.lua", baseline, measure "gated_slower", ... })
  assert(slower.status == 3, "the slower build did not fail:\n" .. slower.stdout .. slower.stderr)
  return slower.stderr
end

return gate
