-- bs.doctor: tries each privilege and kernel feature, and says what would enable those that fail.

local bs = require "bpfscript"

local doctor = {}

---@class bs.Finding
---@field feature string
---@field works boolean
---@field serves string  what needs it
---@field reason? string  why it does not work
---@field remedy? string  what would enable it

local AS_ROOT = "run as root, outside any user namespace"
local CAP_SYS_ADMIN = 21
-- The kernel gives its first user namespace this fixed inode number.
local FIRST_USER_NAMESPACE = 0xEFFFFFFD
local MOST_BYTES = 2 ^ 26

---@param path string  below /proc
---@return string  empty if it cannot be read
local function read_proc(path)
  return bs.files.read("/proc/" .. path, MOST_BYTES) or ""
end

---@param session bs.Session
---@return any result
local function run_briefly(session)
  return bs.with(session, function()
    return session:run(0)
  end)
end

---@param options bs.CounterOptions
local function count(options)
  local row = run_briefly(bs.counters(options)).rows[1]
  if row.status == "not supported" then
    bs.errors.raise("unsupported", row.reason)
  end
end

---@param method string
---@return function
local function counting_by(method)
  return function()
    bs.with(bs.empty_program(), function(empty)
      count { program = empty.id, method = method, events = "run-time" }
    end)
  end
end

---@param event string
---@return function
local function counting_of(event)
  return function()
    count { cpus = "all", events = event }
  end
end

---@return integer
local function own_pid()
  return tonumber(read_proc("self/stat"):match "^%d+") or 1
end

---@param point string
---@return function
local function counting_at(point)
  return function()
    count { at = point, pid = own_pid(), inherit = false }
  end
end

---@param name string  under /proc/sys
---@return number
local function sysctl(name)
  return tonumber(read_proc("sys/" .. name)) or 0
end

local function try_jit_addresses()
  bs.with(bs.empty_program(), function(empty)
    if bs.program(empty.id).jited_bytes == 0 then
      bs.errors.raise("unsupported", "programs are interpreted", "sysctl net.core.bpf_jit_enable=1")
    end
  end)
  if sysctl "kernel/kptr_restrict" > 1 then
    bs.errors.raise("unsupported", "the kernel hides its addresses", "sysctl kernel.kptr_restrict=1")
  elseif sysctl "net/core/bpf_jit_harden" > 1 then
    bs.errors.raise("unsupported", "the JIT is hardened for root too", "sysctl net.core.bpf_jit_harden=1")
  end
end

local function try_capability()
  local lowest_bits = read_proc("self/status"):match "\nCapEff:%s*%x-(%x%x%x%x%x%x)\n" or "0"
  local is_set = bit.band(tonumber(lowest_bits, 16), 2 ^ CAP_SYS_ADMIN) ~= 0
  local namespace = bs.files.status "/proc/self/ns/user"
  if not is_set or (namespace and namespace.inode ~= FIRST_USER_NAMESPACE) then
    bs.errors.raise("permission", "this process lacks it")
  end
end

local function try_bpffs()
  local visible_type
  for path, type in read_proc("self/mounts"):gmatch "[^ ]* (%S+) (%S+)[^\n]*\n" do
    -- A later mount on the folder, or above it, hides an earlier one.
    if path == "/sys/fs/bpf" or path == "/sys/fs" or path == "/sys" then
      visible_type = type
    end
  end
  if visible_type ~= "bpf" then
    bs.errors.raise("unsupported", "none is mounted on /sys/fs/bpf")
  end
end

