-- Profile:slowest: the kept spans as rows, for a table or for JSON.

local fitted_table = require "bpfscript.profile.fitted_table"
local json = require "bpfscript.util.json"
local keys = require "bpfscript.profile.keys"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local rows = require "bpfscript.profile.rows"
local spans = require "bpfscript.profile.spans"
local tables = require "bpfscript.profile.tables"
local text = require "bpfscript.util.text"
local timestamps = require "bpfscript.profile.timestamps"

local span_rows = {}

---@class bs.SpanRows: bs.Rows
---@field [integer] bs.Span

local ORDER = {}
for name in
  ("span label time total running runnable blocked comm pid tid host causes bpf programs stacks"):gmatch "%S+"
do
  table.insert(ORDER, name)
end

local LABEL_COLUMNS = 60
-- The table names a BPF program if it has this share of a span.
local LEAST_PROGRAM_SHARE = 0.05

---@param span bs.Span
---@return string?  its largest cause with its share, unless it ran for longer than that
function span_rows.main_cause(span)
  local main = span.causes[1]
  if main and main.total > span.running then
    return ("%s %s"):format(text.percent(model.share(main.total, span.total)), main.cause)
  end
end

---@param shown bs.Span[]
---@param is_narrow boolean  the thread then goes in the last column
---@return string[] headings
---@return table[] lines
local function cells_of(shown, is_narrow)
  local headings = lists.extend(
    { ">SPAN", "BEGAN", ">TOTAL", ">RUNNING", ">RUNNABLE", ">BLOCKED" },
    is_narrow and { "THREAD, LABEL AND MAIN CAUSE" } or { ">TID", "THREAD", "LABEL AND MAIN CAUSE" }
  )
  local lines = {}
  for _, span in ipairs(shown) do
    local line = { span.span, timestamps.text(span.time) }
    lists.extend(line, lists.map({ span.total, span.running, span.runnable, span.blocked }, text.time))
    local label = text.cut(text.printable(span.label or model.NONE), LABEL_COLUMNS)
    local rest = is_narrow and { ("%s  %s"):format(keys.thread_name(span), label) }
      or { span.tid, span.comm, label }
    table.insert(lines, lists.extend(line, rest))
    local cause = span_rows.main_cause(span)
    if cause then
      table.insert(lines, { [#headings] = "  " .. cause })
    end
    local program = span.programs[1]
    local share = program and model.share(program.total, span.total) or 0
    if share >= LEAST_PROGRAM_SHARE then
      local words = ("  %s in BPF program %s"):format(text.percent(share), program.program)
      local place = program.lines[1].line
      table.insert(
        lines,
        { [#headings] = place == model.NONE and words or ("%s, most at %s"):format(words, place) }
      )
    end
  end
  return headings, lines
end

---@param shown bs.Span[]
---@param options bs.TextOptions
---@return string
local function render(shown, options)
  local headings, lines = cells_of(shown, false)
  if options.columns and fitted_table.room(headings, lines, options) < 0 then
    headings, lines = cells_of(shown, true)
  end
  return fitted_table.of(headings, lines, options)
end

---One pass serves all spans, where a profile of each would take a pass of its own.
---@param index bs.SpanIndex
---@return table<integer, table[]>  by span
local function stacks_by_span(index)
  local stacks = model.memo(function()
    return {}
  end)
  for sample in tables.each(index.samples) do
    if sample.span then
      local stack = model.stack_key(sample.stack)
      table.insert(
        stacks[sample.span],
        { stack = stack, state = sample.state, cause = sample.cause, total = sample.total }
      )
    end
  end
  return stacks
end

---@param stacks table[]
---@return table[]  with equal ones added up, the largest first
local function summed(stacks)
  local sums, by_key = {}, {}
  for _, stack in ipairs(stacks) do
    local key = ("%s\0%s\0%s"):format(stack.stack, stack.state, stack.cause)
    if by_key[key] then
      by_key[key].total = by_key[key].total + stack.total
    else
      by_key[key] = lists.copy(stack)
      table.insert(sums, by_key[key])
    end
  end
  return rows.first(sums, nil, function(a, b)
    return a.total > b.total or (a.total == b.total and a.stack < b.stack)
  end)
end

---@param index bs.SpanIndex
---@param count integer?
---@return bs.Span[]  the slowest first
---@return integer omitted
function span_rows.slowest(index, count)
  local all = spans.list(index)
  local shown = rows.first(all, count, function(a, b)
    return a.total > b.total
  end)
  return shown, #all - #shown
end

---@param profile bs.Profile
---@param count integer?
---@return bs.SpanRows  the slowest first
function span_rows.of(profile, count)
  local index, stacks = spans.index(profile), nil
  local shown, omitted = span_rows.slowest(index, count)
  local function as_json(span)
    stacks = stacks or stacks_by_span(index)
    local object, own = lists.copy(span), {}
    for _, member in ipairs(spans.members(index, span.span)) do
      lists.extend(own, stacks[member])
    end
    object.time, object.profile, object.stacks = json.fixed(span.time, 6), nil, summed(own)
    object.bpf, object.programs = span.bpf, span.programs
    return object
  end
  return rows.new(shown, {
    by = "span",
    fields = ORDER,
    object = as_json,
    render = render,
    empty = "no slow spans",
    omitted = omitted,
  })
end

return span_rows
