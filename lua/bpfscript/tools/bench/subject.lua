-- One program of one object under benchmark, through all its loads.

local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local packets = require "bpfscript.bpf.packets"
local test_run = require "bpfscript.core.test_run"
local text = require "bpfscript.util.text"
local wait = require "bpfscript.system.wait"

local subject = {}

-- Rounds are short, so that an interrupt or a neighbour spoils only a few of them.
local MOST_RUNS, LONGEST_ROUND = 1000, 0.02
local STRETCH = 50

-- How the kernel refuses a packet or a context: E2BIG, ENOMEM, EINVAL, ERANGE and EMSGSIZE.
local REFUSALS = lists.set { 7, 12, 22, 34, 90 }
local CONTEXT_HINT = "its context may be wrong: the kernel lets a test set only some of the fields"

---The nanoseconds of a run in each round of one load.
---@class bs.BenchLoad
---@field raw number[]
---@field corrected number[]

---@class bs.BenchSubject
---@field name string
---@field type string
---@field path string
---@field side integer  which of the objects it is in
---@field id? integer  in its last load
---@field reason? string  why it cannot be run
---@field loads bs.BenchLoad[]
---@field runs integer
---@field verdicts table<integer, integer>
---@field packets? string[]  those that the kernel takes for it
---@field refused integer  the others
---@field context? string
---@field round? integer  the runs in a round
---@field profile? bs.Profile
---@field annotation? bs.Annotation
---@field package fd integer
---@field package empty? { close: function }
---@field package empty_fd integer
---@field package kept_ready core.Descriptor[]
local Subject = {}
Subject.__index = Subject

---The kernel's bounds on a packet's size differ by type and version, so the empty program tries each size.
---@param self bs.BenchSubject
---@param given string[]
---@return string[]
local function accepted(self, given)
  local takes = {}
  local found = lists.filter(given, function(packet)
    local kind = #packet .. packet:sub(13, 14)
    if takes[kind] == nil then
      local _, failure = errors.try(test_run.repeated, self.empty_fd, 1, packet, self.context)
      takes[kind] = not failure or not REFUSALS[failure.errno] and error(failure)
    end
    return takes[kind]
  end)
  if not found[1] then
    local what = given[2] and "any of the packets" or "a packet of " .. text.plural(#given[1], "byte")
    local message = ("the kernel will not run %s on %s"):format(self.name, what)
    local hint = "a packet starts with its Ethernet header of 14 bytes, and may have to fit in a page"
    errors.raise("bad_data", message, self.context and CONTEXT_HINT or hint)
  end
  self.refused = #given - #found
  return found
end

---Runs it without keeping the figures.
---@param runs? integer
---@return number seconds
function Subject:exercise(runs)
  local started = wait.now()
  local _, failure = errors.try(test_run.fresh, self.fd, runs or self.round, self.packets, self.context)
  if failure then
    failure.message = failure.message:gsub("the program", self.name)
    failure.hint = REFUSALS[failure.errno] and self.context and CONTEXT_HINT or nil
    error(failure)
  end
  return wait.now() - started
end

---Takes up the program in a new load, and warms it.
---@param file bs.ObjectFile
---@param given string[]  packets
---@param most_runs number  in a round
function Subject:prepare(file, given, most_runs)
  local program = file:program(self.name)
  self.id, self.fd = program.id, program.fd
  self.empty, self.empty_fd = file:handle():load_empty(program.index)
  self.kept_ready[1] = test_run.keep_ready(self.fd)
  self.kept_ready[2] = test_run.keep_ready(self.empty_fd)
  self.packets = self.packets or packets.RUNNABLE[self.type].context and {} or accepted(self, given)
  if not self.round then
    local runs = 1
    while runs < MOST_RUNS and math.min(self:exercise(runs), self:exercise(runs)) * 10 < LONGEST_ROUND do
      runs = runs * 10
    end
    -- Whole passes over the packets, or rounds would differ by what they were given.
    local pass = math.max(#self.packets, 1)
    self.round = math.ceil(math.min(runs, most_runs) / pass) * pass
  end
  self:exercise()
  self.loads[#self.loads + 1] = { raw = {}, corrected = {} }
end

---The empty program runs between stretches of the round, so that both meet the machine in the same state.
function Subject:measure_round()
  local pass, raw, overhead = math.max(#self.packets, 1), 0, 0
  local stretch = math.ceil(STRETCH / pass) * pass
  for done = 0, self.round - 1, stretch do
    local runs = math.min(stretch, self.round - done)
    overhead = overhead + test_run.fresh(self.empty_fd, runs, self.packets, self.context) * runs
    local nanoseconds, verdicts = test_run.fresh(self.fd, runs, self.packets, self.context)
    raw = raw + nanoseconds * runs
    for verdict, count in pairs(verdicts) do
      self.verdicts[verdict] = (self.verdicts[verdict] or 0) + count
    end
  end
  local load = self.loads[#self.loads]
  table.insert(load.raw, raw / self.round)
  table.insert(load.corrected, (raw - overhead) / self.round)
  self.runs = self.runs + self.round
end

function Subject:close()
  if self.empty then
    self.empty:close()
  end
  for _, hold in ipairs(self.kept_ready) do
    hold:close()
  end
end

---@param path string
---@param side integer
---@param program core.ObjectProgram
---@param context string?
---@return bs.BenchSubject
function subject.new(path, side, program, context)
  local type = program.type or "unspec"
  local runnable = packets.RUNNABLE[type]
  return setmetatable({
    name = program.name,
    type = type,
    path = path,
    side = side,
    reason = not runnable and ("the kernel cannot test-run %s programs"):format(type) or nil,
    context = context or runnable and runnable.context,
    loads = {},
    runs = 0,
    verdicts = {},
    refused = 0,
    kept_ready = {},
  }, Subject)
end

return subject
