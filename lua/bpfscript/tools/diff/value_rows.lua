-- Turns the API's values into the rows that their -j output would give, so that values and files compare alike.

local bs = require "bpfscript"
local size_figures = require "bpfscript.tools.diff.size_figures"
local stat_file = require "bpfscript.tools.diff.stat_file"

local value_rows = {}

---@param value table
---@return boolean
function value_rows.is_benchmark(value)
  return value.method == "test-run" and value.json ~= nil
end

---@param row bs.CountRow|bs.ProgramRow
---@return string
local function json_of(row)
  if not row.runs then
    return bs.stat.json(row)
  end
  local program = row.program
  return bs.stat.json(row, {
    -- The rows of `sum` have runs, and no program.
    { "prog", program and program:label() or (not row.point and "all programs" or nil) },
    { "prog-id", program and program.id },
    { "attach", program and program.attach },
    { "func", row.func },
    { "retval", row.retval },
    { "point", row.point },
    { "key", row.key },
    { "method", row.method },
    { "runs", row.runs },
    { "per-run", row.per_run },
    { "raw-per-run", row.raw_per_run },
    { "lost", math.ceil(row.lost or 0) },
    { "gap", row.gap },
    { "estimate", row.estimate },
    { "reason", row.reason },
  })
end

---@param value any
---@return bs.StatRow[]?
local function of_one(value)
  if type(value) ~= "table" then
    return nil
  elseif value_rows.is_benchmark(value) then
    return stat_file.parse(value:json())
  elseif value.counts and value.ratios then
    return stat_file.parse(table.concat(bs.lists.map(value.rows, json_of), "\n"))
  elseif value.name and value.type then
    return { size_figures.row(value.label and value:label() or value.name, value.attach, value) }
  end
end

---@param given table  counts, a benchmark or a program; or a list of them, which stands for several runs
---@return bs.StatRow[]?  nil for anything else
function value_rows.of(given)
  local rows = given[1] == nil and of_one(given) or nil
  for _, value in ipairs(given) do
    local more = of_one(value)
    if not more then
      return nil
    end
    rows = bs.lists.extend(rows or {}, more)
  end
  return rows
end

return value_rows
