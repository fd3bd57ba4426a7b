-- How counts print: a table of their rows, a line about the whole, and the notes.

local text = require "bpfscript.util.text"

local text_table = {}

---@param row bs.CountRow
---@return string
local function subject_of(row)
  local words = { row.point }
  if row.program then
    table.insert(words, row.program.name)
  elseif row.cgroup and (row.point or not row.key) then
    table.insert(words, row.cgroup)
  end
  if row.func then
    table.insert(words, row.func)
  end
  local part = row.retval or row:place() or row.key
  if part then
    table.insert(words, part)
  end
  if row.key and row.pid and not row.point then
    table.insert(words, row.comm)
  end
  return table.concat(words, " ")
end

---@param row bs.CountRow
---@param ratio bs.Ratio?
---@return string?
local function remark_on(row, ratio)
  local remarks = { row.reason }
  if row.point and row.event == "runs" and not row.is_value then
    return row.reason and "# " .. row.reason
  elseif row.point and not row.reason then
    table.insert(remarks, text.plural(row.runs, "run"))
  end
  if row.share then
    table.insert(remarks, (row.estimate and "about " or "") .. text.percent(row.share))
  end
  if row.per_run and not row.reason then
    table.insert(remarks, text.number(row.per_run, 1) .. " per run")
  end
  if row.hook_per_run or row.hook_reason then
    local least = row.hook_per_run_max and "at least " or ""
    table.insert(
      remarks,
      "hook " .. (row.hook_reason and "not known" or least .. text.number(row.hook_per_run, 1))
    )
  end
  if ratio and not row.reason then
    local value = text.number(ratio.value, ratio.decimals)
    table.insert(remarks, ("%s%s %s"):format(value, ratio.percent and "%" or "", ratio.unit))
  end
  if not row.runs and row.value and row.running < row.enabled then
    table.insert(remarks, "ran " .. text.percent(row.running / row.enabled))
  end
  return remarks[1] and "# " .. table.concat(remarks, ", ")
end

---@param result bs.Counts
---@return string
function text_table.of(result)
  local ratios, cells, lines = result:ratios(), {}, {}
  for index, row in ipairs(result:ranked().rows) do
    cells[index] = { row:amount(), row.unit or "", row.event, subject_of(row), remark_on(row, ratios[row]) }
  end
  if cells[1] then
    table.insert(lines, text.table({ ">", "", "", "", "" }, cells))
  end
  local facts = { text.time(result.seconds * 1e9), "method " .. result.method }
  if result.runs then
    table.insert(facts, text.plural(result.runs, "run"))
  end
  if result.lost > 0 then
    table.insert(facts, text.number(result.lost) .. " lost")
  end
  table.insert(lines, table.concat(facts, ", "))
  for _, note in ipairs(result.notes) do
    table.insert(lines, "note: " .. text.printable(note))
  end
  return table.concat(lines, "\n")
end

return text_table
