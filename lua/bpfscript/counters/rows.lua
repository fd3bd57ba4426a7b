-- Turns the cells of sources into rows: scaled, merged, summed by place and put in perf's order.

local cpus = require "bpfscript.cpus"
local lists = require "bpfscript.lists"

local rows = {}

-- The fields that tell the rows of one event apart, the most significant first.
local LEVELS = {
  cpu = { "cpu" },
  core = { "socket", "die", "core" },
  die = { "socket", "die" },
  socket = { "socket" },
  node = { "node" },
}
local RANK_BASE = 2 ^ 17
local NO_PLACE = { rank = 0, fields = {} }

---@class bs.RowPlace
---@field rank number  its position in the output
---@field fields table  what it adds to a row

---@class bs.RowColumn  the events that are merged into one row
---@field events bs.Event[]
---@field source bs.Source
---@field targets bs.Targets

---@class bs.RowLayout
---@field package by? string
---@field package columns bs.RowColumn[]
---@field package column_of table<bs.Event, bs.RowColumn>
---@field package places table<integer, bs.RowPlace>  by CPU
local Layout = {}
Layout.__index = Layout

---@param by string?
---@param list integer[]
---@return table<integer, bs.RowPlace>  by CPU
local function cpu_places(by, list)
  local places, ranked = {}, {}
  for _, cpu in ipairs(LEVELS[by] and list or {}) do
    local ids, place = by == "cpu" and { cpu = cpu } or cpus.place(cpu), { rank = 0, fields = {} }
    for _, level in ipairs(LEVELS[by]) do
      place.rank, place.fields[level] = place.rank * RANK_BASE + ids[level], ids[level]
    end
    ranked[place.rank] = ranked[place.rank] or place
    places[cpu] = ranked[place.rank]
  end
  return places
end

---@param self bs.RowLayout
---@param column bs.RowColumn
---@param cgroup bs.Cgroup?
---@param place bs.RowPlace
---@return bs.CountRow
local function new_row(self, column, cgroup, place)
  local event = column.events[1]
  local row = {
    event = event.name,
    generic = event.generic,
    modifiers = event.modifiers,
    unit = event.unit,
    scale = event.scale,
    status = "not counted",
    enabled = 0,
    running = 0,
    method = column.source.method,
    cgroup = cgroup and cgroup.name,
    cpu_count = LEVELS[self.by] and self.by ~= "cpu" and 0 or nil,
  }
  for key, value in pairs(place.fields) do
    row[key] = value
  end
  return row
end

---@param column bs.RowColumn
---@return bs.Error?  if none of its events could be opened
local function failure_of(column)
  for _, event in ipairs(column.events) do
    if not column.source.failures[event] then
      return nil
    end
  end
  return column.source.failures[column.events[1]]
end

---@param thread bs.Thread
---@return bs.RowPlace
local function thread_place(thread)
  return { rank = thread.tid, fields = { pid = thread.pid, tid = thread.tid, comm = thread.comm } }
end

---@class bs.RowEntry
---@field row bs.CountRow
---@field order number[]

---@param a bs.RowEntry
---@param b bs.RowEntry
---@return boolean
local function in_order(a, b)
  local x, y = a.order, b.order
  if x[1] ~= y[1] then
    return x[1] < y[1]
  elseif x[2] ~= y[2] then
    return x[2] < y[2]
  end
  return x[3] < y[3]
end

---@param row bs.CountRow
---@param value number
---@param enabled number
---@param running number
local function add(row, value, enabled, running)
  row.enabled, row.running = row.enabled + enabled, row.running + running
  if running > 0 then
    row.status, row.value = "counted", (row.value or 0) + value
  end
end

---@param self bs.RowLayout
---@param cell bs.Cell
---@return boolean  whether time in which it did not run was lost to other events
local function is_multiplexed(self, cell)
  -- A task's counter is also enabled while the task runs on CPUs that the counter does not cover.
  local covers_part = self.column_of[cell.event].targets.kind == "tasks" or cell.thread
  return not (covers_part and self.column_of[cell.event].source.method == "plain" and (cell.cpu or cell.event.cpus))
end

---@param cells bs.Cell[]
---@param earlier table<bs.Cell, number[]>  the value, enabled and running times to take off
---@return bs.CountRow[]
function Layout:rows(cells, earlier)
  local entries, found, seen = {}, {}, {}
  local place_first = LEVELS[self.by] and self.by ~= "cpu"
  for index, column in ipairs(self.columns) do
    found[column] = {}
    for position, cgroup in ipairs(column.targets.cgroups[1] and column.targets.cgroups or { false }) do
      found[column][cgroup] = { index = index, position = position }
      found[column][cgroup].rows = {}
    end
  end

  local function row_for(column, cgroup, place)
    local slot = found[column][cgroup or false]
    local row = slot.rows[place.rank]
    if not row then
      row = new_row(self, column, cgroup, place)
      slot.rows[place.rank] = row
      local order = place_first and { place.rank, slot.position, slot.index } or { slot.position, slot.index, place.rank }
      entries[#entries + 1] = { row = row, order = order }
    end
    return row
  end

  for _, cell in ipairs(cells) do
    local place = self.by == "thread" and cell.thread and thread_place(cell.thread) or self.places[cell.cpu] or NO_PLACE
    local row = row_for(self.column_of[cell.event], cell.cgroup, place)
    local value, enabled, running, before = cell.value, cell.enabled, cell.running, earlier[cell]
    if before then
      value, enabled, running = value - before[1], enabled - before[2], running - before[3]
    end
    if running > 0 and running < enabled and is_multiplexed(self, cell) then
      value = math.floor(value * enabled / running + 0.5)
    end
    add(row, value, enabled, running)
    if row.cpu_count and cell.cpu then
      seen[row] = seen[row] or {}
      row.cpu_count, seen[row][cell.cpu] = row.cpu_count + (seen[row][cell.cpu] and 0 or 1), true
    end
  end

  for _, column in ipairs(self.columns) do
    local failure = failure_of(column)
    for cgroup, slot in pairs(found[column]) do
      if not next(slot.rows) then
        for _, cpu in ipairs(column.targets.cpus) do
          local row = row_for(column, cgroup or nil, self.places[cpu] or NO_PLACE)
          row.status, row.reason = failure and "not supported" or "not counted", failure and failure.message
          row.cpu_count = row.cpu_count and row.cpu_count + 1
        end
      end
    end
  end
  table.sort(entries, in_order)
  return lists.map(entries, function(entry)
    return entry.row
  end)
end

---@param events bs.Event[]  in the order of their rows
---@param parts table<bs.Event, { source: bs.Source, targets: bs.Targets }>
---@param options bs.CounterOptions
---@return bs.RowLayout
function rows.layout(events, parts, options)
  local self = setmetatable({ by = options.by, columns = {}, column_of = {} }, Layout)
  local by_item = {}
  for _, event in ipairs(events) do
    local item = options.merge == false and event or event.item
    if not by_item[item] then
      by_item[item] = { events = {}, source = parts[event].source, targets = parts[event].targets }
      self.columns[#self.columns + 1] = by_item[item]
    end
    table.insert(by_item[item].events, event)
    self.column_of[event] = by_item[item]
  end
  self.places = cpu_places(options.by, self.columns[1].targets.cpus)
  return self
end

return rows
