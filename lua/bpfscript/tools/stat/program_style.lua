-- How stat.lua prints rows about BPF programs.

local bs = require "bpfscript"
local run_rows = require "bpfscript.tools.stat.run_rows"

local program_style = {}

local STANDARD_OUTPUT = 1

---The keys and values that follow perf's, in -j and -x.
---@param row bs.ProgramRow
---@param flags table
---@return { [1]: string, [2]: any }[]
local function members_of(row, flags)
  local members = {
    { "prog", row.program:label() },
    { "prog-id", row.program.id },
    { "attach", row.program.attach },
  }
  bs.lists.extend(members, run_rows.members(row))
  if flags.func then
    table.insert(members, { "func", row.func })
  end
  if flags.split == "retval" then
    table.insert(members, { "retval", row.retval })
  end
  if flags.hist then
    bs.lists.extend(members, run_rows.quantile_members(row))
  end
  if not flags.func then
    -- The name of a callback.
    table.insert(members, { "func", row.func })
  end
  return members
end

---@param row bs.ProgramRow
---@param context bs.RowContext
---@return string
local function table_lines(row, context)
  local subject = ("%s(%d)"):format(row.program:label(), row.program.id)
  if row.func then
    subject = subject .. " " .. row.func
  end
  local part = row.retval or row:place()
  return run_rows.lines(row, part and subject .. " " .. part or subject, context)
end

---@param flags table  with --prog or -b
---@return bs.StatStyle
function program_style.of(flags)
  local selectors = table.concat(flags.prog[1] and flags.prog or flags.bpf_prog, ",")
  local style = { title = ("'BPF program(s) %s'"):format(selectors) }
  if flags.prog[1] then
    style.descriptor, style.table = STANDARD_OUTPUT, table_lines
    function style.extra(row)
      return members_of(row --[[@as bs.ProgramRow]], flags)
    end
  end
  return style
end

return program_style
