-- The time that spans spent in BPF programs, by program and line.

local fitted_table = require "bpfscript.profile.fitted_table"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local rows = require "bpfscript.profile.rows"
local table_views = require "bpfscript.core.table_views"
local tables = require "bpfscript.profile.tables"
local text = require "bpfscript.util.text"

local span_programs = {}

local LINES_SHOWN = 3
-- A summary leaves out the programs, if together they have less than this share of its time.
local LEAST_SHARE = 0.01

---@class bs.SpanLine
---@field line string  "FILE:NUMBER", or "[none]" without BTF
---@field source? string
---@field total number

---@class bs.SpanProgram
---@field program string
---@field total number
---@field lines bs.SpanLine[]  the largest first

---@alias bs.ProgramSample { frame: bs.Frame, total: number }

---Our own probes are left out: they are there only while the span is recorded.
---@param frame bs.Frame
---@return boolean
local function is_in_program(frame)
  return frame.kind == "bpf" and not (frame.program or frame.name):find "^bpfscript_"
end

---Time in a helper belongs to the line that called it.
---@param samples core.SampleTable
---@return table<integer, bs.ProgramSample[]>  by span
function span_programs.samples(samples)
  local by_span = {}
  for sample in
    tables.each(table_views.select(samples, "frames", tables.frames_where(samples, is_in_program)))
  do
    local frames = lists.filter(sample.stack, is_in_program)
    if sample.span and frames[1] then
      by_span[sample.span] = by_span[sample.span] or {}
      table.insert(by_span[sample.span], { frame = frames[#frames], total = sample.total })
    end
  end
  return by_span
end

---@param by_key table<string, { total: number }>
---@return any[]
local function largest_first(by_key)
  local keys = rows.first(lists.sorted_keys(by_key), nil, function(a, b)
    return by_key[a].total > by_key[b].total or (by_key[a].total == by_key[b].total and a < b)
  end)
  return lists.map(keys, function(key)
    return by_key[key]
  end)
end

---@param samples bs.ProgramSample[]
---@return bs.SpanProgram[] programs  the largest first
---@return number total
function span_programs.sum(samples)
  local programs, all = {}, 0
  for _, sample in ipairs(samples) do
    local frame = sample.frame
    local name = frame.program or frame.name
    local place = frame.file and frame.line and ("%s:%d"):format(frame.file, frame.line) or model.NONE
    local program = programs[name] or { program = name, total = 0, lines = {} }
    local line = program.lines[place] or { line = place, source = frame.source, total = 0 }
    programs[name], program.lines[place] = program, line
    all, program.total, line.total =
      all + sample.total, program.total + sample.total, line.total + sample.total
  end
  for _, program in pairs(programs) do
    program.lines = largest_first(program.lines)
  end
  return largest_first(programs), all
end

---@param profile bs.Profile  of spans
---@param options bs.SummaryOptions
---@return string?  a part of its summary
function span_programs.summary(profile, options)
  local samples = {}
  for _, of_span in pairs(span_programs.samples(tables.summed(profile))) do
    lists.extend(samples, of_span)
  end
  local programs, total = span_programs.sum(samples)
  if model.share(total, profile.total) < LEAST_SHARE then
    return nil
  end
  local lines, shown = {}, math.min(#programs, options.count)
  local function add(part, words)
    table.insert(
      lines,
      { text.time(part.total), text.percent(model.share(part.total, profile.total)), words }
    )
  end
  for index = 1, shown do
    add(programs[index], programs[index].program)
    for _, line in ipairs { unpack(programs[index].lines, 1, LINES_SHOWN) } do
      add(line, ("  %s  %s"):format(line.line, (line.source or ""):match "%S.*" or ""))
    end
  end
  local listing = fitted_table.of({ ">TIME", ">SHARE", "PROGRAM AND LINE" }, lines, options)
  return "In BPF programs\n" .. listing .. rows.more(#programs - shown)
end

return span_programs
