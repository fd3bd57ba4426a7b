-- Formats counts as `bpftool prog profile` prints them, with the corrected figures beside its own.

local bs = require "bpfscript"

local bpftool_report = {}

local KEY_ORDER =
  { "metric", "run_cnt", "value", "enabled", "running", "value_scaled", "corrected", "per-run" }

---@class bs.BpftoolRow
---@field metric bs.BpftoolMetric
---@field row bs.ProgramRow

---@param row bs.ProgramRow
---@return number  of the time for which the counter ran
local function share_of(row)
  return row.enabled > 0 and row.running / row.enabled or 0
end

---bpftool's value is what the counter read: the probes' cost is in it, and multiplexing is not made up for.
---@param row bs.ProgramRow
---@return number?
local function reading_of(row)
  return row.raw and math.floor(row.raw * share_of(row) + 0.5)
end

---@param rows bs.BpftoolRow[]
---@param nanoseconds number  spent between the probes, which is bpftool's enabled time
---@return string
function bpftool_report.json(rows, nanoseconds)
  local objects = bs.lists.map(rows, function(entry)
    local row = entry.row
    return {
      metric = entry.metric.name,
      run_cnt = row.runs,
      value = reading_of(row),
      enabled = nanoseconds,
      running = math.floor(nanoseconds * share_of(row) + 0.5),
      value_scaled = row.raw,
      corrected = row.value,
      ["per-run"] = row.per_run,
      ["raw-per-run"] = row.raw_per_run,
      lost = row.lost,
      method = row.method,
      estimate = row.estimate,
      reason = row.reason,
    }
  end)
  return bs.json.encode(objects, KEY_ORDER)
end

---@param metric bs.BpftoolMetric
---@param totals table<string, number>  by metric, and `run_cnt`
---@return number?
local function ratio_of(metric, totals)
  local divisor = metric.unit and totals[metric.over or "instructions"]
  if divisor and divisor > 0 then
    return totals[metric.name] * (metric.factor or 1e6) / divisor
  end
end

---@param entry bs.BpftoolRow
---@param raw table<string, number>
---@param corrected table<string, number>
---@return string
local function line_of(entry, raw, corrected)
  local metric, row = entry.metric, entry.row
  local name = bs.text.printable(metric.name)
  if not row.value then
    return ("%18s %-20s# %s"):format("<" .. row.status .. ">", name, bs.text.printable(row.reason))
  end
  local ratio, true_ratio = ratio_of(metric, raw), metric.over ~= "run_cnt" and ratio_of(metric, corrected)
  return ("%18.0f %-20s%-41s%-9s corrected %.0f, %.2f per run%s%s"):format(
    reading_of(row),
    name,
    ratio and ("# %8.2f %s"):format(ratio, metric.unit) or "",
    row.running < row.enabled and ("(%4.2f%%)"):format(share_of(row) * 100) or "",
    row.value,
    row.per_run,
    true_ratio and (", %.2f %s"):format(true_ratio, metric.unit) or "",
    row.estimate and ", an estimate" or ""
  )
end

---@param rows bs.BpftoolRow[]
---@return string
function bpftool_report.text(rows)
  local runs = rows[1].row.runs
  local raw, corrected = { run_cnt = runs }, { run_cnt = runs }
  for _, entry in ipairs(rows) do
    raw[entry.metric.name], corrected[entry.metric.name] = entry.row.raw, entry.row.value
  end
  local lines = bs.lists.map(rows, function(entry)
    return line_of(entry, raw, corrected)
  end)
  return ("\n%18.0f run_cnt\n%s"):format(runs, table.concat(lines, "\n"))
end

return bpftool_report
