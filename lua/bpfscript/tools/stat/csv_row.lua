-- Formats one row as perf stat -x does, with perf's fields in perf's order.

local bs = require "bpfscript"
local row_formats = require "bpfscript.tools.stat.row_formats"

local csv_row = {}

---@param row bs.CountRow
---@param context bs.RowContext
---@return string
function csv_row.format(row, context)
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
  add(row_formats.plain_value(row))
  add(row.unit or "")
  -- As in perf, the commas of an event's terms are not quoted.
  add(row.is_value and bs.text.field(row.event, separator) or bs.text.printable(row.event))
  add(row.cgroup and bs.text.field(row.cgroup, separator))
  add(row.variance and ("%.2f%%"):format(row.variance * 100))
  add(("%.0f"):format(row.running))
  add(("%.2f"):format(row_formats.percent_running(row)))
  add(ratio and row_formats.ratio_value(ratio) or "")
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

return csv_row
