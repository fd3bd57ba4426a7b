-- How stat.lua prints the rows of programs by comm, pid or cgroup: a line for each payer.

local bs = require "bpfscript"
local point_table = require "bpfscript.tools.stat.point_table"

local payer_table = {}

-- Of each program, so that the first does not scroll away.
local PAYERS_ON_TERMINAL = 30

---@param row bs.ProgramRow
---@return string
local function program_of(row)
  return ("%s(%d)%s"):format(row.program:label(), row.program.id, row.func and " " .. row.func or "")
end

---@param result bs.Counts
---@param most integer  payers of each program; 0 is all
---@return bs.ProgramRow[] kept
---@return bs.ProgramRow[] omitted  one of each payer
function payer_table.largest(result, most)
  local kept, omitted, payers, ranks = {}, {}, {}, {}
  for _, row in
    ipairs(result:ranked().rows --[=[@as bs.ProgramRow[]]=])
  do
    local program, subject = program_of(row), row:subject()
    local is_first = not ranks[subject]
    if is_first then
      payers[program] = (payers[program] or 0) + 1
      ranks[subject] = payers[program]
    end
    if most == 0 or ranks[subject] <= most then
      table.insert(kept, row)
    elseif is_first then
      table.insert(omitted, row)
    end
  end
  return kept, omitted
end

---@param split string
---@return bs.SubjectColumn[]
local function columns_of(split)
  local function share(row)
    return row.share and (row.estimate and "~" or "") .. bs.text.percent(row.share) or ""
  end
  local function payer(row)
    return row.pid and ("%d %s"):format(row.pid, row.comm or "") or row.key
  end
  return {
    { heading = ">SHARE", cell = share },
    { heading = "PROG", cell = program_of },
    { heading = split:upper(), cell = payer },
  }
end

---@param result bs.Counts
---@param context bs.RowContext
---@param flags table
---@return string[]
function payer_table.lines(result, context, flags)
  local kept, omitted =
    payer_table.largest(result, flags.top or (context.is_terminal and PAYERS_ON_TERMINAL or 0))
  local remarks, methods = {}, {}
  local paid = bs.lists.filter(kept, function(row)
    if row.key then
      table.insert(methods, row.method .. (row.estimate and " (estimates)" or ""))
    else
      table.insert(remarks, ("%s: %s"):format(program_of(row), row.reason))
    end
    return row.key
  end)
  local lines = {}
  if paid[1] then
    lines = point_table.lines(point_table.by_subject(paid), columns_of(flags.split), context.time)
    table.insert(remarks, "method " .. table.concat(bs.lists.unique(methods), ", "))
  end
  remarks[#remarks + 1] = point_table.line_on_the_rest(omitted)
  local time = context.time and ("%16.9f"):format(context.time) or ""
  for _, remark in ipairs(bs.lists.unique(remarks)) do
    table.insert(lines, ("%s  # %s"):format(time, bs.text.printable(remark)))
  end
  return lines
end

return payer_table
