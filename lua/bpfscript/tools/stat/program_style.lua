-- How stat.lua prints rows about BPF programs.

local bs = require "bpfscript"
local run_rows = require "bpfscript.tools.stat.run_rows"

local program_style = {}

local STANDARD_OUTPUT = 1
local BY_PAYER = bs.lists.set { "comm", "pid", "cgroup" }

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
  if BY_PAYER[flags.split] then
    bs.lists.extend(members, {
      { "key", row.key },
      { "pid", row.pid },
      { "comm", row.comm },
      { "share", bs.json.fixed(row.share, 6) },
      { "samples", row.samples },
    })
  end
  return bs.lists.extend(members, {
    { "hook-per-run", bs.json.fixed(row.hook_per_run, 3) },
    { "hook-per-run-max", bs.json.fixed(row.hook_per_run_max, 3) },
    { "hook-shared", row.hook_shared },
    { "hook-reason", row.hook_reason },
  })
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

---@param flags table
---@return string  the words that follow the programs in the title
local function targets_of(flags)
  local targets, words = bs.script.targets(flags), {}
  for _, kind in ipairs { { "pid", "process id" }, { "tid", "thread id" }, { "cgroup", "cgroup(s)" } } do
    if targets[kind[1]] then
      table.insert(words, ("%s '%s'"):format(kind[2], table.concat(targets[kind[1]], ",")))
    end
  end
  return words[1] and " in " .. table.concat(words, " and ") or ""
end

---@param flags table  with --prog or -b
---@return bs.StatStyle
function program_style.of(flags)
  local selectors = table.concat(flags.prog[1] and flags.prog or flags.bpf_prog, ",")
  local style = { title = ("'BPF program(s) %s'%s"):format(selectors, targets_of(flags)) }
  if flags.prog[1] then
    style.descriptor, style.table = STANDARD_OUTPUT, table_lines
    function style.extra(row)
      return members_of(row --[[@as bs.ProgramRow]], flags)
    end
  end
  if BY_PAYER[flags.split] then
    local payer_table = require "bpfscript.tools.stat.payer_table"
    function style.rows(result)
      return (payer_table.largest(result, flags.top or 0))
    end
    function style.lines(result, context)
      return payer_table.lines(result, context, flags)
    end
  end
  return style
end

return program_style
