-- Formats one row of perf stat's table, and the fields that its other formats share with it.

local bs = require "bpfscript"

local row_formats = {}

---@class bs.RowContext
---@field time? number  seconds, in an interval
---@field summary? boolean  the totals after intervals
---@field ratio? bs.Ratio
---@field extra? { [1]: string, [2]: any }[]  keys and values that follow perf's, in -j and -x
---@field separator? string
---@field big_numbers? boolean
---@field is_terminal? boolean

-- The narrowest first, since a core's row has its die and socket too.
local LEVELS = { "cpu", "core", "cluster", "cache", "die", "socket", "node" }

---@param row bs.CountRow
---@return string?  the JSON key of its place
function row_formats.level_of(row)
  if row.tid then
    return "thread"
  end
  for _, level in ipairs(LEVELS) do
    if row[level] then
      return level
    end
  end
end

---@param row bs.CountRow
---@return number
function row_formats.percent_running(row)
  return row.running < row.enabled and 100 * row.running / row.enabled or 100
end

---@param row bs.CountRow
---@param decimals? integer
---@return string
function row_formats.plain_value(row, decimals)
  if not row.value then
    return "<" .. row.status .. ">"
  end
  local scale = row.scale or 1
  if not decimals then
    decimals = scale % 1 == 0 and 0 or 2
  end
  return ("%." .. decimals .. "f"):format(row.value * scale)
end

---@param ratio bs.Ratio
---@return string
function row_formats.ratio_value(ratio)
  return ("%." .. ratio.decimals .. "f"):format(ratio.value)
end

-- For each level: the format of a row's first columns, and their heading above intervals.
local PLACES = {
  thread = { "%24s ", "             comm-pid     " },
  cpu = { "%-10s ", " CPU       " },
  core = { "%-16s %3d ", " core            cpus" },
  cluster = { "%-16s %3d ", " cluster         cpus" },
  cache = { "%-21s %3d ", " cache                cpus" },
  die = { "%-13s %3d ", " die          cpus" },
  socket = { "%-7s %3d ", " socket cpus" },
  node = { "%-7s %3d ", " node   cpus" },
}

---@param row bs.CountRow  any of those below it
---@return string
function row_formats.interval_heading(row)
  local place = PLACES[row_formats.level_of(row)]
  return "#           time" .. (place and place[2] or "") .. "             counts unit events"
end

---@param row bs.CountRow
---@param context bs.RowContext
---@return string
function row_formats.table(row, context)
  local place, ratio = PLACES[row_formats.level_of(row)], context.ratio
  local remark = row.reason and "# " .. row.reason or ""
  if ratio then
    local value = row_formats.ratio_value(ratio)
    if ratio.percent then
      value = value .. "%"
    elseif ratio.decimals == 2 then
      value = value .. " "
    end
    remark = ("# %8s %s"):format(value, ratio.unit)
  end
  local line = ("%s%s%18s %-4s %-32s %s%-34s%s%s"):format(
    context.time and ("%16.9f "):format(context.time) or "",
    place and place[1]:format(bs.text.printable(row:place() or ""), row.cpu_count) or "",
    context.big_numbers and row:amount() or row_formats.plain_value(row),
    row.unit or "",
    bs.text.printable(row.event),
    row.cgroup and bs.text.printable(row.cgroup) .. " " or "",
    remark,
    (row.variance or 0) > 0 and ("  ( +-%6.2f%% )"):format(row.variance * 100) or "",
    row.running < row.enabled and ("  (%.2f%%)"):format(row_formats.percent_running(row)) or ""
  )
  return line:match "^.*%S"
end

return row_formats
