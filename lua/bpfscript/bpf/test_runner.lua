-- A runner: times single test runs of a program, each on a fresh packet, beside those of an empty program.

local check = require "bpfscript.util.check"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local packets = require "bpfscript.bpf.packets"
local test_context = require "bpfscript.bpf.test_context"
local test_run = require "bpfscript.core.test_run"
local text = require "bpfscript.util.text"
local verdicts = require "bpfscript.bpf.verdicts"

local test_runner = {}

-- The two programs take turns after so many runs, so that both meet the machine in the same state.
local RUNS_PER_TURN = 50

-- How the kernel refuses a packet or a context: E2BIG, ENOMEM, ENODEV, EINVAL, ERANGE, EMSGSIZE and EAFNOSUPPORT.
local REFUSALS = lists.set { 7, 12, 19, 22, 34, 90, 97 }

---@class bs.TestRunner
---@field id integer  of the program
---@field accepted integer  how many of the packets the kernel takes for it
---@field refused integer
---@field package target bs.TestTarget
---@field package packets string[]
---@field package context? string|table  as it was given
---@field package contexts string[]  one for each packet, or one for all, or none
---@field package empty_fd integer
---@field package resources? { close: function }[]  until it is closed
local Runner = {}
Runner.__index = Runner

function Runner:__tostring()
  local target = self.target
  local place = target.file and "in " .. target.file.path or ("(id %d)"):format(target.id)
  return ("runner of %s %s%s"):format(target.name, place, self.resources and "" or " (closed)")
end

---@param failure bs.Error  of a test run
---@param target bs.TestTarget
---@param has_context boolean
---@return bs.Error
function test_runner.explained(failure, target, has_context)
  failure.message = failure.message:gsub("the program", { ["the program"] = target.name })
  failure.hint = has_context and REFUSALS[failure.errno] and test_context.hint(target) or nil
  return failure
end

---The kernel's bounds on a packet's size differ by type and version, so the empty program tries each size.
---@param self bs.TestRunner
---@param given string[]
local function accept_packets(self, given)
  local is_accepted, contexts = {}, {}
  for _, packet in ipairs(given) do
    local size, size_and_protocol = #packet, #packet .. packet:sub(13, 14)
    if is_accepted[size_and_protocol] == nil then
      contexts[size] = contexts[size] or test_context.encode(self.target, self.context, packet)
      local _, failure = errors.try(test_run.repeated, self.empty_fd, 1, packet, contexts[size])
      if failure and not REFUSALS[failure.errno] then
        error(failure)
      end
      is_accepted[size_and_protocol] = not failure
    end
    if is_accepted[size_and_protocol] then
      table.insert(self.packets, packet)
      self.contexts[#self.packets] = contexts[size]
    end
  end
  if not self.packets[1] then
    local what = given[2] and "any of the packets" or "a packet of " .. text.plural(#given[1], "byte")
    local message = ("the kernel will not run %s on %s"):format(self.target.name, what)
    local hint = "a packet starts with its Ethernet header of 14 bytes, and may have to fit in a page"
    errors.raise("bad_data", message, self.context and test_context.hint(self.target) or hint)
  end
  self.accepted, self.refused = #self.packets, #given - #self.packets
end

---@param self bs.TestRunner
---@param runs integer
local function check_call(self, runs)
  check.self(self, Runner, "runner")
  if check.type(runs, "integer", "runs") < 1 or runs >= 2 ^ 31 then
    errors.misuse "runs: expected at least 1, and less than 2^31"
  elseif not self.resources then
    errors.misuse "the runner is closed"
  elseif self.target.file then
    -- This raises if the object is closed, when its descriptors may be another's.
    self.target.file:handle()
  end
end

---@param self bs.TestRunner
---@param fd integer
---@param runs integer
---@return number nanoseconds  for a run
---@return table<integer, integer> runs_by_retval
local function run_fresh(self, fd, runs)
  local ok, result, runs_by_retval = pcall(test_run.fresh, fd, runs, self.packets, self.contexts)
  if ok then
    return result, runs_by_retval
  end
  ---@cast result any
  error(errors.is(result) and test_runner.explained(result, self.target, self.context ~= nil) or result, 0)
end

---@param runs integer
function Runner:run(runs)
  check_call(self, runs)
  run_fresh(self, self.target.fd, runs)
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
    local nanoseconds, runs_by_retval = run_fresh(self, self.target.fd, count)
    total = total + nanoseconds * count
    for retval, more in pairs(runs_by_retval) do
      local name = verdicts.name(self.target.type, retval)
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
---@param given string[]  packets
local function set_up(self, given)
  check.type(given[1], "bytes", "runner: data")
  for _, packet in ipairs(given) do
    check.type(packet, "bytes", "runner: data")
  end
  local kind = test_context.RUNNABLE[self.target.type]
  if not kind then
    errors.raise("unsupported", ("the kernel cannot test-run %s programs"):format(self.target.type))
  end
  self.resources[#self.resources + 1], self.empty_fd = test_run.load_empty(self.target.fd)
  for _, fd in ipairs { self.target.fd, self.empty_fd } do
    self.resources[#self.resources + 1] = test_run.keep_ready(fd)
  end
  if kind.default then
    self.contexts[1] = test_context.encode(self.target, self.context)
  else
    accept_packets(self, given)
  end
end

---@param target bs.TestTarget  whose descriptor, if it has its own, becomes the runner's
---@param options bs.RunnerOptions
---@return bs.TestRunner
function test_runner.open(target, options)
  local self = setmetatable({
    target = target,
    id = target.id,
    context = options.context,
    packets = {},
    contexts = {},
    accepted = 0,
    refused = 0,
    resources = { target.descriptor },
  }, Runner)
  errors.closing_on_failure(self, set_up, self, lists.of(options.data or packets.DEFAULT))
  return self
end

return test_runner
