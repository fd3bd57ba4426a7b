local bs = require "bpfscript"
local support = require "tests.support"

local function flags_of(line)
  local words = {}
  for word in line:gmatch "%S+" do
    words[#words + 1] = word
  end
  local description = { name = "record.lua", summary = "", command = true }
  return bs.script.parse(words, description, bs.record.flags)
end

local function options_of(line)
  return bs.record.options(flags_of(line))
end

describe("record.lua's flags", function()
  it("become the session's options", function()
    local line = "--off-cpu -g -p 1,2 -i -e dummy --off-cpu-thresh 100 --min-wait 200us --memory 1.5g "
      .. "--state sleeping,queued --state runnable --rotate 1m --disk 0"
    local options = options_of(line)
    assert.near(200e-6, options.min_wait, 1e-12)
    options.min_wait = nil
    assert.same({
      pid = { 1, 2 },
      inherit = false,
      event = "dummy",
      fallback = true,
      threshold = 0.1,
      memory = 1.5 * 2 ^ 30,
      states = { "sleeping", "queued", "runnable" },
      disk = 0,
      cumulative = false,
    }, options)
  end)

  it("can narrow a program to the runs of a process", function()
    assert.same({ program = { "x" }, pid = { 1 } }, options_of "--prog x -p 1")
  end)

  it("take the units of --switch-output as perf does, and no word after it", function()
    for line, expected in pairs {
      ["--switch-output make"] = {},
      ["--switch-output=signal make"] = {},
      ["--switch-output=1m make"] = { period = 60 },
      ["--switch-output=1M make"] = { size = 2 ^ 20 },
      ["--switch-output=signal,2h,1G make"] = { period = 7200, size = 2 ^ 30 },
    } do
      local flags = flags_of(line)
      assert.same(expected, { period = flags.rotate, size = flags.switch_size })
      assert.same({ true, { "make" } }, { flags.switch_output, flags.command })
    end
  end)

  for line, complaint in pairs {
    ["--keep 3"] = "--keep needs --rotate",
    ["--rotate 1 -o-"] = "not standard output",
    ["--keep-size 1G"] = "--keep-size needs --rotate, --switch-output or --last",
    ["--keep-age 7d"] = "--keep-age needs --rotate, --switch-output or --last",
    ["--rotate 1 --keep-size 100"] = "not a size from 1K",
    ["--last 1 -o-"] = "--last needs a file's name",
    ["--last 1 --rotate 1"] = "--last cannot be combined with --rotate",
    ["--rotate 0"] = "shorter than the limit",
    ["--wakers"] = "--wakers needs --off-cpu",
    ["--min-wait 1"] = "--min-wait needs --off-cpu",
    ["-e dummy"] = "records nothing without --off-cpu",
    ["-e cs -e faults"] = "-e can be given once",
    ["-c 1 -F 99"] = "-c cannot be combined with -F",
    ["--off-cpu -c 1"] = "-c cannot be combined with --off-cpu",
    ["--off-cpu --prog x"] = "has no waits",
    ["--cgroup-of 1 -p 1"] = "--cgroup-of cannot be combined",
    ["--off-cpu --state asleep"] = "'asleep' is not one of",
    ["--memory 512"] = "not a size",
    ["--overwrite"] = "a flag of perf record",
    ["--switch-output=30"] = "not signal, a time",
    ["--switch-output=1ms"] = "shorter than the limit",
    ["--switch-output --last 1"] = "--last cannot be combined with --switch-output",
    ["--switch-output -o-"] = "--switch-output needs a file's name",
    ["-F most"] = "or max",
  } do
    it("refuse " .. line, function()
      local failure = support.failure(options_of, line)
      assert.equal("usage", failure.kind)
      assert.matches(complaint, failure.message, 1, true)
    end)
  end
end)
