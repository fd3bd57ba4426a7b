-- How stat.lua prints the rows of programs by comm, pid or cgroup: a line for each payer.

local bs = require "bpfscript"
local point_table = require "bpfscript.tools.stat.point_table"
local run_rows = require "bpfscript.tools.stat.run_rows"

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

---@param rows bs.ProgramRow[]
---@param split string
---@return bs.SubjectColumn[]
local function columns_of(rows, split)
  local function share(row)
    return row.share and (row.estimate and "~" or "") .. bs.text.percent(row.share) or ""
  end
  local function payer(row)
    return row.pid and ("%d %s"):format(row.pid, row.comm or "") or row.key
  end
  local function hook(row)
    local least = row.hook_per_run and run_rows.cost(row, row.hook_per_run, 1)
    return least and (row.hook_per_run_max and ">= " or "") .. least
  end
  local columns = {
    { heading = ">SHARE", cell = share },
    { heading = "PROG", cell = program_of },
    { heading = split:upper(), cell = payer },
  }
  if bs.lists.filter(rows, hook)[1] then
    table.insert(columns, 1, {
      heading = ">HOOK PER RUN",
      cell = function(row)
        return hook(row) or ""
      end,
    })
  end
  return columns
end

---@param rows bs.ProgramRow[]
---@return string[]  for each program, how its figures were obtained; programs that are probed share a line
local function remarks_on(rows)
  local samples, programs, remarks, seen = {}, {}, {}, {}
  for _, row in ipairs(rows) do
    local program, subject = program_of(row), row:subject()
    if not row.key then
      table.insert(remarks, ("%s: %s"):format(program, row.reason))
    elseif row.method ~= "sample" then
      table.insert(
        remarks,
        ("method %s%s"):format(row.method, row.estimate and ", estimates from bursts" or "")
      )
    elseif not seen[subject] then
      samples[program] = (samples[program] or 0) + (row.samples or 0)
      table.insert(programs, program)
    end
    seen[subject] = true
  end
  for _, program in ipairs(bs.lists.unique(programs)) do
    local remark = ("%s: estimates from %s"):format(program, bs.text.plural(samples[program], "sample"))
    -- Chance moves a share by less than this 19 times in 20.
    local margin = samples[program] > 0
      and ("; shares +- %.1f points"):format(98 / math.sqrt(samples[program]))
    table.insert(remarks, remark .. (margin or ""))
  end
  return bs.lists.unique(remarks)
end

---@param result bs.Counts
---@param context bs.RowContext
---@param flags table
---@return string[]
function payer_table.lines(result, context, flags)
  local kept, omitted =
    payer_table.largest(result, flags.top or (context.is_terminal and PAYERS_ON_TERMINAL or 0))
  local paid = bs.lists.filter(kept, function(row)
    return row.key
  end)
  local lines = paid[1]
      and point_table.lines(point_table.by_subject(paid), columns_of(paid, flags.split), context.time)
    or {}
  local remarks = { point_table.line_on_the_rest(omitted) }
  local time = context.time and ("%16.9f"):format(context.time) or ""
  for _, remark in
    ipairs(bs.lists.extend(remarks, remarks_on(result.rows --[=[@as bs.ProgramRow[]]=])))
  do
    table.insert(lines, ("%s  # %s"):format(time, bs.text.printable(remark)))
  end
  return lines
end

return payer_table
