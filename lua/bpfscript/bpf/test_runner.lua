-- object:runner: times single test runs of a program, each on a fresh packet, beside those of an empty program.

local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local packets = require "bpfscript.bpf.packets"
local test_run = require "bpfscript.core.test_run"
local text = require "bpfscript.util.text"
local verdicts = require "bpfscript.bpf.verdicts"

local test_runner = {}

-- The two programs take turns after so many runs, so that both meet the machine in the same state.
local RUNS_PER_TURN = 50

-- How the kernel refuses a packet or a context: E2BIG, ENOMEM, EINVAL, ERANGE and EMSGSIZE.
local REFUSALS = lists.set { 7, 12, 22, 34, 90 }
local CONTEXT_HINT = "its context may be wrong: the kernel lets a test set only some of the fields"

---@class bs.TestRunner
---@field id integer  of the program
---@field accepted integer  how many of the packets the kernel takes for it
---@field refused integer
---@field package file bs.ObjectFile
---@field package program core.ObjectProgram
---@field package packets string[]
---@field package context? string
---@field package empty_fd integer
---@field package resources? { close: function }[]  until it is closed
local Runner = {}
Runner.__index = Runner

function Runner:__tostring()
  return ("runner of %s in %s%s"):format(
    self.program.name,
    self.file.path,
    self.resources and "" or " (closed)"
  )
end

---The kernel's bounds on a packet's size differ by type and version, so the empty program tries each size.
---@param self bs.TestRunner
---@param given string[]
---@return string[]
local function accepted_packets(self, given)
  local is_accepted = {}
  local found = lists.filter(given, function(packet)
    local size_and_protocol = #packet .. packet:sub(13, 14)
    if is_accepted[size_and_protocol] == nil then
      local _, failure = errors.try(test_run.repeated, self.empty_fd, 1, packet, self.context)
      if failure and not REFUSALS[failure.errno] then
        error(failure)
      end
      is_accepted[size_and_protocol] = not failure
    end
    return is_accepted[size_and_protocol]
  end)
  if not found[1] then
    local what = given[2] and "any of the packets" or "a packet of " .. text.plural(#given[1], "byte")
    local message = ("the kernel will not run %s on %s"):format(self.program.name, what)
    local hint = "a packet starts with its Ethernet header of 14 bytes, and may have to fit in a page"
    errors.raise("bad_data", message, self.context and CONTEXT_HINT or hint)
  end
  return found
end

---@param self bs.TestRunner
---@param runs integer
local function check_call(self, runs)
  check.self(self, Runner, "runner")
  if check.type(runs, "integer", "runs") < 1 or runs >= 2 ^ 31 then
    errors.misuse "runs: expected at least 1, and less than 2^31"
  elseif not self.resources then
    errors.misuse "the runner is closed"
  end
  -- This raises if the object is closed, when its descriptors may be another's.
  self.file:handle()
end

---@param self bs.TestRunner
---@param fd integer
---@param runs integer
---@return number nanoseconds  for a run
---@return table<integer, integer> runs_by_retval
local function run_fresh(self, fd, runs)
  local ok, result, runs_by_retval = pcall(test_run.fresh, fd, runs, self.packets, self.context)
  if ok then
    return result, runs_by_retval
  end
  ---@cast result any
  if errors.is(result) then
    result.message = result.message:gsub("the program", self.program.name)
    result.hint = nil
    if REFUSALS[result.errno] and self.context then
      result.hint = CONTEXT_HINT
    end
  end
  error(result, 0)
end

---@param runs integer
function Runner:run(runs)
  check_call(self, runs)
  run_fresh(self, self.program.fd, runs)
end

---@class bs.TestTiming
---@field nanoseconds number  the mean for a run, with the test's own cost
---@field overhead number  the same for the empty program
---@field verdicts table<string, integer>  runs by the name of what they returned

---@param runs integer
---@return bs.TestTiming
function Runner:time(runs)
  check_call(self, runs)
  local pass = math.max(self.accepted, 1)
  local turn = math.ceil(RUNS_PER_TURN / pass) * pass
  local total, overhead, runs_by_verdict = 0, 0, {}
  for done = 0, runs - 1, turn do
    local count = math.min(turn, runs - done)
    overhead = overhead + run_fresh(self, self.empty_fd, count) * count
    local nanoseconds, runs_by_retval = run_fresh(self, self.program.fd, count)
    total = total + nanoseconds * count
    for retval, more in pairs(runs_by_retval) do
      local name = verdicts.name(self.program.type, retval)
      runs_by_verdict[name] = (runs_by_verdict[name] or 0) + more
    end
  end
  return { nanoseconds = total / runs, overhead = overhead / runs, verdicts = runs_by_verdict }
end

function Runner:close()
  check.self(self, Runner, "runner")
  for _, resource in ipairs(self.resources or {}) do
    resource:close()
  end
  self.resources = nil
end

---@param self bs.TestRunner
---@param given string[]  packets; none for a type of program that takes none
local function set_up(self, given)
  self.resources[1], self.empty_fd = self.file:handle():load_empty(self.program.index)
  for _, fd in ipairs { self.program.fd, self.empty_fd } do
    local hold = test_run.keep_ready(fd)
    if hold then
      table.insert(self.resources, hold)
    end
  end
  self.packets = given[1] and accepted_packets(self, given) or {}
  self.accepted = #self.packets
  self.refused = #given - #self.packets
end

---@param file bs.ObjectFile  a loaded one
---@param options? { program?: string, data?: string|string[], context?: string }
---@return bs.TestRunner
function test_runner.open(file, options)
  options = check.options(options, { program = "string", data = "bytes|table", context = "bytes" }, "runner")
  local given = lists.of(options.data or packets.DEFAULT)
  check.type(given[1], "bytes", "runner: data")
  for _, packet in ipairs(given) do
    check.type(packet, "bytes", "runner: data")
  end
  local program = file:program(options.program)
  local defaults = packets.RUNNABLE[program.type]
  if not defaults then
    errors.raise("unsupported", ("the kernel cannot test-run %s programs"):format(program.type))
  end
  local self = setmetatable({
    file = file,
    program = program,
    id = program.id,
    context = options.context or defaults.context,
    resources = {},
  }, Runner)
  errors.closing_on_failure(self, set_up, self, defaults.context and {} or given)
  return self
end

return test_runner
