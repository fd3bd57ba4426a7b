-- bs.top: a session whose results say what every BPF program costs.

local bs = require "bpfscript"
local cost_history = require "bpfscript.tools.top.cost_history"
local snapshot = require "bpfscript.tools.top.snapshot"
local top_columns = require "bpfscript.tools.top.top_columns"
local top_maps = require "bpfscript.tools.top.top_maps"
local top_rows = require "bpfscript.tools.top.top_rows"

local top = {}

---@class bs.TopOptions: bs.TopArrangement
---@field program? bs.Selector

local OPTIONS = {
  program = "string|integer|table",
  sort = top_columns.SORTS,
  reverse = "boolean",
  filter = "string",
  by_name = "boolean",
  by_owner = "boolean",
}

-- Owners are found by a look at every process, which may take no more than this share of the time.
local OWNERS_SHARE, OWNERS_SECONDS = 0.01, 10
-- Warnings can hold figures, so those of a long session have no other bound.
local MOST_WARNINGS = 20

---@class bs.TopState
---@field arrangement bs.TopArrangement
---@field history bs.CostHistory
---@field package program bs.Selector
---@field package counters bs.Session
---@field package maps bs.Session
---@field package method string
---@field package time number  the length of the intervals that have ended
---@field package clock number  this process's CPU time at the last collection
---@field package warnings { interval: string[], whole: string[] }
---@field package owners { allowed: number, due: number }  when to look again

---Attachments and owners change, and a measurement's rows have no owners.
---@param state bs.TopState
local function describe_again(state)
  local started, entries = bs.now(), state.history.programs
  local lacks_owners = false
  for _, entry in pairs(entries) do
    lacks_owners = lacks_owners or not entry.program.holders
  end
  if started < state.owners.allowed or (started < state.owners.due and not lacks_owners) then
    return
  end
  local clock = os.clock()
  for _, program in ipairs(bs.programs(state.program)) do
    if entries[program.id] then
      entries[program.id].program = program
    end
  end
  state.owners = { allowed = started + (os.clock() - clock) / OWNERS_SHARE, due = started + OWNERS_SECONDS }
end

---The monitor starts with the first collection, since that tells whose maps are wanted.
---@param state bs.TopState
local function read_maps(state)
  if state.maps.state ~= "running" then
    local clock = os.clock()
    state.maps:start()
    -- Like the rest of the set-up, it is no part of an interval's overhead.
    state.clock = state.clock + os.clock() - clock
  end
  local usages = {}
  for _, usage in ipairs(state.maps:take()) do
    usages[usage.id] = usage
  end
  state.history.map_usages = usages
  if state.counters.state ~= "running" then
    state.maps:stop()
  end
end

---@param list string[]
---@param more string[]
---@return string[]
local function with_warnings(list, more)
  return { unpack(bs.lists.unique(bs.lists.extend(list, more)), 1, MOST_WARNINGS) }
end

---@param sums table<string, any>
---@param row bs.ProgramRow
local function add_to_total(sums, row)
  local cost = cost_history.cost_of(row)
  -- A hook that is hit inside another program is part of that program's time too.
  local own_share = row.nested and row.nested > 0 and 1 - row.nested / row.value or 1
  sums.runs = sums.runs + row.runs
  sums.nanoseconds = sums.nanoseconds + cost.nanoseconds * own_share
  if cost.hook then
    sums.hook = (sums.hook or 0) + cost.hook * own_share
  end
  if cost.hook_is_least or cost.hook_reason then
    sums.rows_with_more_hook = (sums.rows_with_more_hook or 0) + 1
  end
end

---The history keeps each program's figures, since it forgets unloaded programs and a session's totals do not.
---@param state bs.TopState
---@return table<string, number>  the sums over all programs
local function collect(state)
  local counts = state.counters:take()
  state.history:add(counts)
  state.method = counts.rows[1] and counts.method or state.method
  describe_again(state)
  read_maps(state)
  local sums = { seconds = counts.seconds, runs = 0, nanoseconds = 0, statistics_nanoseconds = 0 }
  local warnings = bs.lists.extend({}, counts.warnings)
  for _, row in ipairs(counts.rows) do
    ---@cast row bs.ProgramRow
    if row.status == "not supported" then
      table.insert(warnings, row.reason)
    elseif row.value and row.runs > 0 then
      local measured_share = row.estimate and row.running / row.enabled or 1
      add_to_total(sums, row)
      sums.statistics_nanoseconds = sums.statistics_nanoseconds + (row.raw - row.value) * measured_share
    end
  end
  if warnings[1] then
    state.warnings.interval = with_warnings(state.warnings.interval, warnings)
    state.warnings.whole = with_warnings(state.warnings.whole, warnings)
  end
  local clock = os.clock()
  sums.process_seconds = clock - state.clock
  state.clock = clock
  return sums
