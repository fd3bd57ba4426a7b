-- Profile:spans: the slow spans that a recording has kept. It is also their kind of extra record.

local extras = require "bpfscript.profile.extras"
local keys = require "bpfscript.profile.keys"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local rows = require "bpfscript.profile.rows"
local span_programs = require "bpfscript.profile.span_programs"
local table_views = require "bpfscript.core.table_views"
local tables = require "bpfscript.profile.tables"

local spans = {}

spans.shape = {
  span = "number",
  label = "string?",
  comm = "string",
  pid = "number",
  tid = "number",
  time = "number",
  running = "number",
  runnable = "number",
  blocked = "number",
  nested = "number?", -- the time of the slow spans inside it
}

---@class bs.SpanCause
---@field cause string
---@field total number
---@field holder? bs.CauseHolder

---Times are in nanoseconds, and include those of the spans inside it.
---@class bs.Span
---@field span integer  its number, which its samples and long waits have
---@field label? string
---@field comm string
---@field pid integer
---@field tid integer
---@field host? string
---@field time number  when it began, in seconds since 1970
---@field total number
---@field running number
---@field runnable number
---@field blocked number
---@field causes bs.SpanCause[]  the largest first
---@field profile bs.Profile  its time by stack; made when it is first looked up, as are the next two
---@field bpf number  its time in BPF programs
---@field programs bs.SpanProgram[]  the largest first

---A span stays while any of its samples does.
---@param records table[]
---@param kept bs.Profile
---@return table[]
function spans.filter(records, kept)
  local has_samples = {}
  for _, labels in ipairs(tables.by_labels(kept)) do
    has_samples[labels.span or 0] = true
  end
  return lists.filter(records, function(record)
    return has_samples[record.span]
  end)
end

---@param record table
---@return number
local function total_of(record)
  return record.running + record.runnable + record.blocked
end

---Spans are numbered as they end, so those inside one are the latest of its thread before it.
---@param records table[]
---@return table<integer, integer[]>  by number: the slow spans directly inside it
local function find_nested(records)
  local inside, ended = {}, model.memo(function()
    return {}
  end)
  local by_number = rows.first(records, nil, function(a, b)
    return a.span < b.span
  end)
  for _, record in ipairs(by_number) do
    local earlier, numbers = ended[keys.identity(record.tid, record.host)], {}
    local last = record.nested and earlier[#earlier]
    -- The middle, since each read of a recording relates the clocks anew.
    while
      last
      and math.abs(last.time + total_of(last) / 2e9 - record.time - total_of(record) / 2e9)
        < total_of(record) / 2e9
    do
      table.insert(numbers, table.remove(earlier).span)
      last = earlier[#earlier]
    end
    inside[record.span] = numbers
    table.insert(earlier, record)
  end
  return inside
end

---@param inside table<integer, integer[]>
---@param number integer
---@return integer[]  that number, and those of all the slow spans inside it
local function with_nested(inside, number)
  local numbers, index = { number }, 1
  while numbers[index] do
    lists.extend(numbers, inside[numbers[index]])
    index = index + 1
  end
  return numbers
end

---@param label_sums core.LabelSums[]
---@return bs.SpanCause[]
local function causes_in(label_sums)
  local causes, by_text = {}, {}
  for _, sum in ipairs(label_sums) do
    if sum.cause and not by_text[sum.cause] then
      by_text[sum.cause] = { cause = sum.cause, total = 0, holder = sum.holder }
      table.insert(causes, by_text[sum.cause])
    end
    if sum.cause then
      by_text[sum.cause].total = by_text[sum.cause].total + sum.total
    end
  end
  return rows.first(causes, nil, function(a, b)
    return a.total > b.total or (a.total == b.total and a.cause < b.cause)
  end)
end

---What the spans of one profile share.
---@class bs.SpanIndex
---@field profile bs.Profile
---@field samples core.SampleTable
---@field inside table<integer, integer[]>
---@field labels table<integer, core.LabelSums[]>  by span
---@field in_programs? table<integer, bs.ProgramSample[]>  by span, once a span was asked for them

---@param profile bs.Profile
---@return bs.SpanIndex
function spans.index(profile)
  local samples, labels = tables.summed(profile), model.memo(function()
    return {}
  end)
  for _, sum in ipairs(samples:by_labels()) do
    table.insert(labels[sum.span or 0], sum)
  end
  local inside = find_nested(extras.of(profile, "span"))
  return { profile = profile, samples = samples, labels = labels, inside = inside }
end

---@param index bs.SpanIndex
---@param number integer
---@return integer[]  the spans whose samples are that span's
function spans.members(index, number)
  return with_nested(index.inside, number)
end

---@param index bs.SpanIndex
---@param number integer
---@return core.LabelSums[]
local function labels_of(index, number)
  local all = {}
  for _, member in ipairs(spans.members(index, number)) do
    lists.extend(all, index.labels[member])
  end
  return all
end

---@param index bs.SpanIndex
---@param span bs.Span
---@return bs.Profile
local function profile_of(index, span)
  local ids = lists.map(labels_of(index, span.span), function(labels)
    return labels.id
  end)
  local is_member = lists.set(spans.members(index, span.span))
  local waits = lists.filter(index.profile.wait_list, function(wait)
    return is_member[wait.span]
  end)
  local about = lists.copy(index.profile)
  about.window, about.extras = { start = span.time, length = span.total }, nil
  local samples = table_views.select(index.samples, "labels", ids)
  return require("bpfscript.profile").from_tables(about, { samples }, waits)
end

---@param index bs.SpanIndex
---@param number integer
---@return bs.SpanProgram[] programs
---@return number total
local function programs_of(index, number)
  index.in_programs = index.in_programs or span_programs.samples(index.samples)
  local samples = {}
  for _, member in ipairs(spans.members(index, number)) do
    lists.extend(samples, index.in_programs[member] or {})
  end
  return span_programs.sum(samples)
end

---@param index bs.SpanIndex
---@return bs.Span[]  earliest first
function spans.list(index)
  local lazy = {}
  function lazy.__index(span, key)
    if key == "profile" then
      span.profile = profile_of(index, span)
    elseif key == "programs" or key == "bpf" then
      span.programs, span.bpf = programs_of(index, span.span)
    end
    return rawget(span, key)
  end
  local list = lists.map(extras.of(index.profile, "span"), function(record)
    local span = lists.copy(record)
    span.total, span.nested = total_of(record), nil
    span.causes = causes_in(labels_of(index, record.span))
    return setmetatable(span, lazy)
  end)
  return rows.first(list, nil, function(a, b)
    return a.time < b.time
  end)
end

return spans
