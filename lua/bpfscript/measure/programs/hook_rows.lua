-- Gives the rows of programs the cost of the hooks that run them. A hook that several share is divided among them.

local core = require "bpfscript.core.programs"
local errors = require "bpfscript.util.errors"
local hook_sites = require "bpfscript.measure.programs.hook_sites"
local hook_trials = require "bpfscript.measure.programs.hook_trials"
local lists = require "bpfscript.util.lists"
local programs = require "bpfscript.bpf.programs"
local wait = require "bpfscript.system.wait"

local hook_rows = {}

-- Programs are attached and detached at any time, and finding out takes a look at every process.
local LOOK_SECONDS, MOST_TIME_LOOKING = 30, 0.002
-- A session that goes on leaves further trials to its next result.
local TRIAL_SECONDS = 1
local MOST_PROGRAMS_IN_TRIAL = 8
-- Hooks whose costs lie within this ratio of each other count as alike.
local ALIKE = 1.25

---While any system call is traced, all take a slower way through the kernel, so no trial can do without it. It
---costs about what one more raw tracepoint does.
---@type bs.HookKind
local SLOW_WAY = { family = "raw_tracepoint", entries = 1, returns = 0 }
-- All system calls also look up whether they are among those that are traced, at about half of that cost.
local LOOKUP_SHARE = 0.5

---@class bs.KnownHooks: bs.ProgramHooks
---@field time number  of the look

---@class bs.HookRows
---@field package events table<string, bs.Event>  by name
---@field package known table<bs.Program, bs.KnownHooks>  for as long as the session has that description
---@field package look_allowed number
local HookRows = {}
HookRows.__index = HookRows

---@param described bs.Program[]  as the session has them
---@return bs.Program[]  as they are now, unless they have been unloaded or detached
local function describe_again(described)
  local present = core.describe(lists.map(described, function(program)
    return program.id
  end))
  local has_probes = lists.filter(present, function(program)
    return program.type == "kprobe"
  end)[1]
  local by_id = {}
  for _, program in ipairs(errors.try(has_probes and programs.complete or programs.locate, present) or {}) do
    by_id[program.id] = program.attachments[1] and program
  end
  return lists.map(described, function(program)
    return by_id[program.id] or program
  end)
end

---@param hooks bs.ProgramHooks
---@return any
local function has_any(hooks)
  return hooks.sites[1] or hooks.reason or hooks.is_iterator
end

---@param self bs.HookRows
---@param wanted bs.Program[]  as the session has them
---@param described bs.Program[]  the same programs
local function learn(self, wanted, described)
  local found = hook_sites.of(described)
  for _, program in ipairs(wanted) do
    local hooks = found[program.id] --[[@as bs.KnownHooks]]
    self.known[program] = has_any(hooks) and hooks or self.known[program] or hooks
    self.known[program].time = wait.now()
  end
end

---@param self bs.HookRows
---@param running bs.Program[]
local function look(self, running)
  local now, began = wait.now(), os.clock()
  local as_described, due = {}, {}
  for _, program in ipairs(running) do
    local known = self.known[program]
    if not known then
      -- The paths of uprobes need holders, which the session's descriptions lack.
      local is_enough = program.attach ~= "" and program.type ~= "kprobe"
      table.insert(is_enough and as_described or due, program)
    elseif now >= self.look_allowed and (not has_any(known) or now >= known.time + LOOK_SECONDS) then
      table.insert(due, program)
    end
  end
  learn(self, as_described, as_described)
  if due[1] then
    learn(self, due, describe_again(due))
    self.look_allowed = now + (os.clock() - began) / MOST_TIME_LOOKING
  end
end

---The programs that ran on one hook.
---@class bs.HookUse
---@field entries integer
---@field returns integer
---@field is_multi boolean  all of them are attached by such links
---@field runs number  of all of them
---@field most table<integer, number>  the runs of the busiest, by the process that it is limited to; 0 for none
---@field programs table<integer, boolean>

---@param uses table<string, bs.HookUse>
---@param key string
---@param site bs.HookSite
---@param id integer
---@param runs number
local function add_use(uses, key, site, id, runs)
  local use = uses[key] or { entries = 0, returns = 0, is_multi = true, runs = 0, most = {}, programs = {} }
  uses[key] = use
  if not use.programs[id] then
    local side, pid = site.is_return and "returns" or "entries", site.pid or 0
    use[side] = use[side] + 1
    use.is_multi = use.is_multi and site.is_multi or false
    use.runs = use.runs + runs
    use.most[pid] = math.max(use.most[pid] or 0, runs)
    use.programs[id] = true
  end
end

---A hook was hit as often as its busiest program ran, or else once for each run in a process of its own.
---@param use bs.HookUse
---@return number  the share of a hit's cost that each run bears
local function share_of(use)
  local in_processes = 0
  for pid, runs in pairs(use.most) do
    in_processes = in_processes + (pid > 0 and runs or 0)
  end
  return math.max(use.most[0] or 0, in_processes) / use.runs
end

