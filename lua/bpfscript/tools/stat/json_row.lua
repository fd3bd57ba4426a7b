-- Formats one row as perf stat -j does, with perf's keys in perf's order.

local bs = require "bpfscript"
local row_formats = require "bpfscript.tools.stat.row_formats"

local json_row = {}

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
function json_row.format(row, context)
  local members, level, ratio = {}, row_formats.level_of(row), context.ratio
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
  add("counter-value", row_formats.plain_value(row, 6))
  add("unit", row.unit or "")
  add("event", row.event)
  add("cgroup", row.cgroup)
  add("variance", row.variance and row.variance * 100, "%.2f")
  add("event-runtime", row.running, "%.0f")
  add("pcnt-running", row_formats.percent_running(row), "%.2f")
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
function json_row.checked(row, extra)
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
  return json_row.format(row, { extra = extra })
end

return json_row
