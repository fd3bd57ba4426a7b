-- Turns the totals of programs into Counts: corrected figures, and notes on whatever is missing.

local counts = require "bpfscript.counts"
local lists = require "bpfscript.util.lists"
local losses = require "bpfscript.util.losses"
local program_totals = require "bpfscript.measure.programs.program_totals"
local sums = require "bpfscript.util.sums"

local program_rows = {}

---@class bs.ProgramRow: bs.CountRow
---@field program? bs.Program  absent where programs are summed
---@field func? string
---@field callback? boolean  `func` is a timer's or a work queue's callback, and `runs` are its calls
---@field raw? number  `value` before the method's own cost is taken off
---@field runs_method? string  the method that counted `runs`, exactly, where `method` only estimates the event
---@field samples? number
---@field histogram? bs.Histogram

-- The kernel calls programs of other types straight from code that runs anyway.
local HOOKED_TYPES =
  lists.set { "kprobe", "tracepoint", "raw_tracepoint", "raw_tracepoint_writable", "tracing", "lsm" }
local NO_RUNS = { runs = 0, lost = 0, events = {} }
local ONE_GROUP = { program_totals.ALL }
local NOTHING = { eligible = 0, measured = 0, raw = 0, overhead = 0 }

---@param value number
---@return number
local function round(value)
  return math.floor(value + 0.5)
end

