-- What one hit of a hook costs: how much slower work of our own gets with empty programs on a hook of that kind.

local core = require "bpfscript.core.hooks"
local errors = require "bpfscript.util.errors"
local lists = require "bpfscript.util.lists"
local plain = require "bpfscript.core.plain"
local trial_plans = require "bpfscript.measure.programs.trial_plans"
local wait = require "bpfscript.system.wait"

local hook_trials = {}

-- Short rounds, most of which no interrupt hits; their median leaves out those that one did.
local WARM_UP_ROUNDS, ROUNDS = 2, 21
local HITS_A_ROUND, USUAL_HITS_A_ROUND = { uprobe = 8, trampoline = 256 }, 32
-- A trial is repeated if the speed of the processor changed by more than this share.
local STEADY, ATTEMPTS = 0.05, 3
-- A cost drifts with the machine's state, and what refused a trial may pass.
local KEEP_SECONDS, KEEP_FAILURE_SECONDS = 600, 60
-- What run statistics add to a run, against what they report for an empty one: they read the clock twice, and
-- report one of those reads and the call. It is the same in time on x86-64 and in instructions on arm64.
local WHOLE_COST_OF_STATISTICS = 1.5

local THIS_THREAD = { tid = 0, cpu = -1 }

---@class bs.HookTrialRun
---@field trial core.HookTrial
---@field counter? core.PlainSet
---@field work string
---@field control string  like work that hits no hook
---@field hits integer  in a round

---@param run bs.HookTrialRun
---@param work string
---@return number nanoseconds  for one hit
---@return number? count  likewise; nil unless the counter was on the PMU throughout
local function read_round(run, work)
  if not run.counter then
    return run.trial:time(work, run.hits) / run.hits
  end
  local before, after = {}, {}
  local first, second = { before }, { after }
  run.counter:read(first)
  local nanoseconds = run.trial:time(work, run.hits)
  run.counter:read(second)
  local running = after.running - before.running
  local is_whole = running > 0 and running == after.enabled - before.enabled
  return nanoseconds / run.hits, is_whole and (after.value - before.value) / run.hits or nil
end

---A processor's speed changes from one moment to the next, so each round is set against one of the control.
---@param run bs.HookTrialRun
---@return { ratio: number, control: number, excess: number? }  medians; `excess` is of the counter
local function read_rounds(run)
  local ratios, controls, excesses = {}, {}, {}
  for round = 1 - WARM_UP_ROUNDS, ROUNDS do
    local control, control_count = read_round(run, run.control)
    local time, count = read_round(run, run.work)
    if round > 0 then
      table.insert(ratios, time / math.max(1, control))
      table.insert(controls, math.max(1, control))
      excesses[#excesses + 1] = count and control_count and count - control_count
    end
  end
  local excess = excesses[1] and lists.median(excesses)
  return { ratio = lists.median(ratios), control = lists.median(controls), excess = excess }
end

---@param run bs.HookTrialRun
---@param kind bs.HookKind
---@param plan bs.HookTrialPlan
---@return number? cost  in the counter's events if there is one, and otherwise in nanoseconds
---@return boolean is_steady  the processor's speed was the same with and without the hook
local function compare(run, kind, plan)
  local bare = read_rounds(run)
  for position = 1, kind.entries + kind.returns do
    run.trial:attach(position > kind.entries and plan.exit or plan.entry, plan.link, plan.place)
  end
  -- The first hits are cold, and would pass for the cost of run statistics.
  run.trial:time(run.work, run.hits)
  local timed_before = run.trial:statistics()
  local hooked = read_rounds(run)
  local timed = (run.trial:statistics() - timed_before) / ((WARM_UP_ROUNDS + ROUNDS) * run.hits)
  local added = (hooked.ratio - bare.ratio) * hooked.control
  local time = added - timed * WHOLE_COST_OF_STATISTICS
  -- Beside a uprobe, the bare call is nothing.
  local is_steady = kind.family == "uprobe" or math.abs(hooked.control / bare.control - 1) < STEADY
  if time <= 0 then
    return nil, false
  elseif not run.counter then
    return time, is_steady
  end
  return bare.excess and hooked.excess and math.max(0, hooked.excess - bare.excess) * time / added, is_steady
end

---@param kind bs.HookKind
---@param event bs.Event
---@param plan bs.HookTrialPlan
---@return number? cost
---@return boolean is_steady
local function try_once(kind, event, plan)
  ---@type bs.HookTrialRun
  local run = {
    trial = core.open_trial(),
    work = plan.work,
    control = plan.control,
    hits = HITS_A_ROUND[kind.family] or USUAL_HITS_A_ROUND,
  }
  local outcome = errors.finally(function()
    if not event.run_time then
      run.counter = plain.new()
      assert(run.counter:add(event, THIS_THREAD, 0))
      run.counter:enable(true)
    end
    return { compare(run, kind, plan) }
  end, function()
    run.trial:close()
    if run.counter then
      run.counter:close()
    end
  end)
  return outcome[1], outcome[2]
end

---@param kind bs.HookKind
---@param event bs.Event
---@return number
local function try(kind, event)
  local plan, costs = trial_plans.of(kind), {}
  for _ = 1, ATTEMPTS do
    local cost, is_steady = try_once(kind, event, plan)
    if cost and is_steady then
      return cost
    end
    costs[#costs + 1] = cost
  end
  return costs[1] and lists.median(costs) or errors.raise("system", "its trials were disturbed")
end

---For the whole process, since trials take much longer than a result otherwise does.
---@type table<string, { cost: number?, failure: string?, expires: number }>
local known = {}

---@param kind bs.HookKind
---@param event bs.Event
---@return string
local function key_of(kind, event)
  local link = kind.is_multi and "multi" or "single"
  return table.concat(
    { kind.family, link, kind.instruction or "", kind.entries, kind.returns, event.name },
    " "
  )
end

---@param kind bs.HookKind
---@param event bs.Event
---@param deadline number  no trial begins after it
---@return number? cost  of one hit, for all of its programs
---@return string? reason  why that is not known
function hook_trials.cost(kind, event, deadline)
  local key, now = key_of(kind, event), wait.now()
  local entry = known[key] or { expires = 0, failure = "it has not been tried yet" }
  if now >= entry.expires and now < deadline then
    local cost, failure = errors.try(try, kind, event)
    entry = {
      cost = cost or entry.cost,
      failure = failure and failure.message,
      expires = wait.now() + (cost and KEEP_SECONDS or KEEP_FAILURE_SECONDS),
    }
    known[key] = entry
  end
  return entry.cost, not entry.cost and entry.failure or nil
end

return hook_trials
