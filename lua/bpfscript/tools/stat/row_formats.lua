-- One row in each of perf stat's three formats, with perf's fields, order and widths.

local counts = require "bpfscript.counts"
local json = require "bpfscript.util.json"
local text = require "bpfscript.util.text"

local formats = {}

---@class bs.RowContext
---@field time? number  seconds, in an interval
---@field summary? boolean  the totals after intervals
---@field ratio? bs.Ratio
---@field extra? { [1]: string, [2]: any }[]  keys and values that follow perf's, in -j and -x
---@field separator? string
---@field big_numbers? boolean

---@param row bs.CountRow
---@return string?  the JSON key of its place
local function level_of(row)
  return row.tid and "thread"
    or row.cpu and "cpu"
    or row.core and "core"
    or row.cluster and "cluster"
    or row.cache and "cache"
    or row.die and "die"
    or row.socket and "socket"
    or row.node and "node"
end

---@param row bs.CountRow
---@return number
local function percent_running(row)
  return row.running < row.enabled and 100 * row.running / row.enabled or 100
end

---@param row bs.CountRow
---@param decimals? integer
---@return string
local function plain_value(row, decimals)
  local scale = row.scale or 1
  local format = "%." .. (decimals or scale % 1 == 0 and 0 or 2) .. "f"
  return row.value and format:format(row.value * scale) or "<" .. row.status .. ">"
end

---@param ratio bs.Ratio
---@return string
local function ratio_value(ratio)
  return ("%." .. ratio.decimals .. "f"):format(ratio.value)
end

---@param value any
---@return string
local function json_value(value)
  -- Nearly every string is plain, and needs no library to be loaded.
  return type(value) == "string" and not value:find "[^ !#-Z^-~]" and '"' .. value .. '"'
    or json.encode(value)
end

---@param row bs.CountRow
---@param context bs.RowContext
---@return string
function formats.json(row, context)
  local members, level, ratio = {}, level_of(row), context.ratio
  local function add(key, value, format)
    if value ~= nil then
      members[#members + 1] = '"' .. key .. '" : ' .. (format and format:format(value) or json_value(value))
    end
  end
  add("interval", context.time, "%.9f")
  add(level, level == "cpu" and tostring(row.cpu) or counts.place(row))
  add("aggregate-number", row.cpu_count, "%d")
  add("counter-value", plain_value(row, 6))
  add("unit", row.unit or "")
  add("event", row.event)
  add("cgroup", row.cgroup)
  add("variance", row.variance and row.variance * 100, "%.2f")
  add("event-runtime", row.running, "%.0f")
  add("pcnt-running", percent_running(row), "%.2f")
  add("metric-value", ratio and ratio.value or 0, "%f")
  add("metric-unit", ratio and ratio.unit or "")
  for _, member in ipairs(context.extra or {}) do
    add(member[1], member[2])
  end
  return "{" .. table.concat(members, ", ") .. "}"
end

---@param row bs.CountRow
---@param context bs.RowContext
---@return string
function formats.separated(row, context)
  local fields, ratio, separator = {}, context.ratio, context.separator or ","
  local function add(field)
    fields[#fields + 1] = field or nil
  end
  add(context.time and ("%16.9f"):format(context.time) or context.summary and ("%16s"):format "summary")
  add(row.tid and text.field(counts.place(row) or "", separator) or counts.place(row))
  add(row.cpu_count)
  add(plain_value(row))
  add(row.unit or "")
  add(text.printable(row.event))
  add(row.cgroup and text.field(row.cgroup, separator))
  add(row.variance and ("%.2f%%"):format(row.variance * 100))
  add(("%.0f"):format(row.running))
  add(("%.2f"):format(percent_running(row)))
  add(ratio and ratio_value(ratio) or "")
  add(ratio and ratio.unit or "")
  for _, member in ipairs(context.extra or {}) do
    local value = member[2] == nil and "" or member[2]
    add(text.field(type(value) == "string" and value or json.encode(value), separator))
  end
  return table.concat(fields, separator)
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
function formats.interval_heading(row)
  local place = PLACES[level_of(row)]
  return "#           time" .. (place and place[2] or "") .. "             counts unit events"
end

---@param row bs.CountRow
---@param context bs.RowContext
---@return string
function formats.table(row, context)
  local place, ratio = PLACES[level_of(row)], context.ratio
  local remark = row.reason and "# " .. row.reason or ""
  if ratio then
    local value = ratio_value(ratio) .. (ratio.percent and "%" or ratio.decimals == 2 and " " or "")
    remark = ("# %8s %s"):format(value, ratio.unit)
  end
  local line = ("%s%s%18s %-4s %-32s %s%-34s%s%s"):format(
    context.time and ("%16.9f "):format(context.time) or "",
    place and place[1]:format(text.printable(counts.place(row) or ""), row.cpu_count) or "",
    context.big_numbers and counts.shown(row) or plain_value(row),
    row.unit or "",
    text.printable(row.event),
    row.cgroup and text.printable(row.cgroup) .. " " or "",
    remark,
    (row.variance or 0) > 0 and ("  ( +-%6.2f%% )"):format(row.variance * 100) or "",
    row.running < row.enabled and ("  (%.2f%%)"):format(percent_running(row)) or ""
  )
  return line:match "^.*%S"
end

return formats
