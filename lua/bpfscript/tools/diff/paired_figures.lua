-- The figures of a benchmark that ran two objects in turns, and so knows their difference and its noise.

local bs = require "bpfscript"
local size_figures = require "bpfscript.tools.diff.size_figures"

local paired_figures = {}

---@param before? bs.BenchRow
---@param after? bs.BenchRow
---@param warning? string  that the benchmark was cut short
---@return bs.Measure
local function time_of(before, after, warning)
  local either = after or before --[[@as bs.BenchRow]]
  local measure = { subject = { prog = either.name, event = "run-time" }, unit = "ns", losses = {} }
  if before and after and before.jited_bytes and not after.jited_bytes then
    measure.fault = "loads before, but not after"
  elseif either.status == "not supported" and (before or either).status == "not supported" then
    measure.fault, measure.is_aside = "not supported: " .. either.reason, true
  elseif not (before and after) then
    measure.fault = before and "missing after" or "missing before"
  elseif not after.change then
    local side = after.per_run and "before" or "after"
    local row = after.per_run and before or after
    measure.fault = ("%s %s: %s"):format(row.status, side, row.reason)
  else
    measure.per, measure.noise = "run", after.change.noise
    measure.before = { mean = before.per_run }
    measure.after = { mean = before.per_run + after.change.nanoseconds }
    measure.losses.after = warning and { below = measure.after.mean, above = math.huge, reason = warning }
  end
  return measure
end

---@param benchmark bs.Bench  of two objects
---@param options bs.CompareOptions
---@return bs.Measure[]
function paired_figures.measures(benchmark, options)
  local successors = {}
  for _, row in ipairs(benchmark.rows) do
    successors[row.before or row] = row.before and row
  end
  local measures, old_sizes, new_sizes, has_times = {}, {}, {}, false
  local warning = benchmark.interrupted and benchmark.warnings[1] or nil
  for _, row in ipairs(benchmark.rows) do
    -- Two programs that were paired go by the second one's name.
    local name = (successors[row] or row).name
    table.insert(row.side == 1 and old_sizes or new_sizes, size_figures.row(name, nil, row))
    if row.side == 2 then
      table.insert(measures, time_of(row.before, row, warning))
    elseif not successors[row] then
      table.insert(measures, time_of(row, nil, warning))
    end
    has_times = has_times or row.status ~= "not supported"
  end
  return bs.lists.extend(
    measures,
    size_figures.measures(old_sizes, new_sizes, options.event ~= nil or not has_times)
  )
end

return paired_figures