---@param site bs.HookSite
---@return string?  the same for the hooks on the entry and the exit of the same system calls
local function slow_way_of(site)
  local syscall = site.name and (site.name:match "^sys_enter(.*)" or site.name:match "^sys_exit(.*)")
  return (site.family == "syscall" or site.family:find "tracepoint$" and syscall == "") and syscall or nil
end

---@class bs.HookPricing
---@field uses table<string, bs.HookUse>
---@field slow_ways table<string, bs.HookUse>
---@field deadline number  for trials

---@param pricing bs.HookPricing
---@param site bs.HookSite
---@param instruction? core.InstructionKind
---@param event bs.Event
---@return number? cost  for each run of a program at that site
---@return string? reason
local function cost_at(pricing, site, instruction, event)
  local use = pricing.uses[site.key]
  local kind = {
    family = site.family,
    is_multi = use.is_multi,
    instruction = instruction,
    entries = math.min(use.entries, MOST_PROGRAMS_IN_TRIAL),
    returns = math.min(use.returns, MOST_PROGRAMS_IN_TRIAL),
  }
  local cost, reason = hook_trials.cost(kind, event, pricing.deadline)
  local slow_way = pricing.slow_ways[slow_way_of(site)]
  if not (cost and slow_way) then
    return cost and cost * share_of(use), reason
  end
  local toll, failure = hook_trials.cost(SLOW_WAY, event, pricing.deadline)
  if not toll then
    return nil, failure
  end
  local lookup = site.family == "syscall" and toll * LOOKUP_SHARE or 0
  return (cost + lookup) * share_of(use) + toll * share_of(slow_way)
end

---The fields that a program's rows of one event get.
---@class bs.HookCost
---@field hook_per_run? number
---@field hook_per_run_max? number
---@field hook_shared? integer
---@field hook_reason? string

---Nothing tells how a program's runs divide among its hooks, so hooks that differ give a range.
---@param pricing bs.HookPricing
---@param hooks bs.ProgramHooks
---@param event bs.Event
---@return bs.HookCost
local function cost_of(pricing, hooks, event)
  if hooks.is_iterator then
    return {}
  elseif hooks.reason or not hooks.sites[1] then
    return { hook_reason = hooks.reason or "no hook was found that runs it" }
  end
  local least, most, sharers = math.huge, 0, 1
  for _, site in ipairs(hooks.sites) do
    local instructions = site.instructions or {}
    for position = 1, math.max(1, #instructions) do
      local cost, reason = cost_at(pricing, site, instructions[position], event)
      if not cost then
        return { hook_reason = reason }
      end
      least, most = math.min(least, cost), math.max(most, cost)
    end
    local use = pricing.uses[site.key]
    sharers = math.max(sharers, share_of(use) < 1 and use.entries + use.returns or 1)
  end
  local cost = { hook_per_run = (least + most) / 2, hook_shared = sharers > 1 and sharers or nil }
  if most > least * ALIKE then
    cost.hook_per_run, cost.hook_per_run_max = least, most
  end
  return cost
end

---@param self bs.HookRows
---@param runs table<bs.Program, number>
---@param deadline number
---@return bs.HookPricing
local function find_uses(self, runs, deadline)
  local pricing = { uses = {}, slow_ways = {}, deadline = deadline }
  for program, count in pairs(runs) do
    for _, site in ipairs(self.known[program].sites) do
      add_use(pricing.uses, site.key, site, program.id, count)
      local slow_way = slow_way_of(site)
      if slow_way then
        add_use(pricing.slow_ways, slow_way, site, program.id, count)
      end
    end
  end
  return pricing
end

---@param rows bs.ProgramRow[]  that have runs, and of programs of the types that have hooks
---@param is_running boolean  the session is
function HookRows:add_to(rows, is_running)
  local runs, running, first_event = {}, {}, {}
  for _, row in ipairs(rows) do
    local program = row.program --[[@as bs.Program]]
    if not runs[program] then
      table.insert(running, program)
      runs[program], first_event[program] = 0, row.event
    end
    -- Each event has rows of the same runs.
    runs[program] = runs[program] + (row.event == first_event[program] and row.runs or 0)
  end
  -- What has been measured is worth more than the cost of its hooks.
  local _, failure = errors.try(look, self, running)
  if failure then
    for _, program in ipairs(running) do
      self.known[program] = self.known[program] or { sites = {}, reason = failure.message, time = -math.huge }
    end
  end
  local pricing = find_uses(self, runs, is_running and wait.now() + TRIAL_SECONDS or math.huge)
  local costs = {}
  for _, row in ipairs(rows) do
    local key = row.program.id .. " " .. row.event
    costs[key] = costs[key] or cost_of(pricing, self.known[row.program], self.events[row.event])
    for field, value in pairs(costs[key]) do
      row[field] = value
    end
  end
end

---@param events bs.Event[]
---@return bs.HookRows
function hook_rows.new(events)
  local by_name = {}
  for _, event in ipairs(events) do
    by_name[event.name] = by_name[event.name] or event
  end
  return setmetatable(
    { events = by_name, known = setmetatable({}, { __mode = "k" }), look_allowed = 0 },
    HookRows
  )
end

return hook_rows
