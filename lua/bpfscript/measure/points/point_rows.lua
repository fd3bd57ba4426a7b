-- Turns the totals of probe points into Counts, with notes on whatever is missing.

local core = require "bpfscript.core.point_probes"
local counts = require "bpfscript.counts"
local lists = require "bpfscript.util.lists"
local losses = require "bpfscript.util.losses"
local plan = require "bpfscript.measure.points.plan"
local program_rows = require "bpfscript.measure.programs.program_rows"
local sums = require "bpfscript.util.sums"
local text = require "bpfscript.util.text"

local point_rows = {}

point_rows.NO_RUNS =
  { runs = 0, unfinished = 0, moved = 0, valued = 0, value = 0, costs = {}, overheads = {} }
-- Reading a counter's two times takes a moment, so they are never quite equal.
local FULL_TIME = 0.999

---@param value number
---@return number
local function round(value)
  return math.floor(value + 0.5)
end

---@param buckets? table<integer, number>
---@return bs.Histogram?
local function histogram_of(buckets)
  return buckets and require("bpfscript.counts.histogram").summarise(buckets)
end

---A run whose end was not seen is costed at the mean of the others, as for programs.
---@param row bs.ProgramRow
---@param session bs.PointCollector
---@param column bs.Event[]
---@param own bs.PointSubjectTotals
---@param times table
local function add_costs(row, session, column, own, times)
  local raw, overhead, share = 0, 0, 1
  for _, event in ipairs(column) do
    local meter = session.meter_of[event]
    local time = times[meter] or {}
    local running = (time.enabled or 0) > 0 and time.running / time.enabled or 1
    running = running < FULL_TIME and running or 1
    local taken_off = own.overheads[meter] or 0
    overhead, share = overhead + taken_off, math.min(share, running)
    raw = raw + ((own.costs[meter] or 0) + taken_off) / running
    row.gap = row.gap or time.was_dead
  end
  local measured = own.runs - own.unfinished - (column[1].run_time and 0 or own.moved)
  row.lost = own.runs - measured
  if own.runs == 0 then
    row.status, row.reason, row.running = "counted", "did not run", row.enabled
    row.value, row.raw, row.per_run, row.raw_per_run = 0, 0, 0, 0
  elseif measured <= 0 then
    row.reason = "every run was lost"
  elseif share == 0 then
    row.reason = "the counter was not running during any run"
  else
    row.status, row.running, row.estimate = "counted", round(row.enabled * share), share < 1 or nil
    row.raw_per_run, row.per_run = raw / measured, math.max(0, raw - overhead) / measured
    row.raw, row.value = round(row.raw_per_run * own.runs), round(row.per_run * own.runs)
  end
  local buckets = own.buckets and own.buckets[session.meter_of[column[1]]]
  -- The runs that a counter missed would be in it as costing nothing.
  row.histogram = share == 1 and not column[2] and histogram_of(buckets) or nil
end

---@param row bs.ProgramRow
---@param value number
---@param runs number  that it is the sum of
local function add_sum(row, value, runs)
  row.status, row.running, row.value, row.raw = "counted", row.enabled, value, value
  row.per_run = runs > 0 and value / runs or 0
  row.raw_per_run = row.per_run
  row.reason = row.runs == 0 and "did not run" or nil
end

---@param session bs.PointCollector
---@param point bs.ResolvedPoint
---@return string
local function method_of(session, point)
  local hook = plan.hook_of(point.begins[1], session.probes.kernel_method)
  return hook == "syscall_enter" and "tracepoint" or hook
end

---@param session bs.PointCollector
---@param subject bs.PointSubject
---@param own bs.PointSubjectTotals
---@param totals bs.PointTotals
---@param window bs.Window
---@return bs.ProgramRow[]
local function rows_of(session, subject, own, totals, window)
  local point, rows = session.points[subject.number], {}
  local function new_row(event)
    local row = lists.copy(subject) --[[@as table]]
    row.number, row.keys, row.point = nil, subject.keys and lists.copy(subject.keys), point.name
    row.event, row.generic, row.modifiers = event.name, event.generic, event.modifiers
    row.unit, row.scale = event.unit or "", event.scale or 1
    row.status, row.enabled, row.running = "not counted", window.length, 0
    row.method, row.runs, row.lost = method_of(session, point), own.runs, own.unfinished
    table.insert(rows, row)
    return row
  end

  for _, column in ipairs(point.ends[1] and program_rows.columns_of(session.events) or {}) do
    local row = new_row(column[1])
    local counted = lists.filter(column, function(event)
      return session.meter_of[event]
    end)
    if counted[1] then
      add_costs(row, session, counted, own, totals.times)
    else
      row.status, row.reason = "not supported", session.failures[column[1]].message
    end
  end
  if session.is_valued[point] then
    local row = new_row { name = session.options.value }
    row.is_value, row.lost = true, own.runs - own.valued
    row.histogram = histogram_of(own.buckets and own.buckets[core.value_meter])
    if own.runs > 0 and own.valued == 0 then
      row.reason = "the value of no run is known"
    else
      add_sum(row, own.value, own.valued)
    end
  elseif not point.ends[1] then
    add_sum(new_row { name = "runs" }, own.runs, own.runs)
  end
  return rows