end

---@param state bs.TopState
---@param sums table<string, number>  empty if nothing was collected
---@param is_interval boolean
---@return bs.TopSnapshot
local function make_snapshot(state, sums, is_interval)
  local history, seconds = state.history, sums.seconds or 0
  local time, warnings, interval = seconds, state.warnings.whole, nil
  if is_interval then
    interval = history:end_interval()
    state.time = state.time + seconds
    time = state.time
    warnings = state.warnings.interval
    state.warnings.interval = {}
  end
  return snapshot.new {
    time = time,
    seconds = seconds,
    rows = top_rows.of(history, state.arrangement, interval, seconds),
    by_name = state.arrangement.by_name,
    by_owner = state.arrangement.by_owner,
    programs = history:count(),
    cpus = #bs.cpus(),
    total = cost_history.rates({
      runs = sums.runs or 0,
      nanoseconds = sums.nanoseconds or 0,
      hook = sums.hook,
      hook_is_least = sums.rows_with_more_hook and true,
    }, seconds),
    method = state.method,
    warnings = bs.lists.copy(warnings),
    complete = not warnings[1],
    overhead = {
      statistics = (sums.statistics_nanoseconds or 0) / 1e9 / math.max(seconds, 1e-9),
      process = (sums.process_seconds or 0) / math.max(seconds, 1e-9),
    },
  }
end

---@class bs.Top: bs.Session
---@field top_state bs.TopState
local Top = {}

---Shows the live view until the user leaves it.
---@param period bs.Duration
---@param length? bs.Duration
---@return boolean shown  false, at once, where there is no terminal that can show it
function Top:show(period, length)
  if type(self) ~= "table" or not self.top_state then
    bs.errors.misuse "expected a top: call its methods with a colon"
  end
  local step, seconds = bs.seconds(period, "show"), bs.seconds(length or math.huge, "show")
  if step == 0 then
    bs.errors.misuse "show: the period must be above zero"
  end
  local terminal = bs.terminal()
  if not terminal then
    return false
  end
  bs.with(terminal, function()
    self:start()
    require("bpfscript.tools.top.view").run(self, terminal, step, seconds)
  end)
  self:stop()
  return true
end

---@param options? bs.TopOptions
---@return bs.Top
function top.open(options)
  options = bs.check.options(options, OPTIONS, "bs.top")
  local program = options.program or "all"
  local counters = bs.counters {
    program = program,
    events = "run-time",
    method = "stats",
    nesting = true,
    frugal = true,
    forget = true,
    cumulative = false,
    idle = false,
  }
  local history = cost_history.new()
  local maps = bs.map_monitor {
    map = function()
      return top_maps.ids(history)
    end,
  }
  ---@type bs.TopState
  local state = {
    program = program,
    counters = counters,
    arrangement = bs.lists.copy(options),
    history = history,
    maps = maps,
    method = "stats",
    time = 0,
    clock = 0,
    warnings = { interval = {}, whole = {} },
    owners = { allowed = 0, due = 0 },
  }
  local inner_sessions = { counters, maps }
  local session = bs.session {
    title = "top of " .. counters.title,
    start = function()
      counters:start()
      state.clock = os.clock()
    end,
    stop = function()
      counters:stop()
      maps:stop()
    end,
    close = function()
      counters:close()
      maps:close()
    end,
    poll = function()
      return inner_sessions
    end,
    collect = function()
      return collect(state)
    end,
    result = function(sums, _, is_interval)
      return make_snapshot(state, sums, is_interval)
    end,
  }
  ---@cast session bs.Top
  session.top_state = state
  session.show = Top.show
  return session
end

return top
