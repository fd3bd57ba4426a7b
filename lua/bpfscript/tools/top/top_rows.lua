-- The rows of a snapshot: one for each program, or for each name or owner, filtered and in order.

local bs = require "bpfscript"
local cost_history = require "bpfscript.tools.top.cost_history"
local new_table = require "table.new"
local top_columns = require "bpfscript.tools.top.top_columns"
local top_maps = require "bpfscript.tools.top.top_maps"

local top_rows = {}

-- Room for those of an idle program. A table that grows is copied each time that it doubles.
local ROW_FIELDS = 16

---@class bs.TopRow: bs.TopRates, bs.TopMaps
---@field key integer|string  the same in every snapshot that is grouped alike
---@field name string
---@field type string
---@field ids integer[]  one, unless rows are grouped
---@field attach string
---@field owner string
---@field tail_calls boolean  the figures include the programs that it jumps to
---@field extensions boolean  they include the freplace programs that it holds
---@field estimate boolean  they are scaled from a burst
---@field mean_per_run? number  since measuring began
---@field history number[]  `cpu` in the latest intervals, oldest first

---@class bs.TopArrangement
---@field sort? string
---@field reverse? boolean
---@field filter? string
---@field by_name? boolean
---@field by_owner? boolean

---A description never changes, and lasts for many intervals.
---@type table<bs.Program, string>
local holders_in_words = setmetatable({}, { __mode = "k" })

---@param program bs.Program
---@return string  the processes that hold it, and its pins
local function holders_of(program)
  if not holders_in_words[program] then
    local processes = bs.lists.map(program.holders or {}, function(holder)
      return ("%s(%d)"):format(holder.comm, holder.pid)
    end)
    holders_in_words[program] = table.concat(bs.lists.extend(processes, program.pins or {}), ",")
  end
  return holders_in_words[program]
end

---@param program bs.Program
---@param arrangement bs.TopArrangement
---@return integer|string
local function key_of(program, arrangement)
  if arrangement.by_owner then
    return (program.owner or "") .. "\0" .. (arrangement.by_name and program:label() or "")
  end
  return arrangement.by_name and program:label() or program.id
end

---@param entries bs.ProgramCosts[]
---@param word_of fun(program: bs.Program): string
---@return string[]  each once, and none that is empty
local function words_of(entries, word_of)
  return bs.lists.unique(bs.lists.map(entries, function(entry)
    local word = word_of(entry.program)
    return word ~= "" and word or nil
  end))
end

---@param entries bs.ProgramCosts[]
---@param word_of fun(program: bs.Program): string
---@return string
local function joined(entries, word_of)
  return entries[2] and table.concat(words_of(entries, word_of), ",") or word_of(entries[1].program)
end

---@type table<string, fun(program: bs.Program): string>
local WORDS = {
  name = function(program)
    return program:label()
  end,
  type = function(program)
    return program.type
  end,
  attach = function(program)
    return program.attach
  end,
}

---@param entries bs.ProgramCosts[]
---@return string  the names of those that have cost most since the start
local function costliest_names(entries)
  local sorted = bs.lists.extend({}, entries)
  table.sort(sorted, function(one, other)
    if one.total.nanoseconds ~= other.total.nanoseconds then
      return one.total.nanoseconds > other.total.nanoseconds
    end
    return one.program.id < other.program.id
  end)
  return bs.lists.some_of(words_of(sorted, WORDS.name))
end

---The figures of an freplace program are part of its holder's, so a row that has both counts only the holder.
---@param entries bs.ProgramCosts[]
---@param ids integer[]  of those
---@return bs.ProgramCosts[]
local function outermost(entries, ids)
  local is_here = bs.lists.set(ids)
  return bs.lists.filter(entries, function(entry)
    return not bs.lists.filter(entry.program.extends, function(id)
      return is_here[id]
    end)[1]
  end)
end

