-- Orders the rows about probe points, or about who pays for each program, so that the largest come first.

local lists = require "bpfscript.util.lists"

local ranking = {}

---The rows about one subject.
---@class bs.RankedSubject
---@field rows bs.CountRow[]
---@field subject string
---@field program integer  orders the programs as they came; the same for all points
---@field weight? number
---@field runs number
---@field cpu? integer

---@param a bs.RankedSubject
---@param b bs.RankedSubject
---@return boolean
local function comes_before(a, b)
  if a.program ~= b.program then
    return a.program < b.program
  elseif a.cpu and b.cpu and a.rows[1].point ~= b.rows[1].point then
    return a.rows[1].point < b.rows[1].point
  elseif a.cpu and b.cpu and a.cpu ~= b.cpu then
    return a.cpu < b.cpu
  elseif (a.cpu == nil) ~= (b.cpu == nil) then
    return b.cpu == nil
  elseif a.weight ~= b.weight then
    return a.weight > b.weight
  elseif a.runs ~= b.runs then
    return a.runs > b.runs
  end
  return a.subject < b.subject
end

---@param rows bs.CountRow[]
---@return string?  the event to rank by: the value, or else the first one that was counted
local function leading_event(rows)
  local first
  for _, row in ipairs(rows) do
    if row.is_value then
      return row.event
    elseif not first and row.value and row.event ~= "runs" then
      first = row.event
    end
  end
  return first
end

---@param rows bs.CountRow[]
---@return bs.CountRow[]  with the rows of each subject together
function ranking.of(rows)
  local subjects, by_subject, leading = {}, {}, leading_event(rows)
  local programs = {}
  for _, row in ipairs(rows) do
    local subject = row:subject()
    local found = by_subject[subject]
    if not found then
      found = { rows = {}, subject = subject, weight = 0, runs = row.runs or 0, cpu = row.cpu }
      local program = row.program and ("%d %s"):format(row.program.id, row.func or "") or ""
      programs[program] = programs[program] or #subjects + 1
      found.program = programs[program]
      by_subject[subject] = found
      table.insert(subjects, found)
    end
    table.insert(found.rows, row)
    if row.event == leading then
      found.weight = math.abs(row.value or 0)
    end
  end
  table.sort(subjects, comes_before)
  local ranked = {}
  for _, subject in ipairs(subjects) do
    lists.extend(ranked, subject.rows)
  end
  return ranked
end

return ranking
