-- Prints results as perf stat does: the output, the heading and footer around the rows, and the notes.

local bs = require "bpfscript"
local row_formats = require "bpfscript.tools.stat.row_formats"

local printer = {}

local STANDARD_ERROR = 2
local INTERVALS_PER_HEADING = 25

---@class bs.StatStyle
---@field descriptor? integer  where results go without -o; standard error unless given
---@field title? string  what follows "Performance counter stats for"
---@field table? fun(row: bs.CountRow, context: bs.RowContext): string  in place of perf's line for a row
---@field lines? fun(result: bs.Counts, context: bs.RowContext): string[]  in place of all the table's rows
---@field rows? fun(result: bs.Counts): bs.CountRow[]  those to print, in order
---@field extra? fun(row: bs.CountRow): { [1]: string, [2]: any }[]  keys and values after perf's, in -j and -x

local STYLE = {
  descriptor = "integer",
  title = "string",
  table = "function",
  lines = "function",
  rows = "function",
  extra = "function",
}

---@class bs.StatPrinter
---@field output bs.Output
---@field package flags table
---@field package style bs.StatStyle
---@field package format fun(row: bs.CountRow, context: bs.RowContext): string
---@field package rows_only boolean  a parser reads standard error
---@field package preamble? string
---@field package time number
---@field package intervals integer
---@field package said table<string, boolean>
local Printer = {}
Printer.__index = Printer

function Printer:__tostring()
  return "perf stat's " .. tostring(self.output)
end

---@param flags table
---@return boolean
local function wants_big_numbers(flags)
  for _, name in ipairs { "LC_ALL", "LC_NUMERIC", "LANG" } do
    local locale = os.getenv(name) or ""
    if locale ~= "" and not flags.big_num and not flags.no_big_num then
      return not (locale == "POSIX" or locale:find "^C%f[%W]")
    end
  end
  return flags.big_num and not flags.no_big_num
end

---@param flags table
---@return string title
---@return boolean? is_command
local function title_of(flags)
  local chosen = bs.script.targets(flags)
  if chosen.pid then
    return ("process id '%s'"):format(table.concat(chosen.pid, ","))
  elseif chosen.tid then
    return ("thread id '%s'"):format(table.concat(chosen.tid, ","))
  elseif flags.cpu then
    return ("'CPU(s) %s'"):format(flags.cpu)
  elseif flags.command and not (chosen.cpus or chosen.cgroup or flags.for_each_cgroup) then
    return ("'%s'"):format(table.concat(flags.command, " ")), true
  end
  return "'system wide'"
end

---Each event's threads, the busiest first. Of a whole machine's threads, the idle are left out.
---@param rows bs.CountRow[]
---@param flags table
---@return bs.CountRow[]
local function rank_threads(rows, flags)
  local whole_machine = not (flags.pid[1] or flags.tid[1])
    and (flags.all_cpus or flags.cpu or not flags.command)
  local position, block = {}, {}
  for index, row in ipairs(rows) do
    local previous = rows[index - 1]
    position[row], block[row] = index, index
    if previous and previous.event == row.event then
      block[row] = block[previous]
    end
  end
  local ranked = bs.lists.filter(rows, function(row)
    return not (whole_machine and (row.tid or 0) > 0) or (row.value or 0) > 0
  end)
  table.sort(ranked, function(a, b)
    if block[a] == block[b] and a.value ~= b.value then
      return (a.value or -1) > (b.value or -1)
    end
    return position[a] < position[b]
  end)
  return ranked
end

---@param self bs.StatPrinter
---@param result bs.Counts
---@param context bs.RowContext
---@return string[]
local function lines_of(self, result, context)
  local flags, style = self.flags, self.style
  context.is_terminal = self.output.is_terminal
  context.separator = flags.field_separator
  context.big_numbers = wants_big_numbers(flags)
  if self.format == row_formats.table and style.lines then
    return style.lines(result, context)
  end
  local format = self.format == row_formats.table and style.table or self.format
  local rows, ratios = result.rows, result:ratios()
  if style.rows then
    rows = style.rows(result)
  elseif flags.by == "thread" then
    rows = rank_threads(rows, flags)
  end
  return bs.lists.map(rows, function(row)
    context.ratio = ratios[row]
    context.extra = style.extra and style.extra(row)
    return format(row, context)
  end)
end

---@param self bs.StatPrinter
---@param result bs.Counts
---@param child bs.Child?
local function print_notes(self, result, child)
  local function once(message)
    if not self.said[message] then
      self.said[message] = true
      bs.script.note(message)
    end
  end
  if bs.script.verbose then
    for _, row in ipairs(result.rows) do
      local how = row.status == "not supported" and row.reason or "method " .. row.method
      once(("%s: %s"):format(row.event, how))
    end
  end
  -- A row of JSON says by itself that it is incomplete.
  if not (self.rows_only and self.flags.json) then
    for _, warning in ipairs(result.warnings) do
      once(warning)
    end
  end
  for _, note in ipairs(result.notes) do
    -- The rows of a removed cgroup lack nothing, but a parser's user must learn why they stop.
    if bs.script.verbose or not self.rows_only or note:find "^cgroup .* was removed" then
      once(note)
    end
  end
  if child and child.note and (bs.script.verbose or not self.rows_only or self.output.is_terminal) then
    once(child.note)
  end
