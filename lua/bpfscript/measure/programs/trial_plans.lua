-- Chooses where a kind of hook is tried: on a hook that no other program is on, and that our own work can hit.

local core = require "bpfscript.core.hooks"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"

local trial_plans = {}

local SYSCALLS, CONTROL_SYSCALL = { "sched_get_priority_max", "getegid", "getgid" }, "getuid"
local SYSCALL_PREFIX = ({ x64 = "__x64_sys_", arm64 = "__arm64_sys_" })[jit.arch]
local TEST_SUBSYSTEM, TEST_TRACEPOINT = "bpf_test_run", "bpf_test_finish"

---@alias bs.HookFamily "uprobe"|"kprobe"|"trampoline"|"raw_tracepoint"|"tracepoint"|"syscall"

---Hooks that cost the same.
---@class bs.HookKind
---@field family bs.HookFamily
---@field is_multi? boolean
---@field instruction? core.InstructionKind  under a uprobe
---@field entries integer  the programs that run at the hook
---@field returns integer  and those that run when its function returns

---@class bs.HookTrialPlan
---@field work string  that hits the hook
---@field control string  like work that does not
---@field link core.TrialLink
---@field entry string  a hook
---@field exit string
---@field place core.TrialPlace

---@type bs.HookTrialPlan
local ON_TRAMPOLINE = {
  work = "target_run",
  control = "twin_run",
  link = "trampoline",
  entry = "fentry",
  exit = "fexit",
  place = {},
}

---@return table<string, boolean>  the kernel's functions and tracepoints that have programs, other than for a trial
local function hooked_names()
  local described = require "bpfscript.core.programs"
  local others = lists.filter(described.describe(described.ids()), function(program)
    return program.name ~= "bpfscript_empty" and (program.type:find "trac" or program.type == "kprobe")
  end)
  local names = {}
  for _, program in ipairs(require("bpfscript.bpf.programs").locate(others)) do
    for _, attachment in ipairs(program.attachments) do
      names[attachment.target or ""] = true
    end
  end
  return names
end

---@param subsystem string
---@param name string
---@return core.TrialPlace
local function tracepoint(subsystem, name)
  local event = require("bpfscript.events.tracepoints").find(subsystem, name)[1]
    or errors.raise("unsupported", ("this kernel has no tracepoint %s to try"):format(name))
  return { id = tonumber(event.config) }
end

---@param kind bs.HookKind
---@param work string
---@param place core.TrialPlace
---@return bs.HookTrialPlan
local function on_probe(kind, work, place)
  local family = kind.family --[[@as "uprobe"|"kprobe"]]
  place.id = not kind.is_multi and require("bpfscript.events.pmus").probe_type(family) or nil
  return {
    work = work,
    control = CONTROL_SYSCALL,
    link = kind.is_multi and "multi" or "perf_event",
    entry = family,
    exit = family == "uprobe" and "uretprobe" or "kretprobe",
    place = place,
  }
end

---@param is_raw boolean
---@param taken table<string, boolean>
---@return bs.HookTrialPlan
local function on_test_tracepoint(is_raw, taken)
  if taken[TEST_TRACEPOINT] then
    errors.raise("limit", ("%s, which it would be tried on, has a program too"):format(TEST_TRACEPOINT))
  end
  return {
    work = "test_run",
    control = "refused_test_run",
    link = is_raw and "raw_tracepoint" or "perf_event",
    entry = "tracepoint",
    exit = "tracepoint",
    place = is_raw and { name = TEST_TRACEPOINT } or tracepoint(TEST_SUBSYSTEM, TEST_TRACEPOINT),
  }
end

---@param prefix string
---@param taken table<string, boolean>
---@return string?
local function free_syscall(prefix, taken)
  return lists.filter(SYSCALLS, function(name)
    return not taken[prefix .. name]
  end)[1]
end

---@param kind bs.HookKind
---@param taken table<string, boolean>
---@return bs.HookTrialPlan
local function on_syscall_tracepoint(kind, taken)
  local prefix = kind.entries > 0 and "sys_enter_" or "sys_exit_"
  local syscall = free_syscall(prefix, taken)
  -- Tools commonly trace every system call. Another tracepoint costs nearly the same.
  if not syscall then
    return on_test_tracepoint(false, taken)
  end
  return {
    work = syscall,
    control = CONTROL_SYSCALL,
    link = "perf_event",
    entry = "tracepoint",
    exit = "tracepoint",
    place = tracepoint("syscalls", prefix .. syscall),
  }
end

---@param kind bs.HookKind
---@param taken table<string, boolean>
---@return bs.HookTrialPlan
local function on_kernel_function(kind, taken)
  local syscall = free_syscall(SYSCALL_PREFIX, taken)
    or errors.raise("limit", "the functions that it would be tried on have programs too")
  return on_probe(kind, syscall, { name = SYSCALL_PREFIX .. syscall })
end

---@return boolean
local function uretprobe_would_kill_us()
  local status = require("bpfscript.system.sysfs").read "/proc/thread-self/status" or ""
  return status:find "\nSeccomp:%s*[1-9]" ~= nil
    and require("bpfscript.events.points.return_probes").kernel_breaks_seccomp()
end

---Raises if there is no place for it.
---@param kind bs.HookKind
---@return bs.HookTrialPlan
function trial_plans.of(kind)
  if kind.instruction and kind.returns > 0 and uretprobe_would_kill_us() then
    errors.raise("unsupported", "this kernel cannot try a uretprobe in a process under seccomp")
  elseif kind.instruction then
    local path, offset = core.own_instruction(kind.instruction)
    return on_probe(kind, kind.instruction, { name = path, offset = offset })
  elseif kind.family == "trampoline" then
    return ON_TRAMPOLINE
  elseif kind.family == "kprobe" then
    return on_kernel_function(kind, hooked_names())
  elseif kind.family == "syscall" then
    return on_syscall_tracepoint(kind, hooked_names())
  end
  return on_test_tracepoint(kind.family == "raw_tracepoint", hooked_names())
end

return trial_plans
