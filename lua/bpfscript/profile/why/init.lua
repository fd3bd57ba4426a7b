-- Profile:why: the deadlocks and the largest causes of a profile, each followed to its root.

local check = require "bpfscript.util.check"
local deadlocks = require "bpfscript.profile.why.deadlocks"
local diagnosis_text = require "bpfscript.profile.why.diagnosis_text"
local errors = require "bpfscript.util.errors"
local findings = require "bpfscript.profile.why.findings"
local fitted_table = require "bpfscript.profile.fitted_table"
local json = require "bpfscript.util.json"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local process_records = require "bpfscript.profile.process_records"
local rows = require "bpfscript.profile.rows"
local stack_groups = require "bpfscript.profile.stack_groups"
local tables = require "bpfscript.profile.tables"
local thread_times = require "bpfscript.profile.why.thread_times"

local why = {}

local FINDINGS = 5

---@class bs.DiagnosisStep
---@field comm? string
---@field pid integer
---@field tid integer
---@field host? string
---@field activity bs.Activity
---@field cause? string
---@field holder? bs.CauseHolder
---@field total number
---@field command? string
---@field stack bs.Frame[]
---@field guessed? boolean
---@field deadlocked? boolean
---@field holder_unrecorded? boolean

---@class bs.DiagnosisFinding
---@field total number
---@field threads integer
---@field steps bs.DiagnosisStep[]
---@field similar? integer
---@field certain? boolean  of a deadlock

---@class bs.Diagnosis
---@field deadlocks bs.DiagnosisFinding[]
---@field findings bs.DiagnosisFinding[]
---@field idle bs.DiagnosisFinding[]
---@field omitted table<string, integer>  for each of those lists
---@field unrecorded integer[]
---@field is_of_spans boolean  not public
local Diagnosis = {}
Diagnosis.__index = Diagnosis

local KINDS = { { "deadlocks", "deadlock" }, { "findings", "finding" }, { "idle", "idle" } }
local ORDER =
  { "kind", "total", "threads", "certain", "steps", "comm", "pid", "tid", "host", "activity", "cause" }

---@param options? bs.TextOptions
---@return string  without a final newline
function Diagnosis:text(options)
  check.self(self, Diagnosis, "diagnosis")
  return diagnosis_text.of(self, fitted_table.options(options, "text"))
end

function Diagnosis:__tostring()
  return self:text()
end

