-- Turns raw counter readings (cells) into the rows of a result: scaled for multiplexing, merged across PMUs,
-- added up by thread, CPU or group of CPUs, and put in perf's order.

local cpus = require "bpfscript.system.cpus"
local generic = require "bpfscript.events.generic"
local lists = require "bpfscript.util.lists"

local cell_rows = {}

-- The fields that tell the rows of one event apart, the most significant first.
local LEVELS = {
  cpu = { "cpu" },
  core = { "socket", "die", "core" },
  cluster = { "socket", "die", "cluster" },
  cache = { "socket", "die", "cache" },
  die = { "socket", "die" },
  socket = { "socket" },
  node = { "node" },
}
local RANK_BASE = 2 ^ 17
local NO_PLACE = { rank = 0, fields = {} }
local VALUE, ENABLED, RUNNING = 1, 2, 3
-- The counters of a span are read one after another, so their times never agree exactly.
local WHOLLY_RUNNING = 0.99

-- Stands in the thread column of a row that is about the whole machine.
local ALL_THREADS = { pid = 0, tid = 0, comm = "all" }

---A task's counter that covers one CPU, or one kind of core, is also enabled while the task runs elsewhere.
---That is not multiplexing. A span joins such counters of one event, to find the time that they did miss.
---@class bs.CounterSpan
---@field whole boolean  together they cover every CPU, so they should have run for all of their enabled time
---@field clocks? table<integer, bs.Cell>  otherwise, these ran for as long as the task was on their CPUs

---@class bs.RowPlace
---@field rank number  its position in the output
---@field fields table  what it adds to a row

---One or more merged events in one cgroup, or in none. It has a row for each place.
---@class bs.RowLine
---@field events bs.Event[]
---@field part bs.CounterPart
---@field cgroup? string
---@field cgroup_id? integer

---@class bs.RowLayout
---@field package by? string
---@field package threads bs.Thread[]  of the targets, at the start
---@field package lines bs.RowLine[]  in order
---@field package line_of table<bs.Event, table<bs.Cgroup|false, bs.RowLine>>
---@field package places table<integer, bs.RowPlace>  by CPU
local Layout = {}
Layout.__index = Layout

---@param by string
---@param cpu integer
---@return bs.RowPlace
local function cpu_place(by, cpu)
  local ids, place = by == "cpu" and { cpu = cpu } or cpus.place(cpu), { rank = 0, fields = {} }
  for _, level in ipairs(LEVELS[by]) do
    place.rank, place.fields[level] = place.rank * RANK_BASE + ids[level], ids[level]
  end
  if by == "cache" then
    place.fields.cache_level = ids.cache_level
  end
  return place
end

---@param self bs.RowLayout
---@param cell { cpu: integer?, thread: bs.Thread? }
---@return bs.RowPlace
local function place_of(self, cell)
  if self.by == "thread" then
    local thread = cell.thread or ALL_THREADS
    return { rank = thread.tid, fields = { pid = thread.pid, tid = thread.tid, comm = thread.comm } }
  elseif cell.cpu and LEVELS[self.by] and not self.places[cell.cpu] then
    self.places[cell.cpu] = cpu_place(self.by, cell.cpu)
  end
  return self.places[cell.cpu] or NO_PLACE
end

---@param line bs.RowLine
---@param place bs.RowPlace
---@return bs.CountRow
local function new_row(line, place)
  local event, merged = line.events[1], line.events[2] ~= nil
  local row = {
    event = merged and event.merged_name or event.name,
    generic = event.generic,
    modifiers = event.modifiers,
    pmu = not merged and event.pmu or nil,
    unit = event.unit,
    scale = event.scale,
    status = "not counted",
    enabled = 0,
    running = 0,
    method = line.part.source.method,
    cgroup = line.cgroup,
    cgroup_id = line.cgroup_id,
  }
  for key, value in pairs(place.fields) do
    row[key] = value
  end
  return row
end

---@param span bs.CounterSpan
---@param totals table<bs.Cell, number[]>
---@return number  nanoseconds
local function clock_time(span, totals)
  local time = 0
  for _, clock in pairs(span.clocks or {}) do
    time = time + totals[clock][RUNNING]
  end
  return time
end

---@param cells bs.Cell[]
---@param totals table<bs.Cell, number[]>
---@return table<table, number>  for each span that was multiplexed, the share of time that it ran
local function span_shares(cells, totals)
  local enabled, running, shares = {}, {}, {}
  for _, cell in ipairs(cells) do
    local span = cell.span
    if span then
      enabled[span] = math.max(enabled[span] or 0, totals[cell][ENABLED])
      running[span] = (running[span] or 0) + totals[cell][RUNNING]
    end
  end
  for span, time in pairs(running) do
    local due = span.whole and enabled[span] or clock_time(span, totals)
    if time > 0 and time < due * WHOLLY_RUNNING then
      shares[span] = time / due
    end
  end
  return shares
end

---@param row bs.CountRow
---@param cell bs.Cell
---@param total number[]
---@param share number?
local function add_cell(row, cell, total, share)
  local value, enabled, running = total[VALUE], total[ENABLED], total[RUNNING]
  if cell.span then
    enabled = math.floor(running / (generic.is_multiplexed(cell.event) and share or 1))
  end
  if running > 0 and running < enabled then
    value = math.floor(value * enabled / running + 0.5)
  end
  row.enabled, row.running = row.enabled + enabled, row.running + running
  -- The kernel's clock for a cgroup can lag behind its counts.
  if running > 0 or value > 0 then
    row.status, row.value = "counted", (row.value or 0) + value
  end
