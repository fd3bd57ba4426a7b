-- What a typical span costs its thread, beyond empty programs on the same two probes. The span is a system call,
-- since the noise of two uprobes is larger than the figure. The thread measures its own CPU time.
local bench = require "tests.bench.support"
local bs = require "bpfscript"
local support = require "tests.support"

local CALLS = 300000

local empty = support.closing(bs.object(support.workload "empty_syscalls.bpf.o"))

---@param open fun(child: bs.Child): bs.Session
---@return number nanoseconds  for each call
local function time_under(open)
  local path = support.folder() .. "/out"
  local argv = { "sh", "-c", 'exec "$@" >"$0"', path, support.workload "requests", "empty", CALLS }
  bs.with(bs.spawn(argv), function(child)
    bs.with(open(child), function(session)
      session:run()
    end)
  end)
  return tonumber(support.read(path))
end

local function added(label)
  local with_spans = time_under(function(child)
    return bs.offcpu { child = child, span = "syscall:getppid", label = label, slower = "50ms" }
  end)
  return with_spans - time_under(function(child)
    return empty:attach { child = child }
  end)
end

bench.limit {
  { work = "CPU time of a span, beyond its two probes", unit = "ns", target = 1000 },
  { work = "The same, with a label that is a text", unit = "ns", target = 1000 },
  rounds = 7,
  measure = function()
    return added(), added "comm"
  end,
}
