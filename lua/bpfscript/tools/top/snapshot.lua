-- The result of bs.top: a row for each program, the total, and what measuring cost.

local bs = require "bpfscript"
local charts = require "bpfscript.tools.top.charts"
local cost_history = require "bpfscript.tools.top.cost_history"

local snapshot = {}

---@class bs.TopRow: bs.TopRates
---@field name string
---@field type string
---@field ids integer[]  one, unless rows are rolled up by name
---@field attach string
---@field owner string
---@field tail_calls boolean  the figures include the programs that it jumps to
---@field extensions boolean  they include the freplace programs that it holds
---@field estimate boolean  they are scaled from a burst
---@field mean_per_run? number  since measuring began
---@field history number[]  `cpu` in the latest intervals, oldest first

---@class bs.TopArrangement
---@field sort? string
---@field reverse? boolean
---@field filter? string
---@field by_name? boolean

---@class bs.TopSnapshot
---@field time number  since measuring began
---@field seconds number
---@field rows bs.TopRow[]
---@field programs integer  whatever the filter hides, like the total
---@field cpus integer
---@field by_name? boolean
---@field total bs.TopRates  in which time that two rows share counts once
---@field method string
---@field warnings string[]  what could not be measured
---@field complete boolean
---@field overhead { statistics: number, process: number }  shares of one CPU
local Snapshot = {}
Snapshot.__index = Snapshot

local SPARKLINE = 12

---@param share number
---@return string  in per cent
function snapshot.percent(share)
  if share > 0 and share < 0.00005 then
    return "<0.01"
  end
  return ("%.2f"):format(share * 100)
end

---@param per_second number
---@return string
function snapshot.rate(per_second)
  local is_small = per_second > 0 and per_second < 10
  return bs.text.number(per_second, is_small and 1 or 0)
end

---@param nanoseconds number?
---@return string
local function time(nanoseconds)
  return nanoseconds and bs.text.time(nanoseconds) or "-"
end

---@param words string
---@return string
local function or_dash(words)
  return words ~= "" and words or "-"
end

---@class bs.TopColumn
---@field heading string
---@field sort? string  its name as a sort key
---@field field? string  the field that it sorts by; numbers sort from the largest down
---@field show fun(row: bs.TopRow): string
---@field widest? integer  on a screen
---@field spare? integer  the order in which columns leave a narrow screen

---@param field string
---@param format function
---@param column table
---@return bs.TopColumn
local function column_of(field, format, column)
  column.field = field
  function column.show(row)
    return format(row[field])
  end
  return column
end

