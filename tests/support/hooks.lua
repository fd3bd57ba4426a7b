-- Sets the figures of tests/workloads/hook_costs.bpf.c against the slowdown that hook_hits.c measures.

local bs = require "bpfscript"
local support = require "tests.support"

local hooks = { workload = support.workload "hook_hits" }

-- Nanoseconds for each of a hundred times `rounds` hits.
function hooks.hit(work, rounds)
  return tonumber(support.must { hooks.workload, work, rounds })
end

-- A copy of the workload, so that uprobes on it meet no other spec's.
function hooks.private_workload()
  local path = support.folder() .. "/hook_hits"
  support.must { "cp", hooks.workload, path }
  return path
end

-- Loads and attaches the programs with these names. `at` has their places, where sections give none.
-- Returns the programs, and the session that keeps them attached.
function hooks.attach(names, at)
  local object = support.closing(bs.object(support.workload "hook_costs.bpf.o", { programs = names }))
  local return_probes = at and at.at_uretprobe and true
  local session = support.closing(object:attach { at = at, return_probes = return_probes }):start()
  return bs.lists.map(names, function(name)
    return object:program(name)
  end), session
end

-- Counts the programs while the workload runs, with any other options of bs.counters.
function hooks.count(programs, work, rounds, options)
  options = options or {}
  options.program, options.events = programs, options.events or "run-time"
  return bs.with(bs.counters(options), function(session)
    session:start()
    hooks.hit(work, rounds)
    return session:stop():read()
  end)
end

-- What bodies and hooks together add to a hit that runs each program once.
function hooks.whole_cost(result)
  local sum = 0
  for _, row in ipairs(result.rows) do
    sum = sum + row.per_run + assert(row.hook_per_run, row.hook_reason)
  end
  return sum
end

local function on_function(name, ...)
  local at = {}
  for _, program in ipairs { ... } do
    at[program] = name
  end
  return { work = name, programs = { ... }, at = at }
end

-- Each has the workload's mode, programs, and for uprobes the functions that they go on.
hooks.CASES = {
  ["a uprobe on a stepped instruction"] = on_function("stepped", "at_uprobe"),
  ["a uprobe on an emulated instruction"] = on_function("emulated", "at_uprobe"),
  ["a uretprobe"] = on_function("emulated", "at_uretprobe"),
  ["two uprobes and a uretprobe on one function"] = on_function(
    "stepped",
    "at_uprobe",
    "at_uprobe_too",
    "at_uretprobe"
  ),
  ["a USDT point"] = { work = "usdt", programs = { "at_usdt" }, at = { at_usdt = "shop:sold" } },
  ["a kprobe"] = { work = "getppid", programs = { "at_kprobe" }, needs_kprobes = true },
  ["a kretprobe"] = { work = "getppid", programs = { "at_kretprobe" }, needs_kprobes = true },
  ["a kprobe and a kretprobe"] = {
    work = "getppid",
    programs = { "at_kprobe", "at_kretprobe" },
    needs_kprobes = true,
  },
  ["a tracepoint"] = { work = "signal", programs = { "at_tracepoint" } },
  ["a raw tracepoint"] = { work = "signal", programs = { "at_raw_tracepoint" } },
  ["tp_btf"] = { work = "signal", programs = { "at_btf_tracepoint" } },
  ["a system call's tracepoint"] = { work = "getppid", programs = { "at_syscall" } },
  ["both tracepoints of a system call"] = { work = "getppid", programs = { "at_syscall", "at_syscall_exit" } },
  ["the tracepoint of all system calls"] = { work = "getppid", programs = { "at_any_syscall" } },
  ["raw sys_enter"] = { work = "getppid", programs = { "at_raw_syscall" } },
  ["raw sys_enter and sys_exit"] = {
    work = "getppid",
    programs = { "at_raw_syscall", "at_raw_syscall_exit" },
  },
}

function hooks.can_attach(case)
  return not case.needs_kprobes or support.exists "/sys/bus/event_source/devices/kprobe"
end

-- As hooks.attach, for one of those.
function hooks.attach_case(case)
  local at = case.at and {}
  for program, place in pairs(case.at or {}) do
    at[program] = hooks.workload .. ":" .. place
  end
  return hooks.attach(case.programs, at)
end

-- Returns the slowdown of a hit as the workload measures it, and the counts.
function hooks.measure(case, rounds, options)
  local bare = hooks.hit(case.work, rounds)
  local programs, session = hooks.attach_case(case)
  local slowdown = hooks.hit(case.work, rounds) - bare
  local result = hooks.count(programs, case.work, rounds, options)
  session:close()
  return slowdown, result
end

return hooks
