-- Measuring the calls of a function, beside the bpftrace one-liner that does the same.
local bench = require "tests.bench.support"
local calls = require "tests.support.calls"
local support = require "tests.support"

local LATENCY =
  "%s /pid == cpid/ { @start[tid] = nsecs } %s /@start[tid]/ { @ = hist(nsecs - @start[tid]); delete(@start[tid]) }"

local function in_program(name)
  local place = calls.path .. ":" .. name
  return { at = calls.at(name), script = LATENCY:format("uprobe:" .. place, "uretprobe:" .. place) }
end

local SYSCALL = {
  at = "syscall:getppid",
  script = LATENCY:format("tracepoint:syscalls:sys_enter_getppid", "tracepoint:syscalls:sys_exit_getppid"),
}

local function ours(point, command)
  return support.bpfscript { "stat.lua", "--at", point.at, "--hist", "--", unpack(command) }
end

local function theirs(point, command)
  return { "bpftrace", "-q", "-e", point.script, "-c", table.concat(command, " ") }
end

for _, case in ipairs {
  { "a function", in_program "empty", ceiling = 0.55 },
  { "a system call", SYSCALL, ceiling = 0.3 },
} do
  local command = { calls.path, "empty", 1 }
  bench.compare {
    {
      work = "Time of `stat.lua --at --hist` on " .. case[1] .. ", start to end",
      unit = "ns",
      target = 0.2,
      ceiling = case.ceiling,
    },
    { work = "The same, peak memory", unit = "bytes", target = 0.2, ceiling = 0.33 },
    peer = "bpftrace",
    rounds = 7,
    ours = function()
      return bench.command(ours(case[2], command))
    end,
    theirs = function()
      return bench.command(theirs(case[2], command))
    end,
  }
end

for _, case in ipairs {
  { "an empty function", in_program "empty", "empty", 10000 },
  { "a function that reads the clock", in_program "spins", "spins", 10000 },
  {
    "a function that calls other code in a library",
    in_program "asks_libc",
    "asks_libc",
    10000,
    ceiling = 2.3,
  },
  { "a system call", SYSCALL, "library", 300000 },
} do
  local command = { calls.path, "timed", case[4], case[3] }
  local function per_call(argv)
    return tonumber(support.must(argv):match "%d+") / case[4]
  end
  bench.compare {
    { work = "Time added to a call of " .. case[1], unit = "ns", target = 1, ceiling = case.ceiling },
    peer = "bpftrace",
    rounds = 7,
    ours = function()
      return per_call(ours(case[2], command))
    end,
    theirs = function()
      return per_call(theirs(case[2], command))
    end,
    baseline = function()
      return per_call(command)
    end,
  }
end

local function error_of(name, ...)
  local options = { at = calls.at(name) }
  local result, truth = calls.count(options, name, 2000, ...)
  return math.abs(result.rows[1].per_run - (truth or 0) / 2000)
end

bench.limit {
  { work = "Error in the corrected time of a function of 100 us", unit = "ns", target = 3000 },
  { work = "The same, of an empty function", unit = "ns", target = 3000 },
  rounds = 7,
  measure = function()
    return error_of("spins", 100000), error_of "empty"
  end,
}