---@type bs.TopColumn[]
snapshot.COLUMNS = {
  {
    heading = ">ID",
    sort = "id",
    show = function(row)
      return row.ids[2] and "x" .. #row.ids or tostring(row.ids[1])
    end,
  },
  {
    heading = "NAME",
    sort = "name",
    field = "name",
    widest = 28,
    show = function(row)
      local includes_others = row.tail_calls or row.extensions
      return (includes_others and "+" or "") .. row.name
    end,
  },
  column_of("type", or_dash, { heading = "TYPE", sort = "type", widest = 16, spare = 2 }),
  column_of("cpu", snapshot.percent, { heading = ">CPU%", sort = "cpu" }),
  {
    heading = ">RUNS/S",
    sort = "runs",
    field = "runs_per_second",
    show = function(row)
      return (row.estimate and "~" or "") .. snapshot.rate(row.runs_per_second)
    end,
  },
  column_of("per_run", time, { heading = ">PER-RUN", sort = "time" }),
  column_of("mean_per_run", time, { heading = ">MEAN", sort = "mean", spare = 1 }),
  {
    heading = "HISTORY",
    spare = 3,
    show = function(row)
      return (" "):rep(SPARKLINE - #row.history) .. charts.bars(row.history, 1)[1]
    end,
  },
  column_of("attach", or_dash, { heading = "ATTACHED", sort = "attach", widest = 28 }),
  column_of("owner", or_dash, { heading = "OWNER", sort = "owner", widest = 28 }),
}

---@type string[]
snapshot.SORTS = bs.lists.map(snapshot.COLUMNS, function(column)
  return column.sort
end)

---@param program bs.Program
---@return string[]  its pins and the processes that hold it
local function owners(program)
  local processes = bs.lists.map(program.holders or {}, function(holder)
    return ("%s(%d)"):format(holder.comm, holder.pid)
  end)
  return bs.lists.extend(processes, program.pins or {})
end

---@param history bs.CostHistory
---@param entries bs.ProgramCosts[]
---@param interval integer?
---@param seconds number
---@return bs.TopRow
local function make_row(history, entries, interval, seconds)
  local row = cost_history.rates_of(entries, interval, seconds) --[[@as bs.TopRow]]
  local words = { type = {}, attach = {}, owner = {} }
  row.name = entries[1].program:label()
  row.ids = {}
  for _, entry in ipairs(entries) do
    local program = entry.program
    table.insert(row.ids, program.id)
    table.insert(words.type, program.type)
    if program.attach ~= "" then
      table.insert(words.attach, program.attach)
    end
    bs.lists.extend(words.owner, owners(program))
    row.tail_calls = row.tail_calls or program.tail_calls[1] ~= nil
    row.extensions = row.extensions or program.extensions[1] ~= nil
    row.estimate = row.estimate or entry[interval and "estimate" or "any_estimate"] == true
  end
  for field, list in pairs(words) do
    row[field] = table.concat(bs.lists.unique(list), ",")
  end
  row.mean_per_run = cost_history.rates_of(entries, nil, seconds).per_run
  row.history = bs.lists.map(history:series(entries, SPARKLINE), function(rates)
    return rates.cpu
  end)
  return row
end

---@param rows bs.TopRow[]
---@param arrangement bs.TopArrangement
local function sort(rows, arrangement)
  local field = bs.lists.filter(snapshot.COLUMNS, function(column)
    return column.sort == (arrangement.sort or "cpu")
  end)[1].field
  local function key(row)
    if not field then
      return row.ids[1]
    end
    local value = row[field] or -1
    return type(value) == "number" and -value or value
  end
  table.sort(rows, function(a, b)
    if arrangement.reverse then
      a, b = b, a
    end
    if key(a) ~= key(b) then
      return key(a) < key(b)
    elseif a.runs ~= b.runs then
      return a.runs > b.runs
    end
    return a.ids[1] < b.ids[1]
  end)
end

---@param history bs.CostHistory
---@param arrangement bs.TopArrangement
---@param interval integer?  nil is the whole time
---@param seconds number  its length
---@return bs.TopRow[]
function snapshot.rows(history, arrangement, interval, seconds)
  local groups, by_key = {}, {}
  for _, id in ipairs(bs.lists.sorted_keys(history.programs)) do
    local entry = history.programs[id]
    local key = arrangement.by_name and entry.program:label() or id
    if not by_key[key] then
      by_key[key] = {}
      table.insert(groups, by_key[key])
    end
    table.insert(by_key[key], entry)
  end
  local wanted, rows = (arrangement.filter or ""):lower(), {}
  for _, entries in ipairs(groups) do
    local row = make_row(history, entries, interval, seconds)
    local words =
      table.concat({ table.concat(row.ids, ","), row.name, row.type, row.attach, row.owner }, "\n")
    if words:lower():find(wanted, 1, true) then
      table.insert(rows, row)
    end
  end
  sort(rows, arrangement)
  return rows
end

---@return string[]  the lines above the table
function Snapshot:summary()
  local total, overhead, percent = self.total, self.overhead, snapshot.percent
  return {
    ("total: %s, %s%% of a CPU (%s%% of %s), %s runs/s"):format(
      bs.text.plural(self.programs, "program"),
      percent(total.cpu),
      percent(total.cpu / self.cpus),
      bs.text.plural(self.cpus, "CPU"),
      snapshot.rate(total.runs_per_second)
    ),
    ("overhead: %s%% of a CPU in this process, at least %s%% in run statistics"):format(
      percent(overhead.process),
      percent(overhead.statistics)
    ),
  }
end

local MARKS = {
  { "tail_calls", "+ includes the programs that it reaches by tail calls" },
  { "extensions", "+ includes the freplace programs that it holds" },
  { "estimate", "~ estimated from a burst" },
}

---@return string?  the warnings, and the meaning of the marks that rows have
function Snapshot:legend()
  local parts = bs.lists.map(self.warnings, bs.text.printable)
  for _, mark in ipairs(MARKS) do
    local marked = bs.lists.filter(self.rows, function(row)
      return row[mark[1]]
    end)
    if marked[1] then
      table.insert(parts, mark[2])
    end
  end
  return parts[1] and table.concat(parts, "; ")
end

function Snapshot:__tostring()
  local columns = bs.lists.filter(snapshot.COLUMNS, function(column)
    return column.heading ~= "HISTORY"
  end)
  local headings = bs.lists.map(columns, function(column)
    return column.heading
  end)
  local lines = self:summary()
  lines[3] = bs.text.table(
    headings,
    bs.lists.map(self.rows, function(row)
      return bs.lists.map(columns, function(column)
        return column.show(row)
      end)
    end)
  )
  lines[4] = self:legend()
  return table.concat(lines, "\n")
end

local JSON_ORDER =
  { "interval", "prog", "prog-id", "prog-ids", "type", "cpu-percent", "runs", "runs-per-second" }

---@return string  an object for each row, then one for the total, without a final newline
function Snapshot:json()
  local function encode(rates, object)
    object.interval = bs.json.fixed(self.time, 6)
    object.runs = rates.runs
    object["cpu-percent"] = bs.json.fixed(rates.cpu * 100, 6)
    object["per-run"] = bs.json.fixed(rates.per_run, 3)
    object["runs-per-second"] = bs.json.fixed(rates.runs_per_second, 3)
    return bs.json.encode(object, JSON_ORDER)
  end
  local lines = bs.lists.map(self.rows, function(row)
    local object = {
      prog = row.name,
      type = row.type,
      attach = row.attach,
      owner = row.owner,
      ["tail-calls"] = row.tail_calls,
      extensions = row.extensions,
      estimate = row.estimate or nil,
    }
    if self.by_name then
      object["prog-ids"] = row.ids
    else
      object["prog-id"] = row.ids[1]
    end
    return encode(row, object)
  end)
  lines[#lines + 1] = encode(self.total, {
    programs = self.programs,
    cpus = self.cpus,
    warnings = self.warnings[1] and self.warnings,
    ["process-percent"] = bs.json.fixed(self.overhead.process * 100, 6),
    ["statistics-percent"] = bs.json.fixed(self.overhead.statistics * 100, 6),
  })
  return table.concat(lines, "\n")
end

---@param fields table  becomes the snapshot
---@return bs.TopSnapshot
function snapshot.new(fields)
  return setmetatable(fields, Snapshot)
end

return snapshot
