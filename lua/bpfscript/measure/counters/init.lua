-- bs.counters: a session that counts events on tasks, CPUs or cgroups, from plain and shared sources.

local check = require "bpfscript.util.check"
local counts = require "bpfscript.counts"
local errors = require "bpfscript.util.errors"
local events = require "bpfscript.events"
local lists = require "bpfscript.util.lists"
local losses = require "bpfscript.util.losses"
local namespaces = require "bpfscript.system.namespaces"
local cell_rows = require "bpfscript.measure.counters.cell_rows"
local session = require "bpfscript.session"
local targets = require "bpfscript.session.targets"

local counters = {}

---What a source is asked to count. A source's module has `open(plan): bs.Source`, which raises if it can
---count nothing at all (no privilege, no descriptors) and then leaves nothing open.
---@class bs.CounterPlan
---@field events bs.Event[]
---@field targets bs.Targets  a `child` that is still held at the first `start` counts from its exec
---@field inherit boolean  threads and children born later count too
---@field per_cpu boolean  cells must name their CPU; without this they may
---@field per_thread boolean  cells must name their thread, also where the target is CPUs
---@field takes_new_cgroups? boolean  `choose_cgroups` will be called
---@field attr_map? string  the registry of shared counters

---Raw totals since the first start, for one event in one place. The collector scales each by its own times,
---so a source keeps CPUs apart where it can. A cell with no running time is "not counted".
---@class bs.Cell
---@field event bs.Event  the very table in the plan
---@field cgroup? bs.Cgroup  the very table in the targets; set whenever they are cgroups
---@field cpu? integer
---@field thread? bs.Thread
---@field span? bs.CounterSpan  for a task's counter that is tied to a CPU or to a PMU's CPUs
---@field is_clock? boolean  it serves a span, and has no row
---@field value number
---@field enabled number  nanoseconds
---@field running number  nanoseconds

---@class bs.Source
---@field method string  "plain" or "shared"
---@field failures table<bs.Event, bs.Error>  the events that cannot be counted here, and have no cells
---@field lost? number  so far, as of the last read
---@field lost_warning? string  for a result in whose time `lost` grew
---@field gaps? table<string, boolean>  warnings about the time since the collector last emptied this
---@field losses? bs.Losses  so far, as of the last read; its warnings hold for every later result
---@field start fun(self: any)  also after `stop`, to go on adding
---@field stop fun(self: any)
---@field read fun(self: any): bs.Cell[]  in any state; a cell is the same table in every read
---@field choose_cgroups? fun(self: any, wanted: bs.Cgroup[]): bs.Cgroup[]?  those that now have cells; nil if it cannot
---@field close fun(self: any)
---@field poll? fun(self: any): descriptors: integer[]?, due: number?  as a collector's

---@class bs.CounterOptions
---@field program? string|integer|table
---@field at? string|string[]
---@field pid? integer|integer[]
---@field tid? integer|integer[]
---@field child? bs.Child
---@field cgroup? string|string[]
---@field cpus? string|integer|integer[]
---@field events? string|string[]
---@field by? "cpu"|"thread"|"core"|"cluster"|"cache"|"die"|"socket"|"node"
---@field event_cgroups? string[]  a cgroup for each event in turn, in place of `cgroup`; "" is none
---@field event_filters? string[]  the kernel's filter for each tracepoint in turn; "" is none
---@field merge? "all"|"uncore"|"none"  which events of several PMUs are summed into one row
---@field inherit? boolean  false leaves out threads and children born later
---@field changing_cgroups? boolean  gives the session `set_cgroups`
---@field shared? boolean|string[]  every event on shared counters, or those with these names
---@field attr_map? string

local SOURCES = {
  plain = "bpfscript.measure.counters.plain",
  shared = "bpfscript.measure.shared_counters",
  tool = "bpfscript.measure.counters.tool_events",
}

local OPTIONS = session.schema {
  events = "string|table",
  by = { "cpu", "thread", "core", "cluster", "cache", "die", "socket", "node" },
  event_cgroups = "table",
  event_filters = "table",
  changing_cgroups = "boolean",
  merge = { "all", "uncore", "none" },
  inherit = "boolean",
  shared = "boolean|table",
  attr_map = "string",
}