end

---@param line bs.RowLine
---@return string? reason  if none of its events could be opened
local function failure_reason(line)
  local failures = line.part.source.failures
  for _, event in ipairs(line.events) do
    if not failures[event] then
      return nil
    end
  end
  return (failures[line.events[1]].message:gsub("^cannot count %S+: ", ""))
end

---The rows of one result, by line and rank, while they are filled.
---@class bs.RowGrid
---@field rows table<bs.RowLine, table<number, bs.CountRow>>
---@field covered? table<bs.CountRow, table<integer, boolean>>  the CPUs of each row that is about several

---@param grid bs.RowGrid
---@param line bs.RowLine
---@param place bs.RowPlace
---@param cpu integer?
---@return bs.CountRow
local function row_at(grid, line, place, cpu)
  local ranked = grid.rows[line] or {}
  local row = ranked[place.rank] or new_row(line, place)
  grid.rows[line], ranked[place.rank] = ranked, row
  if grid.covered and cpu then
    local covered = grid.covered[row] or {}
    row.cpu_count = (row.cpu_count or 0) + (covered[cpu] and 0 or 1)
    grid.covered[row], covered[cpu] = covered, true
  end
  return row
end

---An event without cells still has its rows, which say so.
---@param self bs.RowLayout
---@param grid bs.RowGrid
---@param line bs.RowLine
local function add_uncounted(self, grid, line)
  local reason, targets = failure_reason(line), line.part.targets
  local cells = lists.map(self.threads, function(thread)
    return { thread = thread }
  end)
  if not cells[1] then
    cells = lists.map(targets.cpus, function(cpu)
      return { cpu = cpu }
    end)
  end
  for _, cell in ipairs(cells) do
    local row = row_at(grid, line, place_of(self, cell), cell.cpu)
    row.status, row.reason = reason and "not supported" or "not counted", reason
  end
end

---@param self bs.RowLayout
---@param grid bs.RowGrid
---@return bs.CountRow[]  event by event; but a place with several CPUs has all its events together
local function in_order(self, grid)
  local blocks, ordered = {}, {}
  for _, line in ipairs(self.lines) do
    for _, rank in ipairs(lists.sorted_keys(grid.rows[line])) do
      local block = grid.covered and rank or 0
      blocks[block] = blocks[block] or {}
      table.insert(blocks[block], grid.rows[line][rank])
    end
  end
  for _, block in ipairs(lists.sorted_keys(blocks)) do
    lists.extend(ordered, blocks[block])
  end
  return ordered
end

---@param cells bs.Cell[]
---@param totals table<bs.Cell, number[]>  for each, its value and its enabled and running times
---@return bs.CountRow[]
function Layout:rows(cells, totals)
  local grid = { rows = {} }
  if LEVELS[self.by] and self.by ~= "cpu" then
    grid.covered = {}
  end
  local shares = span_shares(cells, totals)
  for _, cell in ipairs(cells) do
    if not cell.is_clock then
      local line = self.line_of[cell.event][cell.cgroup or false]
      add_cell(row_at(grid, line, place_of(self, cell), cell.cpu), cell, totals[cell], shares[cell.span])
    end
  end
  for _, line in ipairs(self.lines) do
    if not grid.rows[line] then
      add_uncounted(self, grid, line)
    end
  end
  return in_order(self, grid)
end

---@param self bs.RowLayout
---@param event bs.Event
---@param part bs.CounterPart
---@param by_position bs.RowLine[][]
local function add_lines(self, event, part, by_position)
  local merged, cgroups = {}, part.targets.cgroups
  self.line_of[event] = {}
  for position = 1, math.max(1, #cgroups) do
    local cgroup = cgroups[position]
    local line = { events = merged, part = part, cgroup = cgroup and cgroup.name or part.cgroup }
    line.cgroup_id = cgroup and cgroup.id
    self.line_of[event][cgroup or false] = line
    by_position[position] = by_position[position] or {}
    table.insert(by_position[position], line)
  end
  merged[1] = event
end

---@param events bs.Event[]  in the order of their rows
---@param parts bs.CounterPart[]
---@param options bs.CounterOptions
---@return bs.RowLayout
function cell_rows.layout(events, parts, options)
  local self = setmetatable({ by = options.by, lines = {}, line_of = {}, places = {} }, Layout)
  local part_of, first_of, by_position, merge = {}, {}, {}, options.merge or "all"
  for _, part in ipairs(parts) do
    for _, event in ipairs(part.events) do
      part_of[event] = part
    end
  end
  for _, event in ipairs(events) do
    local merges = event.merged_name and (merge == "all" or merge == "uncore" and event.uncore)
    local key = merges and event.item .. event.merged_name or event
    if first_of[key] then
      self.line_of[event] = self.line_of[first_of[key]]
      table.insert(select(2, next(self.line_of[event])).events, event)
    else
      first_of[key] = event
      add_lines(self, event, part_of[event], by_position)
    end
  end
  for _, lines in ipairs(by_position) do
    lists.extend(self.lines, lines)
  end
  -- A CPU that has gone offline no longer says where it is.
  for _, cpu in ipairs(parts[1].targets.cpus) do
    place_of(self, { cpu = cpu })
  end
  self.threads = options.by == "thread" and parts[1].targets:threads() or {}
  return self
end

return cell_rows