---@return string  an object a line, without a final newline
function Diagnosis:json()
  check.self(self, Diagnosis, "diagnosis")
  local lines = {}
  for _, kind in ipairs(KINDS) do
    for _, finding in ipairs(self[kind[1]]) do
      local object = lists.copy(finding) --[[@as table]]
      object.kind = kind[2]
      object.steps = lists.map(finding.steps, function(step)
        local copy = lists.copy(step) --[[@as table]]
        copy.stack = model.stack_key(step.stack)
        return copy
      end)
      lines[#lines + 1] = json.encode(object, ORDER)
    end
  end
  return table.concat(lines, "\n")
end

---@class bs.DiagnosisEvidence
---@field times bs.ThreadTimes
---@field parts table<bs.DiagnosisStep, bs.ThreadPart[]>  the time that each step stands for

---@class bs.DiagnosisDraft: bs.DiagnosisEvidence
---@field deadlocked table<bs.ThreadPart, boolean>
---@field commands table<bs.Profile, fun(thread: table): string?>
---@field stackless table<bs.DiagnosisStep, bs.ThreadPart>

---@param times bs.ThreadTimes
---@param part bs.ThreadPart
---@return integer?  the pid of its holder, unless that was recorded or need not be followed
local function unrecorded_holder(times, part)
  return part.activity == "blocked" and part.holder and not times:holders_of(part)[1] and part.holder.pid
    or nil
end

---@param draft bs.DiagnosisDraft
---@param part bs.ThreadPart
---@param total number
---@return bs.DiagnosisStep
local function step_of(draft, part, total)
  local step = {
    comm = part.comm,
    pid = part.thread.pid,
    tid = part.thread.tid,
    host = part.thread.host,
    activity = part.activity,
    cause = part.cause,
    holder = part.holder,
    total = math.floor(total + 0.5),
    command = draft.commands[part.thread.profile] {
      pid = part.thread.pid,
      host = part.thread.host,
      comm = part.comm,
    },
    stack = {},
    deadlocked = draft.deadlocked[part],
    holder_unrecorded = unrecorded_holder(draft.times, part) and true,
  }
  draft.stackless[step], draft.parts[step] = part, { part }
  return step
end

---@param draft bs.DiagnosisDraft
---@param cycle bs.Cycle
---@return bs.DiagnosisFinding
local function deadlock_of(draft, cycle)
  local found = { total = math.huge, threads = #cycle.threads, certain = cycle.certain }
  found.steps = lists.map(cycle.threads, function(thread)
    local wait = assert(thread.last_wait)
    local step = step_of(draft, assert(thread.last_part), wait.total)
    step.stack, draft.stackless[step] = wait.stack, nil
    found.total = math.min(found.total, wait.total)
    return step
  end)
  return found
end

---@param draft bs.DiagnosisDraft
---@param group bs.RankedCause
---@return bs.DiagnosisFinding
local function finding_of(draft, group)
  local threads = lists.unique(lists.map(group.parts, function(part)
    return part.thread
  end))
  local steps = lists.map(group.links, function(link)
    local step = step_of(draft, link.part, link.total)
    step.guessed = link.guessed
    return step
  end)
  draft.parts[steps[1]] = group.parts
  return {
    total = group.total,
    threads = #threads,
    similar = group.similar > 0 and group.similar or nil,
    steps = steps,
  }
end

---Gives each step the stack that has most of its time, in one pass over the samples.
---@param draft bs.DiagnosisDraft
---@param profile bs.Profile
local function add_stacks(draft, profile)
  local wanted, stacks = {}, {}
  for _, part in pairs(draft.stackless) do
    wanted[part] = tostring(part)
  end
  local function label_key(labels)
    return wanted[draft.times:part_of(profile, labels)] or wanted[draft.times:part_of(profile, labels, true)]
  end
  local samples, frames = tables.summed(profile), {}
  local grouping = stack_groups.new(samples, "brief", { label_key = label_key })
  for _, id in ipairs(stack_groups.largest(grouping)) do
    local sample = samples:sample(grouping:origin(id), frames)
    local part = draft.times:part_of(profile, sample)
    if part and not stacks[part] then
      stacks[part] = sample.stack
    end
  end
  grouping:close()
  for step, part in pairs(draft.stackless) do
    step.stack = stacks[part] or step.stack
  end
end

---@param times bs.ThreadTimes
---@param groups bs.RankedCause[]
---@return integer[]  the processes at which a chain or a hung thread's wait leaves the profiles
local function unrecorded_holders(times, groups)
  local ends = lists.map(groups, function(group)
    return group.links[#group.links].part
  end)
  for _, thread in ipairs(times.threads) do
    ends[#ends + 1] = deadlocks.is_hung(thread) and thread.last_part or nil
  end
  return lists.unique(lists.map(ends, function(part)
    return unrecorded_holder(times, part)
  end))
end

---@param profile bs.Profile
---@param options? { count: integer?, holders: bs.Profile[]? }
---@return bs.Diagnosis
---@return bs.DiagnosisEvidence
function why.diagnose(profile, options)
  options = check.options(options, { count = "integer", holders = "table" }, "why")
  local count, profiles = rows.check_count(options.count or FINDINGS), { profile }
  for _, other in ipairs(lists.of(options.holders or {})) do
    if not require("bpfscript.profile").is(other) then
      errors.misuse("why: holders: expected a profile, got %s", type(other))
    end
    table.insert(profiles, other)
  end
  local times = thread_times.new(profiles)
  local draft, cycles = { times = times, deadlocked = {}, stackless = {}, parts = {} }, deadlocks.find(times)
  draft.commands = model.memo(function(each)
    return process_records.reader(each, "command")
  end)
  for _, cycle in ipairs(cycles) do
    for _, thread in ipairs(cycle.threads) do
      draft.deadlocked[thread.last_part] = true
    end
  end
  local busy, idle = findings.rank(times, profile, draft.deadlocked)
  local self =
    { omitted = {}, unrecorded = unrecorded_holders(times, lists.extend(lists.extend({}, busy), idle)) }
  self.is_of_spans = profile:span_counts() ~= nil
  for name, list in pairs { deadlocks = cycles, findings = busy, idle = idle } do
    self[name] = lists.map(table.move(list, 1, math.min(count, #list), 1, {}), function(item)
      return (name == "deadlocks" and deadlock_of or finding_of)(draft, item)
    end)
    self.omitted[name] = #list - #self[name]
  end
  for _, each in ipairs(profiles) do
    add_stacks(draft, each)
  end
  return setmetatable(self, Diagnosis), draft
end

return why
