-- How much a recording slows a busy Python. py-spy stops it for each sample, as it does by default.
local bench = require "tests.bench.support"
local conda = require "tests.support.conda"
local lists = require "bpfscript.util.lists"
local python = require "tests.support.python"
local support = require "tests.support"

local FREQUENCY = 1000
local folder = support.folder()

local has_spy, spy = pcall(conda.program, "py-spy", "py-spy", error)
if not has_spy then
  io.stderr:write("python_cost is skipped: ", spy, "\n")
  return
end

-- The workload gives the time for which it was running or stopped, so that other work on the machine is left out.
local function time_under(tool)
  local result = support.run(lists.extend(tool, python.argv(python.DEBIAN, "sums")))
  return (assert(tonumber(result.stdout:match "took (%d+)"), result.stderr))
end

bench.compare {
  { work = "Time that recording adds to a busy Python, at 1,000 Hz", unit = "ns", target = 1 },
  peer = "`py-spy record`",
  rounds = 7,
  baseline = function()
    return time_under {}
  end,
  ours = function()
    return time_under { support.binary, "record.lua", "-F", FREQUENCY, "-o", folder .. "/ours.pb.gz", "--" }
  end,
  theirs = function()
    return time_under { spy, "record", "--rate", FREQUENCY, "--format", "raw", "-o", folder .. "/theirs", "--" }
  end,
}