---@class bs.CounterCollector: bs.Collector
---@field targets bs.Targets
---@field cgroups bs.Cgroup[]  all that are counted
---@field sources bs.Source[]
---@field layout bs.RowLayout
---@field lay_out fun(): bs.RowLayout
---@field changing_cgroups? boolean
---@field note? string  that holds for every result
---@field cells bs.Cell[]  of the latest read
---@field readings table<bs.Cell, number[]>  their value, enabled and running times as of then
---@field lost number  as of then
local Collector = {}
Collector.__index = Collector

function Collector:start()
  for _, source in ipairs(self.sources) do
    source:start()
  end
end

function Collector:stop()
  for _, source in ipairs(self.sources) do
    source:stop()
  end
end

---@class bs.CounterTotals
---@field cells table<bs.Cell, number[]>
---@field lost number
---@field gaps table<bs.Source, table<string, boolean>>

---@return bs.CounterTotals
function Collector:collect()
  local cells, gaps, lost = {}, {}, 0
  for _, source in ipairs(self.sources) do
    lists.extend(cells, source:read())
    lost = lost + (source.lost or 0)
    gaps[source] = source.gaps or {}
    source.gaps = {}
  end
  local news, readings = { cells = {}, gaps = gaps, lost = lost - self.lost }, {}
  for _, cell in ipairs(cells) do
    local last = self.readings[cell] or { 0, 0, 0 }
    news.cells[cell] = { cell.value - last[1], cell.enabled - last[2], cell.running - last[3] }
    last[1], last[2], last[3] = cell.value, cell.enabled, cell.running
    readings[cell] = last
  end
  self.cells, self.readings, self.lost = cells, readings, lost
  return news
end

---@param totals bs.CounterTotals
function Collector:trim(totals)
  for cell in pairs(totals.cells) do
    if not self.readings[cell] then
      totals.cells[cell] = nil
    end
  end
end

---Adds warnings to the record, and to the rows that they bear on.
---@param record bs.Losses
---@param warnings string[]
---@param rows bs.CountRow[]
---@param field "method"|"cgroup"
---@param value string
local function warn_of_rows(record, warnings, rows, field, value)
  for _, warning in ipairs(warnings) do
    record:warn(warning)
    for _, row in ipairs(rows) do
      if row[field] == value then
        row.warning = row.warning or warning
      end
    end
  end
end

---@param totals bs.CounterTotals
---@param window bs.Window
---@return bs.Counts
function Collector:result(totals, window)
  local rows, record = self.layout:rows(self.cells, totals.cells), losses.new()
  local methods, removed = {}, {}
  for _, source in ipairs(self.sources) do
    table.insert(methods, source.method)
    if source.losses then
      record:add(source.losses)
      warn_of_rows(record, source.losses.warnings, rows, "method", source.method)
    end
    warn_of_rows(record, lists.sorted_keys(totals.gaps[source]), rows, "method", source.method)
    if totals.lost > 0 then
      warn_of_rows(record, { source.lost_warning }, rows, "method", source.method)
    end
  end
  record:note(self.note)
  for _, cgroup in ipairs(self.cgroups) do
    if not require("bpfscript.system.cgroups").exists(cgroup) then
      table.insert(removed, cgroup.name)
      record:note(("cgroup %s was removed; its counts end there"):format(cgroup.name))
      -- Only an empty cgroup can be removed, so nothing is missed until another takes its name.
      if not self.changing_cgroups and require("bpfscript.core.files").status(cgroup.path) then
        local warning = ("cgroup %s was created again, and the new one is not counted"):format(cgroup.name)
        warn_of_rows(record, { warning }, rows, "cgroup", cgroup.name)
      end
    end
  end
  return counts.new(record:write_to {
    rows = rows,
    seconds = window.length / 1e9,
    method = table.concat(lists.unique(methods), "+"),
    lost = totals.lost,
    removed = removed,
  })
end

function Collector:poll()
  local descriptors, due = self.targets:poll()
  for _, source in ipairs(self.sources) do
    if source.poll then
      local more, source_due = source:poll()
      descriptors, due = lists.extend(descriptors, more or {}), math.min(due, source_due or due)
    end
  end
  return descriptors, due
end

function Collector:finished()
  return self.targets:finished()
end

function Collector:close()
  for _, source in ipairs(self.sources) do
    source:close()
  end
  self.targets:close()
end

