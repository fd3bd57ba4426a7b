-- The columns of top's table, and how each shows a row.

local bs = require "bpfscript"
local charts = require "bpfscript.tools.top.charts"
local top_maps = require "bpfscript.tools.top.top_maps"

local top_columns = {}

top_columns.SPARKLINE = 12
-- A program can be in every container, and a table makes all rows as wide as its widest.
local WIDEST_CELL = 200

---@param share number
---@return string  in per cent
function top_columns.percent(share)
  if share > 0 and share < 0.00005 then
    return "<0.01"
  end
  return ("%.2f"):format(share * 100)
end

---@param per_second number
---@return string
function top_columns.rate(per_second)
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
  return words ~= "" and bs.text.cut(bs.text.printable(words), WIDEST_CELL) or "-"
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
top_columns.ALL = {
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
  column_of("cpu", top_columns.percent, { heading = ">CPU%", sort = "cpu" }),
  {
    heading = ">RUNS/S",
    sort = "runs",
    field = "runs_per_second",
    show = function(row)
      return (row.estimate and "~" or "") .. top_columns.rate(row.runs_per_second)
    end,
  },
  column_of("per_run", time, { heading = ">PER-RUN", sort = "time" }),
  {
    heading = ">HOOK",
    sort = "hook",
    field = "hook_per_run",
    spare = 3,
    show = function(row)
      if row.hook_reason and not row.hook_per_run then
        return "?"
      end
      return (row.hook_is_least and ">" or "") .. time(row.hook_per_run)
    end,
  },
  column_of("mean_per_run", time, { heading = ">MEAN", sort = "mean", spare = 1 }),
  {
    heading = ">FULL",
    sort = "full",
    field = "full",
    spare = 4,
    show = function(row)
      return top_maps.fullness(row.maps[1])
    end,
  },
  column_of("map_memory", top_maps.memory, { heading = ">MEMORY", sort = "memory", spare = 1 }),
  {
    heading = "HISTORY",
    spare = 3,
    show = function(row)
      return (" "):rep(top_columns.SPARKLINE - #row.history) .. charts.bars(row.history, 1)[1]
    end,
  },
  column_of("attach", or_dash, { heading = "ATTACHED", sort = "attach", widest = 28 }),
  column_of("owner", or_dash, { heading = "OWNER", sort = "owner", widest = 28 }),
}

---@type string[]
top_columns.SORTS = bs.lists.map(top_columns.ALL, function(column)
  return column.sort
end)

---@param by_owner? boolean  the owner is then what tells rows apart, so it changes places with the name
---@return bs.TopColumn[]
function top_columns.in_order(by_owner)
  local columns, place = bs.lists.copy(top_columns.ALL), {}
  for index, column in ipairs(columns) do
    place[column.heading] = index
  end
  if by_owner then
    columns[place.NAME], columns[place.OWNER] = columns[place.OWNER], columns[place.NAME]
  end
  return columns
end

return top_columns
