-- Adds samples up by their stacks. C does that, so that only the groups that are shown become Lua values.

local core_grouping = require "bpfscript.core.grouping"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local new_table = require "table.new"
local rows = require "bpfscript.profile.rows"

local stack_groups = {}

-- A million rows with their keys and stacks would take a gigabyte, so those of a longer list are filled when read.
local MOST_WHOLE_ROWS = 100000

---@class bs.StackGroupOptions
---@field label_key? fun(labels: core.LabelSums): string|false|nil  a further key; samples without one are left out
---@field divisors? { before: number, after: number }  of the sides, if the table holds a difference

---@param samples core.SampleTable
---@param label_key fun(labels: core.LabelSums): string|false|nil
---@return table<integer, integer>  by the id of labels, the rank of their key
local function ranks_of_labels(samples, label_key)
  local keys, ranks = {}, {}
  for _, labels in ipairs(samples:by_labels()) do
    local key = label_key(labels)
    if key then
      keys[labels.id], ranks[key] = key, 0
    end
  end
  for rank, key in ipairs(lists.sorted_keys(ranks)) do
    ranks[key] = rank
  end
  for id, key in pairs(keys) do
    keys[id] = ranks[key]
  end
  return keys
end

---@param samples core.SampleTable
---@param by core.StackKey
---@param options? bs.StackGroupOptions
---@return core.Grouping  it may be large, so call its `close` or `leave_open`
function stack_groups.new(samples, by, options)
  local label_key, divisors = options and options.label_key, options and options.divisors or {}
  local ranks = label_key and ranks_of_labels(samples, label_key)
  return core_grouping.new(samples, by, ranks, divisors.before, divisors.after)
end

---@param grouping core.Grouping
---@param count? integer  all unless given
---@param keeps_order? boolean  among equal groups, which are otherwise ordered by their keys
---@return integer[] ids
function stack_groups.largest(grouping, count, keeps_order)
  return grouping:largest(math.min(rows.check_count(count or grouping:size()), grouping:size()), keeps_order)
end

---Gives a group all its figures but its share.
---@param group table
---@param grouping core.Grouping
---@param id integer
function stack_groups.fill_figures(group, grouping, id)
  local total, count, longest, estimated = grouping:sums(id)
  group.total, group.samples = total, count
  -- Even a nil takes a slot, and there can be a million rows.
  if longest ~= 0 then
    group.longest = longest
  end
  if estimated then
    group.estimated = true
  end
end

---@alias bs.FillFigures fun(row: table, grouping: core.Grouping, id: integer)

---What fills the rows of one list. It is also the metatable of those that are not whole yet.
---@class bs.RowSource
---@field samples core.SampleTable
---@field grouping core.Grouping
---@field by core.StackKey
---@field fill_figures bs.FillFigures
---@field frames table
---@field ids? table<table, integer>  by row; negated once it has its figures

---@param row table
---@param source bs.RowSource
---@param id integer
local function fill_key(row, source, id)
  local sample, frame = source.grouping:origin(id)
  if source.by == "stack" then
    row.stack = model.frames(source.samples:sample(sample, source.frames))
    row.key = model.stack_key(row.stack)
  else
    row.key = source.grouping:text(id)
  end
  if source.by == "line" and frame then
    row.source = source.samples:frame(frame).source
  end
end

---@param row table
---@param field string
---@return any
local function fill_when_read(row, field)
  local source = getmetatable(row)
  local id = source.ids[row]
  if id > 0 then
    source.ids[row] = -id
    source.fill_figures(row, source.grouping, id)
  end
  if field == "key" or field == "stack" then
    fill_key(setmetatable(row, nil), source, math.abs(id))
  end
  return rawget(row, field)
end

---@param samples core.SampleTable
---@param by core.StackKey  one of Profile:group's
---@param how { count: integer?, divisors: table?, fill_figures: bs.FillFigures }
---@return table[] list  the largest first
---@return integer omitted
function stack_groups.rows(samples, by, how)
  local grouping = stack_groups.new(samples, by, { divisors = how.divisors })
  -- Stacks of equal weight stay in the profile's order: there are many, and their keys are slow to compare.
  local list = stack_groups.largest(grouping, how.count, by == "stack" and not how.divisors) --[=[@as any[]]=]
  local omitted = grouping:size() - #list
  local source =
    { samples = samples, grouping = grouping, by = by, fill_figures = how.fill_figures, frames = {} }
  if by == "stack" and #list > MOST_WHOLE_ROWS then
    source.__index, source.ids = fill_when_read, new_table(0, #list)
    for index, id in ipairs(list) do
      list[index] = setmetatable({}, source)
      source.ids[list[index]] = id
    end
    grouping:leave_open()
    return list, omitted
  end
  for index, id in ipairs(list) do
    list[index] = {}
    how.fill_figures(list[index], grouping, id)
    fill_key(list[index], source, id)
  end
  grouping:close()
  return list, omitted
end

return stack_groups
