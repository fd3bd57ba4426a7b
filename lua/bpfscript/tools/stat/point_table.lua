-- The table in which each probe point, key or payer has one line, and each event has columns.

local bs = require "bpfscript"
local run_rows = require "bpfscript.tools.stat.run_rows"

local point_table = {}

---@class bs.SubjectColumn
---@field heading string
---@field cell fun(row: bs.ProgramRow): string

---What the rows of all subjects have between them.
---@class bs.TableContents
---@field events string[]
---@field has_lost boolean
---@field has_variance boolean
---@field remarks string[]

---@param row bs.ProgramRow
---@return string?  what its cells cannot say
local function remark_on(row)
  if row.value and row.running < row.enabled * 0.9999 then
    return row.event .. " was counted for a part of the time, and is scaled up"
  end
end

---@param subjects bs.ProgramRow[][]
---@return bs.TableContents
local function contents_of(subjects)
  local contents = { events = {}, remarks = {}, has_lost = false, has_variance = false }
  for _, rows in ipairs(subjects) do
    for _, row in ipairs(rows) do
      if row.status ~= "not supported" and not run_rows.is_of_runs(row) then
        table.insert(contents.events, row.event)
      end
      contents.remarks[#contents.remarks + 1] = remark_on(row)
      contents.has_lost = contents.has_lost or row.lost > 0
      contents.has_variance = contents.has_variance or row.variance ~= nil
    end
  end
  contents.events, contents.remarks = bs.lists.unique(contents.events), bs.lists.unique(contents.remarks)
  return contents
end

---@param row bs.ProgramRow?
---@return string total
---@return string per_run
local function figures_of(row)
  if not row then
    return "", ""
  elseif not row.value then
    return row:amount(), ""
  end
  return run_rows.is_time(row) and bs.text.time(row.value) or row:amount(), run_rows.cost(row, row.per_run, 1)
end

---@param rows bs.ProgramRow[]  of one subject
---@param contents bs.TableContents
---@return { [1]: string, [2]: string }[]  a heading and a cell for each column
local function figure_cells(rows, contents)
  local cells, by_event = { { "RUNS", bs.text.number(rows[1].runs) } }, {}
  local function add_variance(row)
    if contents.has_variance then
      table.insert(cells, { "+-", row and row.variance and bs.text.percent(row.variance) or "" })
    end
  end
  for _, row in ipairs(rows) do
    by_event[row.event] = row
  end
  if not contents.events[1] then
    add_variance(rows[1])
  end
  if contents.has_lost then
    table.insert(cells, { "LOST", bs.text.number(math.ceil(rows[1].lost)) })
  end
  for _, event in ipairs(contents.events) do
    local total, per_run = figures_of(by_event[event])
    table.insert(cells, { event, total })
    add_variance(by_event[event])
    table.insert(cells, { "PER RUN", per_run })
  end
  return cells
end

---@param subjects bs.ProgramRow[][]  the rows of each
---@param columns bs.SubjectColumn[]  which come last, since a long key would push the figures out of sight
---@param time? number  of the interval
---@return string[]
function point_table.lines(subjects, columns, time)
  local contents, headings, lines = contents_of(subjects), {}, {}
  for index, rows in ipairs(subjects) do
    local cells = figure_cells(rows, contents)
    table.insert(cells, 1, { time and "TIME" or "", time and ("%16.9f"):format(time) or "" })
    lines[index] = {}
    for position, cell in ipairs(cells) do
      headings[position], lines[index][position] = ">" .. cell[1], cell[2]
    end
    for position, column in ipairs(columns) do
      headings[#cells + position], lines[index][#cells + position] = column.heading, column.cell(rows[1])
    end
  end
  local written = { bs.text.table(headings, lines) }
  for _, remark in ipairs(contents.remarks) do
    table.insert(written, "  # " .. bs.text.printable(remark))
  end
  return written
end

---@param rows bs.ProgramRow[]  ranked
---@return bs.ProgramRow[][]  the rows of each subject
function point_table.by_subject(rows)
  local subjects, last = {}, nil
  for _, row in ipairs(rows) do
    local subject = row:subject()
    if subject ~= last then
      subjects[#subjects + 1], last = {}, subject
    end
    table.insert(subjects[#subjects], row)
  end
  return subjects
end

---@param omitted bs.ProgramRow[]  one row of each subject
---@return string?
function point_table.line_on_the_rest(omitted)
  local runs = 0
  for _, row in ipairs(omitted) do
    runs = runs + row.runs
  end
  if omitted[1] then
    local line = "and %s more, with %s; --top 0 shows all"
    return line:format(bs.text.number(#omitted), bs.text.plural(math.ceil(runs), "run"))
  end
end

return point_table