---@param event bs.Event
---@param options bs.CounterOptions
---@return "plain"|"shared"|"tool"
local function method_of(event, options)
  local shared = options.shared
  if type(shared) == "table" then
    shared = events.is_named(event, shared)
  end
  if event.tool then
    return "tool"
  elseif (event.shared or shared) and not event.filter then
    return "shared"
  end
  return "plain"
end

---The events that one source counts.
---@class bs.CounterPart
---@field method string
---@field events bs.Event[]
---@field targets bs.Targets
---@field cgroup? string  from `event_cgroups`
---@field source bs.Source

---@param self bs.CounterCollector
---@param list bs.Event[]
---@param options bs.CounterOptions
---@return bs.CounterPart[]
local function divide(self, list, options)
  local parts, by_key = {}, {}
  for _, event in ipairs(list) do
    local method = method_of(event, options)
    local cgroup = options.event_cgroups
      and check.type(options.event_cgroups[event.item] or "", "string", "event_cgroups")
    local key = method .. " " .. (cgroup or "")
    if not by_key[key] then
      local part = { method = method, events = {}, targets = self.targets, cgroup = cgroup }
      if cgroup and cgroup ~= "" then
        part.targets = targets.open { cgroup = cgroup, cpus = options.cpus }
        lists.extend(self.cgroups, part.targets.cgroups)
      end
      by_key[key] = part
      table.insert(parts, part)
    end
    table.insert(by_key[key].events, event)
  end
  return parts
end

---@param self bs.CounterCollector
---@param options bs.CounterOptions
local function open_sources(self, options)
  local list = events.parse(options.events or events.defaults(self.targets.kind == "tasks"), { tools = true })
  if not list[1] then
    errors.misuse "events: the list is empty"
  end
  for _, event in ipairs(list) do
    if event.run_time then
      errors.raise(
        "bad_data",
        "run-time is an event of BPF programs and probe points only",
        "task-clock is the time of tasks"
      )
    end
    if options.event_filters then
      events.set_filter(event, check.type(options.event_filters[event.item] or "", "string", "event_filters"))
    end
  end
  local parts = divide(self, list, options)
  for index, part in ipairs(parts) do
    part.source = require(SOURCES[part.method]).open {
      events = part.events,
      targets = part.targets,
      inherit = options.inherit ~= false,
      per_cpu = options.by ~= nil and options.by ~= "thread",
      per_thread = options.by == "thread",
      takes_new_cgroups = options.changing_cgroups,
      attr_map = options.attr_map,
    }
    self.sources[index] = part.source
  end
  function self.lay_out()
    return cell_rows.layout(list, parts, options)
  end
  self.layout = self.lay_out()
  if options.by == "thread" and self.targets.kind == "cpus" and not namespaces.sees_all_tasks() then
    self.note = "only the threads of this PID namespace have rows"
  end
end

---@param options? bs.CounterOptions
---@return bs.Session
function counters.open(options)
  if type(options) == "table" and options.at ~= nil then
    return require("bpfscript.measure.points").open(options --[[@as bs.PointCounterOptions]])
  elseif type(options) == "table" and options.program ~= nil then
    return require("bpfscript.measure.programs").open(options --[[@as bs.ProgramCounterOptions]])
  end
  options = check.options(options, OPTIONS, "bs.counters")
  if options.event_cgroups and (options.cgroup or options.pid or options.tid or not options.cpus) then
    errors.misuse "bs.counters: event_cgroups needs cpus as the only target"
  elseif options.by == "thread" and (options.cgroup or options.event_cgroups) then
    errors.misuse "bs.counters: cgroups cannot be counted by thread"
  elseif options.changing_cgroups and not options.cgroup then
    errors.misuse "bs.counters: changing_cgroups needs cgroup"
  end
  local measured = targets.open(options)
  local self
  local opened = session.open("counters on " .. measured.title, options, function()
    self = setmetatable({
      changing_cgroups = options.changing_cgroups,
      cgroups = lists.extend({}, measured.cgroups),
      targets = measured,
      sources = {},
      cells = {},
      readings = {},
      lost = 0,
    }, Collector)
    errors.closing_on_failure(self, open_sources, self, options)
    return self
  end)
  if options.changing_cgroups then
    require("bpfscript.measure.counters.changing_cgroups").enable(opened, self)
  end
  return opened
end

return counters
