-- Formats rows that have runs, which are those about BPF programs and probe points.

local bs = require "bpfscript"

local run_rows = {}

local QUANTILES = { { "p50", "p50" }, { "p99", "p99" }, { "p99.9", "p999" }, { "max", "max" } }
local BAR_COLUMNS = 30
local IN_NANOSECONDS = bs.lists.set { "run-time", "cpu-clock", "task-clock" }

---@param row bs.ProgramRow
---@return { [1]: string, [2]: any }[]  keys and values for -j and -x
function run_rows.members(row)
  return {
    { "method", row.method },
    { "runs", math.floor(row.runs + 0.5) },
    { "per-run", bs.json.fixed(row.per_run, 3) },
    { "raw-per-run", bs.json.fixed(row.raw_per_run, 3) },
    -- A mean can be of less than one lost run, which must not read as none.
    { "lost", math.ceil(row.lost) },
    { "gap", row.gap },
    { "estimate", row.estimate },
    { "reason", row.reason },
  }
end

---@param row bs.ProgramRow
---@return { [1]: string, [2]: any }[]
function run_rows.quantile_members(row)
  return bs.lists.map(QUANTILES, function(quantile)
    return { quantile[1], row.histogram and row.histogram[quantile[2]] }
  end)
end

---@param row bs.ProgramRow
---@return boolean
function run_rows.is_time(row)
  return IN_NANOSECONDS[row.generic or row.event] and not row.is_value or row.event == "duration"
end

---@param row bs.ProgramRow
---@return boolean  whether it only counts the hits of a point that has no end
function run_rows.is_of_runs(row)
  return row.event == "runs" and not row.is_value
end

---@param row bs.ProgramRow
---@param cost number
---@param decimals integer
---@return string
function run_rows.cost(row, cost, decimals)
  if row.point and run_rows.is_time(row) then
    -- A call can take seconds.
    return bs.text.time(cost)
  elseif cost > 0 and cost < 0.1 then
    -- Misses and faults come far less often than once a run.
    decimals = 5
  end
  local number = bs.text.number(cost, decimals)
  return run_rows.is_time(row) and number .. " ns" or number
end

---@param row bs.ProgramRow
---@return string[]  the quantiles, then a bar for each power of two
local function histogram_lines(row)
  local octaves, most = {}, 0
  for _, bucket in ipairs(row.histogram.buckets) do
    local _, octave = math.frexp(bucket.low)
    octaves[octave] = (octaves[octave] or 0) + bucket.runs
    most = math.max(most, octaves[octave])
  end
  local quantiles = bs.lists.map(QUANTILES, function(quantile)
    return quantile[1] .. " " .. run_rows.cost(row, row.histogram[quantile[2]], 0)
  end)
  local lines = { table.concat(quantiles, "   ") }
  local bound = row.point and run_rows.is_time(row) and bs.text.time or bs.text.number
  for _, octave in ipairs(bs.lists.sorted_keys(octaves)) do
    local low, high = math.floor(2 ^ (octave - 1)), 2 ^ octave - 1
    local bar = ("#"):rep(math.ceil(octaves[octave] / most * BAR_COLUMNS))
    lines[#lines + 1] = ("%11s to %-11s %13s %s"):format(
      bound(low),
      bound(high),
      bs.text.number(octaves[octave]),
      bar
    )
  end
  return lines
end

---@param row bs.ProgramRow
---@param ratio bs.Ratio?
---@return string
local function remark_on(row, ratio)
  if row.reason then
    return row.reason
  end
  local words = { run_rows.cost(row, row.per_run, 1) .. " per run" }
  if row.raw_per_run and row.raw_per_run ~= row.per_run then
    words[1] = ("%s (raw %s)"):format(words[1], run_rows.cost(row, row.raw_per_run, 1))
  end
  if ratio and not ratio.unit:find "/sec$" then
    local format = "%." .. ratio.decimals .. "f%s %s"
    words[#words + 1] = format:format(ratio.value, ratio.percent and "%" or "", ratio.unit)
  end
  if row.method == "sample" then
    words[#words + 1] = "estimate from " .. bs.text.plural(row.samples or 0, "sample")
  elseif row.estimate and row.runs_method then
    words[#words + 1] = ("estimate from %s of the runs"):format(bs.text.percent(row.running / row.enabled))
  elseif row.running < row.enabled * 0.9999 then
    words[#words + 1] = "counted " .. bs.text.percent(row.running / row.enabled) .. " of the time"
  end
  if (row.variance or 0) > 0 then
    words[#words + 1] = ("+- %.2f%%"):format(row.variance * 100)
  end
  return table.concat(words, ", ")
end

---@param row bs.ProgramRow
---@return string
local function remark_on_runs(row)
  local words = { "method " .. (row.runs_method or row.method) }
  if row.callback then
    table.insert(words, "calls by a timer or work queue")
  end
  if row.estimate and not row.runs_method then
    table.insert(words, row.method == "sample" and "estimate" or "estimate from bursts")
  end
  if row.lost > 0 then
    table.insert(words, bs.text.number(math.ceil(row.lost)) .. " lost")
  end
  if row.gap then
    table.insert(words, "with a gap")
  end
  if row.program and (row.program.attach or "") ~= "" then
    table.insert(words, "on " .. row.program.attach)
  end
  return table.concat(words, ", ")
end

---@param row bs.ProgramRow  whose program has a hook
---@return string amount  for all runs, in the row's unit
---@return string remark
local function hook_of(row)
  if not row.hook_per_run then
    return "<not known>", row.hook_reason
  end
  local scale = row.scale or 1
  local amount = bs.text.number(row.hook_per_run * row.runs * scale, scale % 1 == 0 and 0 or 2)
  local words = { run_rows.cost(row, row.hook_per_run, 1) .. " hook-per-run" }
  if row.hook_per_run_max then
    words[1] = ("%s at its cheapest hook, %s at its dearest"):format(
      words[1],
      run_rows.cost(row, row.hook_per_run_max, 1)
    )
  end
  if row.hook_shared then
    table.insert(words, ("its share of a hook that runs %d programs"):format(row.hook_shared))
  end
  return (row.hook_per_run_max and ">" or "") .. amount, table.concat(words, ", ")
end

---The first row about each subject is preceded by its runs.
---@param row bs.ProgramRow
---@param subject string  what it is about, in words
---@param context bs.RowContext|{ subject: string? }
---@return string
function run_rows.lines(row, subject, context)
  local lines = {}
  local time = context.time and ("%16.9f "):format(context.time) or ""
  local function add(value, unit, event, remark)
    local line = ("%s%18s %-4s %-14s %-24s # %s"):format(time, value, unit, event, subject, remark)
    lines[#lines + 1] = bs.text.printable(line)
  end

  if context.subject ~= row:subject() then
    if context.subject and not context.time then
      table.insert(lines, "")
    end
    context.subject = row:subject()
    add(bs.text.number(row.runs), "", "runs", remark_on_runs(row))
  end
  if run_rows.is_of_runs(row) then
    return table.concat(lines, "\n")
  end
  add(row:amount(), row.unit or "", row.event, remark_on(row, context.ratio))
  if row.hook_per_run or row.hook_reason then
    local amount, remark = hook_of(row)
    add(amount, row.unit or "", "+ hook", remark)
  end
  if row.histogram then
    for _, line in ipairs(histogram_lines(row)) do
      table.insert(lines, (" "):rep(#time + 24) .. line)
    end
  end
  return table.concat(lines, "\n")
end

return run_rows
