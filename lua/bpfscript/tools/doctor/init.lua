-- bs.doctor: tries each privilege and kernel feature, and says what would enable those that fail.

local bs = require "bpfscript"
local calibration = require "bpfscript.measure.programs.calibration"
local errors = require "bpfscript.util.errors"
local library = require "bpfscript.core.library"
local lists = require "bpfscript.util.lists"
local sysfs = require "bpfscript.system.sysfs"
local text = require "bpfscript.util.text"

local doctor = {}

---@class bs.Finding
---@field feature string
---@field works boolean
---@field serves string  what needs it
---@field reason? string  why it does not work
---@field remedy? string  what would enable it

local AS_ROOT = "run as root, outside any user namespace"
local CAP_SYS_ADMIN = 21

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
    errors.raise("unsupported", row.reason)
  end
end

---@param method string
---@return function
local function counting_by(method)
  return function()
    calibration.with_empty_program(function(_, id)
      count { program = id, method = method, events = "run-time" }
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

---@param name string  under /proc/sys
---@return number
local function sysctl(name)
  return tonumber(sysfs.read("/proc/sys/" .. name) or "") or 0
end

local function try_jit_addresses()
  calibration.with_empty_program(function(_, id)
    if bs.program(id).jited_bytes == 0 then
      errors.raise("unsupported", "programs are interpreted", "sysctl net.core.bpf_jit_enable=1")
    end
  end)
  if sysctl "kernel/kptr_restrict" > 1 then
    errors.raise("unsupported", "the kernel hides its addresses", "sysctl kernel.kptr_restrict=1")
  elseif sysctl "net/core/bpf_jit_harden" > 1 then
    errors.raise("unsupported", "the JIT is hardened for root too", "sysctl net.core.bpf_jit_harden=1")
  end
end

---@return integer
local function own_pid()
  return tonumber(assert(require("bpfscript.core.files").read_link "/proc/self")) --[[@as integer]]
end

---@type { feature: string, serves: string, remedy: string, try: function }[]
local TRIALS = {
  {
    feature = "CAP_SYS_ADMIN",
    serves = "finding programs, and all that measures them",
    remedy = AS_ROOT,
    try = function()
      return library.has_capability(CAP_SYS_ADMIN) or errors.raise("permission", "this process lacks it")
    end,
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
      calibration.with_empty_program(function(_, id)
        run_briefly(bs.oncpu { program = id })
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
    try = function()
      return require("bpfscript.core.shared_registry").is_bpffs "/sys/fs/bpf"
        or errors.raise("unsupported", "none is mounted on /sys/fs/bpf")
    end,
  },
  {
    feature = "off-CPU recording",
    serves = "record.lua --off-cpu",
    remedy = "Linux 5.18 or later with CONFIG_DEBUG_INFO_BTF",
    try = function()
      run_briefly(bs.offcpu { pid = own_pid() })
    end,
  },
}

local Findings = {}

---@param findings bs.Finding[]
---@return string
function Findings.__tostring(findings)
  local rows = {}
  for _, finding in ipairs(findings) do
    rows[#rows + 1] = { finding.feature, finding.works and "yes" or "NO", finding.serves }
    rows[#rows + 1] = finding.reason and { "", "", "  because " .. finding.reason }
    rows[#rows + 1] = finding.remedy and { "", "", "  to get it: " .. finding.remedy }
  end
  return text.table({ "FEATURE", "WORKS", "FOR" }, rows)
end

---@return bs.Finding[]
function doctor.examine()
  local findings = lists.map(TRIALS, function(trial)
    local _, failure = errors.try(trial.try)
    local own_hint = failure and failure.hint and failure.hint:find "^sysctl" and failure.hint
    return {
      feature = trial.feature,
      serves = trial.serves,
      works = not failure,
      reason = failure and failure.message,
      remedy = failure and (failure.kind == "permission" and AS_ROOT or own_hint or trial.remedy),
    }
  end)
  return setmetatable(findings, Findings)
end

return doctor