---@param history bs.CostHistory
---@param entries bs.ProgramCosts[]
---@param interval integer?
---@param seconds number
---@return bs.TopRow  without its key, name and owner
local function make_row(history, entries, interval, seconds)
  local ids = { entries[1].program.id }
  for index = 2, #entries do
    ids[index] = entries[index].program.id
  end
  local counted = entries[2] and outermost(entries, ids) or entries
  local row = cost_history.rates_of(counted, interval, seconds, new_table(0, ROW_FIELDS)) --[[@as bs.TopRow]]
  row.ids = ids
  top_maps.add_to(row, entries, history.map_usages or {})
  row.type = joined(entries, WORDS.type)
  row.attach = joined(entries, WORDS.attach)
  for _, entry in ipairs(entries) do
    row.tail_calls = row.tail_calls or entry.program.tail_calls[1] ~= nil
    row.extensions = row.extensions or entry.program.extensions[1] ~= nil
    row.estimate = row.estimate or entry[interval and "estimate" or "any_estimate"] == true
  end
  if entries[2] or entries[1].total.runs > 0 then
    row.mean_per_run = cost_history.rates_of(counted, nil, seconds).per_run
  end
  row.history = history:shares(counted, top_columns.SPARKLINE)
  return row
end

---@param row bs.TopRow
---@param entries bs.ProgramCosts[]
---@param wanted string  in lower case
---@return boolean
local function matches(row, entries, wanted)
  local words = { table.concat(row.ids, ","), joined(entries, WORDS.name), row.type, row.attach, row.owner }
  return table.concat(words, "\n"):lower():find(wanted, 1, true) ~= nil
end

---@param rows bs.TopRow[]  in order of id
---@param arrangement bs.TopArrangement
---@return bs.TopRow[]
local function sorted(rows, arrangement)
  local field = bs.lists.filter(top_columns.ALL, function(column)
    return column.sort == (arrangement.sort or "cpu")
  end)[1].field
  local function key(row)
    if not field then
      return row.ids[1]
    end
    local value = row[field] or -1
    return type(value) == "number" and -value or value
  end
  -- Most rows are idle and tie with each other, so the first of those is sorted for them all.
  local distinct, tied = {}, {}
  for _, row in ipairs(rows) do
    local ties = row.runs == 0 and (not tied[1] or key(row) == key(tied[1]))
    if ties then
      tied[#tied + 1] = row
    end
    if not ties or not tied[2] then
      distinct[#distinct + 1] = row
    end
  end
  table.sort(distinct, function(a, b)
    if key(a) ~= key(b) then
      return key(a) < key(b)
    elseif a.runs ~= b.runs then
      return a.runs > b.runs
    end
    return a.ids[1] < b.ids[1]
  end)
  local all = {}
  for _, row in ipairs(distinct) do
    if row == tied[1] then
      bs.lists.extend(all, tied)
    else
      all[#all + 1] = row
    end
  end
  for index = 1, arrangement.reverse and #all / 2 or 0 do
    all[index], all[#all + 1 - index] = all[#all + 1 - index], all[index]
  end
  return all
end

---@param history bs.CostHistory
---@param arrangement bs.TopArrangement
---@param interval integer?  nil is the whole time
---@param seconds number  its length
---@return bs.TopRow[]
function top_rows.of(history, arrangement, interval, seconds)
  local keys, groups = {}, {}
  for _, id in ipairs(bs.lists.sorted_keys(history.programs)) do
    local entry = history.programs[id]
    local key = key_of(entry.program, arrangement)
    if groups[key] then
      table.insert(groups[key], entry)
    else
      groups[key] = { entry }
      table.insert(keys, key)
    end
  end
  local wanted, rows = (arrangement.filter or ""):lower(), {}
  for _, key in ipairs(keys) do
    local entries = groups[key]
    local row = make_row(history, entries, interval, seconds)
    row.key = key
    if arrangement.by_owner then
      row.name, row.owner = costliest_names(entries), entries[1].program.owner or ""
    else
      row.name, row.owner = entries[1].program:label(), joined(entries, holders_of)
    end
    if wanted == "" or matches(row, entries, wanted) then
      table.insert(rows, row)
    end
  end
  return sorted(rows, arrangement)
end

return top_rows