---A name that several PMUs answer to is several events, which make one row.
---@param events bs.Event[]
---@return bs.Event[][]
function program_rows.columns_of(events)
  local columns, by_item = {}, {}
  for _, event in ipairs(events) do
    local item = event.item or event
    if not by_item[item] then
      by_item[item] = {}
      columns[#columns + 1] = by_item[item]
    end
    table.insert(by_item[item], event)
  end
  return columns
end

---@param row bs.ProgramRow
---@param runs bs.RunTotals
---@param sum bs.EventTotals
---@param scale number  makes up for the time between bursts
---@param watched number  the nanoseconds for which it was
local function add_figures(row, runs, sum, scale, watched)
  if runs.runs == 0 then
    row.status, row.reason = "counted", "did not run"
    row.value, row.raw, row.per_run, row.raw_per_run = 0, 0, 0, 0
    row.running = watched
  elseif sum.samples == 0 then
    row.reason = "no sample fell in it"
  elseif sum.measured == 0 and runs.lost == runs.runs then
    row.reason = "every run was lost"
  elseif sum.measured == 0 and sum.estimated then
    row.reason = "no run fell in a burst"
  elseif sum.measured == 0 then
    row.reason = "the counter was not running during any run"
  else
    row.status = "counted"
    row.samples = sum.samples
    row.raw_per_run = sum.raw / sum.measured
    row.per_run = math.max(0, sum.raw - sum.overhead) / sum.measured
    row.raw = round(row.raw_per_run * sum.eligible * scale)
    row.value = round(row.per_run * sum.eligible * scale)
    local seen = math.min(sum.measured, sum.eligible - (sum.estimated or 0))
    row.running = round(watched * math.min(1, seen / math.max(1, sum.eligible - runs.lost)))
    row.histogram = sum.buckets and require("bpfscript.counts.histogram").summarise(sum.buckets)
  end
end

---The kernel stops every hardware counter while it handles the overflow of one.
---@param subject bs.Subject
---@param event bs.Event
---@param sum bs.EventTotals
---@return boolean
local function is_stopped(subject, event, sum)
  local on_pmu = not event.run_time
    and not require("bpfscript.measure.programs.probe_events").needs_no_counter(event)
  return subject.program.type == "perf_event" and on_pmu and sum.measured > 0 and sum.raw <= sum.overhead / 2
end

---@param counted bs.ProgramTotals
---@return number
local function all_runs(counted)
  local runs = 0
  for _, group in pairs(counted.groups) do
    runs = runs + group.runs
  end
  return runs
end

---@param column bs.Event[]
---@param counted bs.ProgramTotals
---@param runs bs.RunTotals
---@return bs.EventTotals
local function sum_of(column, counted, runs)
  local sum = lists.copy(NOTHING)
  for _, part in ipairs(column) do
    sums.add(sum, runs.events[part] or NOTHING)
    if counted.inner and counted.inner[part] and runs.events[part] then
      sum.overhead = sum.overhead + counted.inner[part] * runs.events[part].measured / all_runs(counted)
    end
  end
  return sum
end

---@param session bs.ProgramCollector
---@param method? string
---@return boolean
local function is_in_bursts(session, method)
  return method == "probe" and (session.options.duty or 100) < 100
end

---A callback has no subject until it first runs, yet its row covers all its program's time. The tracepoints
---have watched it throughout, but a probe's bursts have not.
---@param session bs.ProgramCollector
---@param subject bs.Subject
---@param totals bs.TotalsBySubject
---@return bs.ProgramTotals
local function totals_of(session, subject, totals)
  local own = totals[subject] or program_totals.new()
  local of_program = totals[subject.parent]
  if not of_program or of_program.seconds <= own.seconds then
    return own
  end
  local whole = lists.copy(own)
  whole.seconds = of_program.seconds
  if not is_in_bursts(session, subject.method and subject.method.name) then
    whole.watched = own.watched + of_program.seconds - own.seconds
  end
  return whole
end

---@param session bs.ProgramCollector
---@param subject bs.Subject
---@param column bs.Event[]
---@param counted bs.ProgramTotals
---@param runs bs.RunTotals
---@return bs.ProgramRow?
local function make_row(session, subject, column, counted, runs)
  local event = column[1]
  local sum = runs == NO_RUNS and NOTHING or sum_of(column, counted, runs)
  local method, obstacle = session.methods:method_for(subject, event)
  if obstacle and not session.options.events and not event.run_time then
    return nil
  end
  if not obstacle and is_stopped(subject, event, sum) then
    obstacle = "the PMU is stopped while a program runs on a hardware event"
  end
  local in_bursts = is_in_bursts(session, method)
  local is_by_statistics = counted.busy and event.run_time
  local scale = 1
  if in_bursts and counted.watched > 0 then
    scale = counted.seconds / counted.watched
  end
  ---@type bs.ProgramRow
  local row = {
    event = event.name,
    generic = event.generic,
    modifiers = event.modifiers,
    unit = event.unit,
    scale = event.scale,
    status = obstacle and "not supported" or "not counted",
    reason = obstacle,
    enabled = round(counted.seconds * 1e9),
    running = 0,
    method = is_by_statistics and "stats" or method,
    runs_method = (method == "sample" or (counted.busy and not event.run_time)) and "stats" or nil,
    program = subject.program,
    func = subject.func,
    callback = subject.parent and true,
    runs = round(runs.runs * scale),
    lost = round(runs.lost * scale),
    gap = counted.gap or nil,
    estimate = (in_bursts or counted.estimate or method == "sample" or (sum.estimated or 0) > 0) or nil,
  }
  if obstacle then
    return row
  end
  local was_unwatched = counted.watched == 0 and not counted.estimate
  local has_open_gap = counted.gap and not subject.ended
  if runs.runs == 0 and (in_bursts or was_unwatched or has_open_gap) then
    row.reason = in_bursts and "no run fell in a burst" or "no run was seen"
    return row
  end
  local watched = counted.estimate and round(counted.watched * 1e9) or row.enabled / scale
  add_figures(row, runs, sum, scale, watched)
  if row.reason == "did not run" and subject.has_callbacks then
    row.reason = "only its callbacks ran"
  end
  if row.value and subject.nested then
    row.nested = round(row.value * subject.nested)
  end
  return row
end

---@param subject bs.Subject
---@param key integer|string  of a group
---@return string
local function retval_name(subject, key)
  if key == program_totals.ALL then
    return "other"
  end
  local program_type
  if not subject.func then
    program_type = subject.program.extends_type or subject.program.type
  end
  return require("bpfscript.bpf.verdicts").name(program_type, key --[[@as integer]])
end

---@param groups table<integer|string, bs.RunTotals>
---@return (integer|string)[]  numbers in order, then the rest
local function group_keys(groups)
  if not next(groups) then
    return ONE_GROUP
  end
  local numbered = lists.copy(groups)
  numbered[program_totals.ALL] = nil
  local keys = lists.sorted_keys(numbered)
  if groups[program_totals.ALL] or not keys[1] then
    table.insert(keys, program_totals.ALL)
  end
  return keys
end

---@param program bs.Program
---@return boolean
local function is_in_array(program)
  for _, attachment in ipairs(program.attachments) do
    if attachment.kind == "prog_array" then
      return true
    end
  end
  return false
end

-- Each is said once, with the programs whose rows it applies to.
local NOTES = {
  {
    "%s did not run; the cost of a program that is entered by a tail call lands on the chain's first program",
    function(row)
      return row.reason == "did not run" and is_in_array(row.program)
    end,
  },
  {
    "the figures of %s include the freplace programs that it holds",
    function(row)
      return row.runs > 0 and not row.callback and row.program.extensions[1]
    end,
  },
  {
    "the figures of %s include the programs reached by tail calls; profile.lua splits them",
    function(row)
      return row.runs > 0 and not row.callback and row.program.tail_calls[1]
    end,
  },
  {
    "probing %s throughout would take over 5%% of a CPU, so its events are estimated from bursts; "
      .. "method probe counts every run",
    function(row)
      return row.method == "probe" and row.runs_method and row.estimate
    end,
  },
  {
    "the system calls that do not run %s are slowed too, which the cost per run leaves out",
    function(row)
      return row.hook_per_run and row.program.attach:find "tracepoint:sys_e%l+_"
    end,
  },
  {
    "some runs of %s were nested or switched out; they are counted as lost, and costed at the others' mean",
    function(row)
      return row.lost > 0
    end,
    is_loss = true,
  },
  {
    "the time of a run of %s is too short to tell from the cost of measuring it",
    function(row)
      return row.event == "run-time" and row.value == 0 and row.runs > 0
    end,
  },
  {
    "the measurement of %s has a gap, in which runs may have been missed",
    function(row)
      return row.gap
    end,
    is_loss = true,
  },
}

---Also gives each row the warnings that bear on it, but for those of its own `lost` and `gap`.
---@param session bs.ProgramCollector
---@param list bs.ProgramRow[]
---@param totals bs.ProgramCounterTotals
---@return bs.Losses
local function losses_of(session, list, totals)
  local record, of_all = losses.new(), losses.new()
  if totals.health then
    session.methods.sample:report(totals.health, record)
  end
  if totals.losses then
    record:add(totals.losses)
  end
  session:report(of_all)
  record:add(of_all)
  for _, row in ipairs(list) do
    local warnings = row.method == "sample" and record.warnings or of_all.warnings
    if warnings[1] then
      row.warning = table.concat(warnings, "; ")
    end
    if row.status == "not supported" then
      record:note(row.reason)
    end
  end
  for _, note in ipairs(NOTES) do
    local names = lists.unique(lists.map(list, function(row)
      return note[2](row) and row.program:label() or nil
    end))
    if names[1] then
      local add = note.is_loss and record.warn or record.note
      add(record, note[1]:format(lists.some_of(names)))
    end
  end
  return record
end

---@param session bs.ProgramCollector
---@param rows bs.ProgramRow[]
local function add_hooks(session, rows)
  local hooked = lists.filter(rows, function(row)
    return row.runs > 0 and HOOKED_TYPES[row.program.type] and not row.func and row.status ~= "not supported"
  end)
  if hooked[1] and session.options.hooks ~= false then
    session.hooks = session.hooks or require("bpfscript.measure.programs.hook_rows").new(session.events)
    session.hooks:add_to(hooked, session.running or false)
  end
end

---@param session bs.ProgramCollector
---@param subjects bs.Subject[]
---@param totals bs.ProgramCounterTotals
---@param window bs.Window
---@return bs.Counts
function program_rows.result(session, subjects, totals, window)
  local list, methods, runs, lost = {}, {}, 0, 0
  local columns = program_rows.columns_of(session.events)
  local by = session.options.by
  for _, subject in ipairs(subjects) do
    local counted = totals_of(session, subject, totals.subjects)
    for _, key in ipairs(group_keys(counted.groups)) do
      local first = #list + 1
      for _, column in ipairs(columns) do
        list[#list + 1] = make_row(session, subject, column, counted, counted.groups[key] or NO_RUNS)
      end
      for index = first, #list do
        local row = list[index]
        if row.method ~= methods[#methods] then
          table.insert(methods, row.method)
        end
        if by == "cpu" and key ~= program_totals.ALL then
          row.cpu = tonumber(key)
        elseif by == "retval" and next(counted.groups) then
          row.retval = retval_name(subject, key)
        end
        if session.payers then
          session.payers:label(row, key, counted.groups[key])
        end
      end
      runs, lost = runs + list[first].runs, lost + list[first].lost
    end
  end

  add_hooks(session, list)
  local result = counts.new(losses_of(session, list, totals):write_to {
    rows = list,
    seconds = window.length / 1e9,
    method = methods[1] and table.concat(lists.unique(methods), "+") or "none",
    runs = runs,
    lost = lost,
  })
  return session.options.sum and result:sum_programs() or result
end

return program_rows