end

---@param session bs.PointCollector
---@param by_subject table<bs.PointSubject, bs.PointSubjectTotals>
---@return bs.PointSubject[]  in order, with one for each point and cgroup that had no run
local function subjects_of(session, by_subject)
  local list, has_run, order = {}, {}, {}
  for subject in pairs(by_subject) do
    table.insert(list, subject)
    has_run[subject.number .. " " .. (subject.cgroup or "")] = true
  end
  for position, cgroup in ipairs(session.targets.cgroups[1] and session.targets.cgroups or { {} }) do
    order[cgroup.name or ""] = position
    for number in ipairs(session.points) do
      if not has_run[number .. " " .. (cgroup.name or "")] then
        table.insert(list, { number = number, cgroup = cgroup.name, cgroup_id = cgroup.id })
      end
    end
  end
  table.sort(list, function(a, b)
    if a.number ~= b.number then
      return a.number < b.number
    elseif a.cgroup ~= b.cgroup then
      return (order[a.cgroup or ""] or math.huge) < (order[b.cgroup or ""] or math.huge)
    elseif (a.cpu or a.tid) ~= (b.cpu or b.tid) then
      return (a.cpu or a.tid or math.huge) < (b.cpu or b.tid or math.huge)
    end
    return (a.key or "") < (b.key or "")
  end)
  return list
end

---@param record bs.Losses
---@param point bs.ResolvedPoint
---@param all table<string, number>  the sums of its subjects
---@param is_valued? boolean
local function report_point(record, point, all, is_valued)
  if point.why_unfinished and not point.ends[1] and all.runs > 0 then
    record:note(
      ("%s is only counted, and has no time or result: %s"):format(point.name, point.why_unfinished)
    )
  end
  local function warn(count, words)
    if count > 0 then
      record:warn(("%s of %s %s"):format(text.plural(count, "run"), point.name, words))
    end
  end
  local why = point.why_unfinished or "an exception, a longjmp or an exit ends a call that way"
  if point.kind == "span" then
    why = "the thread began the next, or exited"
  end
  warn(all.unfinished, ("showed no end, and are costed at the others' mean: %s"):format(why))
  warn(is_valued and all.runs - all.valued or 0, "had no value that could be read, and add nothing to it")
  warn(
    all.other,
    ("are under [other], since a session keeps %s keys at a time, counting each CPU's"):format(
      text.number(core.max_cells)
    )
  )
  warn(
    all.moved,
    "ended in another thread, so their events other than run-time are costed at the others' mean"
  )
end

---@param session bs.PointCollector
---@param totals bs.PointTotals
---@param window bs.Window
---@return bs.Counts
function point_rows.result(session, totals, window)
  local rows, methods, by_point, record = {}, {}, {}, losses.new()
  local has_gap = session.probes:report(totals.losses, record)
  if totals.losses.unbucketed > 0 then
    record:warn(("the histograms had no room for %s"):format(text.plural(totals.losses.unbucketed, "value")))
  end
  local warning = record.warnings[1] and table.concat(record.warnings, "; ")
  local runs, lost = 0, totals.losses.skipped + totals.losses.undecided
  for _, subject in ipairs(subjects_of(session, totals.subjects)) do
    local own = totals.subjects[subject] or point_rows.NO_RUNS
    local own_rows = rows_of(session, subject, own, totals, window)
    for _, row in ipairs(own_rows) do
      row.gap, row.warning = row.gap or has_gap or nil, warning
      record:note(row.status == "not supported" and row.reason or nil)
      methods[row.method] = true
    end
    lists.extend(rows, own_rows)
    runs, lost = runs + own.runs, lost + own.unfinished
    by_point[subject.number] = sums.add(by_point[subject.number] or {}, {
      runs = own.runs,
      valued = own.valued,
      unfinished = own.unfinished,
      moved = session.probes.counters.events[1] and own.moved or 0,
      other = subject.keys and subject.keys[1] == nil and own.runs or 0,
    })
  end
  for number, point in ipairs(session.points) do
    report_point(record, point, by_point[number], session.is_valued[point])
  end
  for _, time in pairs(totals.times) do
    record:warn(time.was_dead and "a CPU came online, and its events have a gap" or nil)
  end
  if totals.losses.dropped > 0 then
    record:note(("not counted: %s that had not ended yet"):format(text.plural(totals.losses.dropped, "run")))
  end
  return counts.new(record:write_to {
    rows = rows,
    seconds = window.length / 1e9,
    method = table.concat(lists.sorted_keys(methods), "+"),
    runs = runs,
    lost = lost,
  })
end

return point_rows
