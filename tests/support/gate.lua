-- Measures builds of tests/workloads/gated.h, and has diff.lua judge the results.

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

-- The same by bench.lua.
function gate.bench(build, runs)
  local words = { "bench.lua", "-j", "--runs", runs, support.workload(build .. ".bpf.o") }
  return support.write(support.folder() .. "/result", support.must(support.bpfscript(words)))
end

local function judge(status, before, after, limit, ...)
  local result =
    support.run(support.bpfscript { "diff.lua", before, after, ("--fail-above=%g%%"):format(limit), ... })
  assert(
    result.status == status,
    ("status %d at a limit of %g%%:\n%s%s"):format(result.status, limit, result.stdout, result.stderr)
  )
  return result
end

-- These take two results, a limit in percent, and more words for diff.lua.
function gate.passes(...)
  judge(0, ...)
end

-- Gives what grew, and by how many percent.
function gate.fails(...)
  local verdict = judge(3, ...).stderr
  local subject, growth = ("\n" .. verdict):match "\nregressed: (.-) grew by ([%d,.]+)%%"
  return assert(subject, verdict), tonumber((growth:gsub(",", "")))
end

return gate