end

---@param self bs.StatPrinter
---@param lines string[]
local function write(self, lines)
  self.output:write(self.preamble or "", table.concat(lines, "\n"), lines[1] and "\n" or "")
  self.preamble = nil
end

---@param delta bs.Counts  of the interval that has just ended
function Printer:interval(delta)
  bs.check.self(self, Printer, "printer")
  self.time = self.time + bs.check.type(delta, "table", "printer:interval").seconds
  local lines = lines_of(self, delta, { time = self.time })
  local has_perfs_columns = self.format == row_formats.table and not self.style.lines
  if has_perfs_columns and self.intervals % INTERVALS_PER_HEADING == 0 and delta.rows[1] then
    table.insert(lines, 1, row_formats.interval_heading(delta.rows[1]))
  end
  self.intervals = self.intervals + 1
  write(self, lines)
  print_notes(self, delta)
end

---@param result bs.Counts
---@param child bs.Child?
---@return string[]
local function footer(result, child)
  local seconds, variance = result.seconds, result.variance
  if variance then
    -- Three significant digits of the error.
    local decimals = math.max(2, math.min(9, 2 - math.floor(math.log10(seconds * variance))))
    local format = ("%%18.%df +- %%.%df seconds time elapsed  ( +-%%6.2f%%%% )"):format(decimals, decimals)
    return { "", format:format(seconds, seconds * variance, variance * 100), "" }
  end
  local lines = { "", ("%18.9f seconds time elapsed"):format(seconds), "" }
  if child and child.user_seconds then
    local user, system = child.user_seconds, child.system_seconds
    bs.lists.extend(
      lines,
      { ("%18.9f seconds user"):format(user), ("%18.9f seconds sys"):format(system), "", "" }
    )
  end
  return lines
end

---Prints the whole measurement; after intervals, only with --summary.
---@param result bs.Counts
---@param child? bs.Child  that is closed, for its user and system time and its note
function Printer:total(result, child)
  bs.check.self(self, Printer, "printer")
  bs.check.type(result, "table", "printer:total")
  local flags = self.flags
  if not flags.interval or flags.summary then
    local lines = lines_of(self, result, { summary = flags.summary and not flags.no_csv_summary })
    if self.format == row_formats.table then
      local title, is_command = self.style.title, nil
      if not title then
        title, is_command = title_of(flags)
      end
      local repeats = result.repeats and (" (%d runs)"):format(result.repeats) or ""
      local heading = (" Performance counter stats for %s%s:"):format(bs.text.printable(title), repeats)
      -- The one row of -n would repeat the footer.
      local is_only_time = flags.null and not flags.event[1]
      lines = is_only_time and { "", heading } or bs.lists.extend({ "", heading, "" }, lines)
      bs.lists.extend(lines, footer(result, is_command and child or nil))
    end
    write(self, lines)
  end
  print_notes(self, result, child)
end

function Printer:close()
  bs.check.self(self, Printer, "printer")
  self.output:close()
end

function Printer:discard()
  bs.check.self(self, Printer, "printer")
  self.output:discard()
end

---@param flags table
---@param style? bs.StatStyle
---@return bs.StatPrinter
function printer.open(flags, style)
  bs.check.type(flags, "table", "bs.stat.printer")
  if not style and flags.prog and (flags.prog[1] or flags.bpf_prog[1]) then
    style = require("bpfscript.tools.stat.program_style").of(flags)
  elseif not style and flags.at and flags.at[1] then
    style = require("bpfscript.tools.stat.point_style").of(flags, (title_of(flags)))
  end
  style = bs.check.options(style, STYLE, "bs.stat.printer")
  local target, preamble = style.descriptor or STANDARD_ERROR, nil
  if flags.output and flags.output ~= "-" then
    target = flags.output
    if not flags.json then
      preamble = ("# started on %s\n\n"):format(os.date "%a %b %e %H:%M:%S %Y")
    end
  elseif flags.log_fd and flags.log_fd ~= 0 then
    target = flags.log_fd
  end
  local format = row_formats.table
  if flags.json then
    format = require("bpfscript.tools.stat.json_row").format
  elseif flags.field_separator then
    format = require("bpfscript.tools.stat.csv_row").format
  end
  return setmetatable({
    output = bs.output(target, { live = true, append = flags.append }),
    flags = flags,
    style = style,
    format = format,
    rows_only = format ~= row_formats.table and target == STANDARD_ERROR,
    preamble = preamble,
    time = 0,
    intervals = 0,
    said = {},
  }, Printer)
end

return printer
