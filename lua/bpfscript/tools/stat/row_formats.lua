-- Formats one row in each of perf stat's three formats, with perf's fields, order and widths.

local bs = require "bpfscript"

local row_formats = {}

---@class bs.RowContext
---@field time? number  seconds, in an interval
---@field summary? boolean  the totals after intervals
---@field ratio? bs.Ratio
---@field extra? { [1]: string, [2]: any }[]  keys and values that follow perf's, in -j and -x
---@field separator? string
---@field big_numbers? boolean

-- The narrowest first, since a core's row has its die and socket too.
local LEVELS = { "cpu", "core", "cluster", "cache", "die", "socket", "node" }

---@param row bs.CountRow
---@return string?  the JSON key of its place
local function level_of(row)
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
local function percent_running(row)
  return row.running < row.enabled and 100 * row.running / row.enabled or 100
end

---@param row bs.CountRow
---@param decimals? integer
---@return string
local function plain_value(row, decimals)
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
local function ratio_value(ratio)
  return ("%." .. ratio.decimals .. "f"):format(ratio.value)
end

---@param value any
---@return string
local function json_value(value)
  -- Nearly every string is plain, and needs no library to be loaded.
  if type(value) == "string" and not value:find "[^ !#-Z^-~]" then
    return '"' .. value .. '"'
  end
  return bs.json.encode(value)
end

---@param row bs.CountRow
---@param context bs.RowContext
---@return string
function row_formats.json(row, context)
  local members, level, ratio = {}, level_of(row), context.ratio
  local function add(key, value, format)
    if value ~= nil then
      local written = format and format:format(value) or json_value(value)
      table.insert(members, '"' .. key .. '" : ' .. written)
    end
  end
  add("interval", context.time, "%.9f")
  if level then
    add(level, level == "cpu" and tostring(row.cpu) or row:place())
  end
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
  if row.warning or row.gap or (row.lost or 0) > 0 then
    -- A row of -b has perf's keys alone, unless diff.lua needs to know the size of a loss.
    if row.runs and not context.extra then
      add("runs", row.runs, "%.0f")
      add("lost", math.ceil(row.lost), "%.0f")
      add("gap", row.gap)
    end
    add("complete", false)
    add("warning", row.warning)
  end
  return "{" .. table.concat(members, ", ") .. "}"
end

local REQUIRED = { event = "string", status = "string", enabled = "number", running = "number" }

---@param row any
---@param extra any
---@return string
function row_formats.checked_json(row, extra)
  bs.check.type(row, "table", "bs.stat.json")
  for _, field in ipairs(bs.lists.sorted_keys(REQUIRED)) do
    bs.check.type(row[field], REQUIRED[field], "bs.stat.json: " .. field)
  end
  for _, member in ipairs(bs.check.type(extra, "table|nil", "bs.stat.json: extra") or {}) do
    local key = bs.check.type(bs.check.type(member, "table", "bs.stat.json: extra")[1], "string", "a key")
    if not key:find "^[%w_.-]+$" then
      bs.errors.misuse "bs.stat.json: a key may have only letters, digits, '_', '.' and '-'"
    end
  end
  return row_formats.json(row, { extra = extra })
end

---@param row bs.CountRow
---@param context bs.RowContext
---@return string
function row_formats.separated(row, context)
  local fields, ratio, separator = {}, context.ratio, context.separator or ","
  local function add(field)
    if field then
      table.insert(fields, field)
    end
  end
  if context.time then
    add(("%16.9f"):format(context.time))
  elseif context.summary then
    add(("%16s"):format "summary")
  end
  local place = row:place()
  add(row.tid and bs.text.field(place or "", separator) or place)
  add(row.cpu_count)
  add(plain_value(row))
  add(row.unit or "")
  add(bs.text.printable(row.event))
  add(row.cgroup and bs.text.field(row.cgroup, separator))
  add(row.variance and ("%.2f%%"):format(row.variance * 100))
  add(("%.0f"):format(row.running))
  add(("%.2f"):format(percent_running(row)))
  add(ratio and ratio_value(ratio) or "")
  add(ratio and ratio.unit or "")
  for _, member in ipairs(context.extra or {}) do
    local value = member[2]
    if value == nil then
      value = ""
    elseif type(value) ~= "string" then
      value = bs.json.encode(value)
    end
    add(bs.text.field(value, separator))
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
function row_formats.interval_heading(row)
  local place = PLACES[level_of(row)]
  return "#           time" .. (place and place[2] or "") .. "             counts unit events"
end

---@param row bs.CountRow
---@param context bs.RowContext
---@return string
function row_formats.table(row, context)
  local place, ratio = PLACES[level_of(row)], context.ratio
  local remark = row.reason and "# " .. row.reason or ""
  if ratio then
    local value = ratio_value(ratio)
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
    context.big_numbers and row:amount() or plain_value(row),
    row.unit or "",
    bs.text.printable(row.event),
    row.cgroup and bs.text.printable(row.cgroup) .. " " or "",
    remark,
    (row.variance or 0) > 0 and ("  ( +-%6.2f%% )"):format(row.variance * 100) or "",
    row.running < row.enabled and ("  (%.2f%%)"):format(percent_running(row)) or ""
  )
  return line:match "^.*%S"
end

return row_formats