---@type { feature: string, serves: string, remedy: string, try: function }[]
local TRIALS = {
  {
    feature = "CAP_SYS_ADMIN",
    serves = "finding programs, and all that measures them",
    remedy = AS_ROOT,
    try = try_capability,
  },
  {
    feature = "method stats",
    serves = "runs and run-time of any program",
    remedy = "Linux 5.8 or later",
    try = counting_by "stats",
  },
  {
    feature = "method probe",
    serves = "perf events of a program; --hist, --by, --func, --duty",
    remedy = "a kernel with BTF and ftrace whose policy lets fentry programs load",
    try = counting_by "probe",
  },
  {
    feature = "method sample",
    serves = "profile.lua --prog; estimates where probes are refused",
    remedy = "a kernel with CONFIG_PERF_EVENTS",
    try = function()
      bs.with(bs.empty_program(), function(empty)
        run_briefly(bs.oncpu { program = empty.id })
      end)
    end,
  },
  {
    feature = "JIT addresses",
    serves = "the source lines of samples",
    remedy = "a kernel with CONFIG_BPF_JIT",
    try = try_jit_addresses,
  },
  {
    feature = "software events",
    serves = "stat.lua -a",
    remedy = "a kernel with CONFIG_PERF_EVENTS",
    try = counting_of "cpu-clock",
  },
  {
    feature = "hardware events",
    serves = "cycles, instructions, cache misses",
    remedy = "bare metal, or a virtual machine that is given a PMU",
    try = counting_of "instructions",
  },
  {
    feature = "tracepoint events",
    serves = "-e SUBSYSTEM:NAME",
    remedy = "a kernel with CONFIG_EVENT_TRACING",
    try = counting_of "sched:sched_switch",
  },
  {
    feature = "shared counters",
    serves = "--bpf-counters, :b",
    remedy = "a kernel with CONFIG_DEBUG_INFO_BTF",
    try = counting_of "cpu-clock:b",
  },
  {
    feature = "bpffs",
    serves = "sharing counters with other tools",
    remedy = "mount -t bpf bpf /sys/fs/bpf",
    try = try_bpffs,
  },
  {
    feature = "off-CPU recording",
    serves = "record.lua --off-cpu",
    remedy = "Linux 5.18 or later with CONFIG_DEBUG_INFO_BTF",
    try = function()
      run_briefly(bs.offcpu { pid = own_pid() })
    end,
  },
  {
    feature = "probe points",
    serves = "stat.lua --at, trace.lua",
    remedy = "Linux 6.1 or later with CONFIG_DEBUG_INFO_BTF and CONFIG_FTRACE_SYSCALLS",
    try = counting_at "syscall:sched_get_priority_max",
  },
  {
    feature = "uprobes",
    serves = "uprobe: and usdt: points",
    remedy = "Linux 6.1 or later with CONFIG_UPROBE_EVENTS",
    try = counting_at "uprobe:sched_get_priority_max",
  },
  {
    feature = "kernel functions",
    serves = "kernel: points",
    remedy = "Linux 6.1 or later, with CONFIG_KPROBE_EVENTS or a policy that lets fentry programs load",
    try = counting_at(("kernel:__%s_sys_sched_get_priority_max"):format(jit.arch)),
  },
}

local Findings = {}

---@param findings bs.Finding[]
---@return string
function Findings.__tostring(findings)
  local rows = {}
  for _, finding in ipairs(findings) do
    table.insert(rows, { finding.feature, finding.works and "yes" or "NO", finding.serves })
    if not finding.works then
      table.insert(rows, { "", "", "  because " .. finding.reason })
      table.insert(rows, { "", "", "  to get it: " .. finding.remedy })
    end
  end
  return bs.text.table({ "FEATURE", "WORKS", "FOR" }, rows)
end

---@return bs.Finding[]
function doctor.examine()
  local findings = bs.lists.map(TRIALS, function(trial)
    local _, failure = bs.errors.try(trial.try)
    local finding = { feature = trial.feature, serves = trial.serves, works = not failure }
    if failure then
      finding.reason = failure.message
      finding.remedy = trial.remedy
      if failure.kind == "permission" then
        finding.remedy = AS_ROOT
      elseif (failure.hint or ""):find "^sysctl" then
        finding.remedy = failure.hint
      end
    end
    return finding
  end)
  return setmetatable(findings, Findings)
end

return doctor
