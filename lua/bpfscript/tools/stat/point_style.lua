-- How stat.lua prints rows about probe points.

local bs = require "bpfscript"
local point_table = require "bpfscript.tools.stat.point_table"
local run_rows = require "bpfscript.tools.stat.run_rows"

local point_style = {}

local STANDARD_OUTPUT = 1

-- How many subjects a terminal gets without --top, so that the first does not scroll away.
local SUBJECTS_ON_TERMINAL = 30
local HISTOGRAMS_ON_TERMINAL = 5

---The keys and values that follow perf's, in -j and -x.
---@param row bs.ProgramRow
---@param flags table
---@return { [1]: string, [2]: any }[]
local function members_of(row, flags)
  local members = bs.lists.extend({ { "point", row.point }, { "key", row.key } }, run_rows.members(row))
  if flags.hist then
    bs.lists.extend(members, run_rows.quantile_members(row))
  end
  if flags.json then
    table.insert(members, { "keys", row.keys })
  end
  return members
end

---@param subjects bs.ProgramRow[][]
---@param most? integer
---@return bs.ProgramRow[]
local function rows_of(subjects, most)
  local rows = {}
  for index = 1, math.min(#subjects, most or #subjects) do
    bs.lists.extend(rows, subjects[index])
  end
  return rows
end

---@param rows bs.ProgramRow[]
---@return table<string, string> labels  for each point, its name without folders if that tells it from the others
---@return integer points
local function labels_of(rows)
  local labels, uses, points = {}, {}, 0
  for _, row in ipairs(rows) do
    if not labels[row.point] then
      local short = row.point:gsub("%f[%l](u%l+:)[^:]*/", "%1")
      labels[row.point], uses[short], points = short, (uses[short] or 0) + 1, points + 1
    end
  end
  for point, short in pairs(labels) do
    labels[point] = uses[short] == 1 and short or point
  end
  return labels, points
end

---@param flags table
---@return string
local function key_heading(flags)
  return flags.split
      and flags.by
      and ("%s, %s"):format(flags.by == "thread" and "comm, tid" or "cpu", flags.split)
    or flags.split
    or flags.by
    or ""
end

---@param rows bs.ProgramRow[]
---@param flags table
---@return bs.SubjectColumn[]  those that tell the rows apart
local function subject_columns(rows, flags)
  local labels, points = labels_of(rows)
  local columns = {}
  local function add(is_wanted, heading, cell)
    if is_wanted then
      table.insert(columns, { heading = heading, cell = cell })
    end
  end
  add(points > 1 or key_heading(flags) == "", "POINT", function(row)
    return labels[row.point]
  end)
  add(flags.cgroup[1] or flags.for_each_cgroup, "CGROUP", function(row)
    return row.cgroup or ""
  end)
  add(key_heading(flags) ~= "", key_heading(flags), function(row)
    return row:place() or (row.key == "" and '""') or row.key or ""
  end)
  return columns
end

---@param subjects bs.ProgramRow[][]
---@return bs.ProgramRow[][] that_ran
---@return string[] idle  the points that did not run at all
local function without_idle(subjects)
  local has_run = {}
  local that_ran = bs.lists.filter(subjects, function(rows)
    has_run[rows[1].point] = has_run[rows[1].point] or rows[1].runs > 0
    return rows[1].runs > 0
  end)
  local labels = labels_of(rows_of(subjects))
  return that_ran,
    bs.lists.map(bs.lists.sorted_keys(has_run), function(point)
      return not has_run[point] and labels[point] or nil
    end)
end

---A subject alone, or one with histograms, is printed as a program is. Otherwise each has one line.
---@param result bs.Counts
---@param context bs.RowContext
---@param flags table
---@return string[]
local function table_lines(result, context, flags)
  local rows = result:ranked().rows --[=[@as bs.ProgramRow[]]=]
  local subjects, columns = point_table.by_subject(rows), subject_columns(rows, flags)
  local is_alone = #subjects == 1 and key_heading(flags) == ""
  local idle = {}
  if not is_alone then
    subjects, idle = without_idle(subjects)
  end
  local on_terminal = flags.hist and HISTOGRAMS_ON_TERMINAL or SUBJECTS_ON_TERMINAL
  local most = flags.top or (context.is_terminal and on_terminal) or 0
  local shown = most > 0 and math.min(most, #subjects) or #subjects
  local lines = {}
  if is_alone or flags.hist then
    local ratios = result:ratios()
    for index, row in ipairs(rows_of(subjects, shown)) do
      local words = bs.lists.map(columns, function(column)
        return column.cell(row)
      end)
      context.ratio = ratios[row]
      lines[index] = run_rows.lines(row, table.concat(words, " "), context)
    end
  elseif shown > 0 then
    lines = point_table.lines(point_table.by_subject(rows_of(subjects, shown)), columns, context.time)
  end
  local omitted = {}
  for index = shown + 1, #subjects do
    table.insert(omitted, subjects[index][1])
  end
  local remarks = { point_table.line_on_the_rest(omitted) }
  if idle[1] or not subjects[1] then
    table.insert(remarks, idle[1] and "did not run: " .. bs.lists.some_of(idle) or "nothing ran")
  end
  for _, remark in ipairs(remarks) do
    local time = context.time and ("%16.9f"):format(context.time) or ""
    table.insert(lines, ("%s  %s"):format(time, bs.text.printable(remark)))
  end
  return lines
end

---@param flags table  with --at
---@param targets string  in words
---@return bs.StatStyle
function point_style.of(flags, targets)
  local cgroups = flags.for_each_cgroup or flags.cgroup[1] and table.concat(flags.cgroup, ",")
  targets = cgroups and ("cgroup(s) '%s'"):format(cgroups) or targets
  local title = ("'%s' in %s"):format(table.concat(flags.at, "', '"), targets)
  return {
    descriptor = STANDARD_OUTPUT,
    title = flags.where and ("%s, where %s"):format(title, flags.where) or title,
    rows = function(result)
      return rows_of(point_table.by_subject(result:ranked().rows), flags.top ~= 0 and flags.top or nil)
    end,
    lines = function(result, context)
      return table_lines(result, context, flags)
    end,
    extra = function(row)
      return members_of(row --[[@as bs.ProgramRow]], flags)
    end,
  }
end

return point_style
