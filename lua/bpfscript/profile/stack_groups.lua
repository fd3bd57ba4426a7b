-- Adds samples up by their stacks. C does that, so that only the groups that are shown become Lua values.

local core_grouping = require "bpfscript.core.grouping"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local new_table = require "table.new"
local rows = require "bpfscript.profile.rows"

local stack_groups = {}

-- The keys and stacks of a million rows would take most of a gigabyte, so later rows get theirs when they are read.
local WHOLE_ROWS = 10000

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

---@param grouping core.Grouping
---@param id integer
---@return bs.Group  without its key and share
function stack_groups.figures(grouping, id)
  local total, count, longest, estimated = grouping:sums(id)
  local group = { total = total, share = 0, samples = count }
  -- Even a nil takes a slot, and there can be a million rows.
  if longest ~= 0 then
    group.longest = longest
  end
  if estimated then
    group.estimated = true
  end
  return group
end

---The metatable of the rows that have no key and stack yet.
---@class bs.UnfilledRows
---@field samples core.SampleTable
---@field frames table
---@field sample_ids table<table, integer>  by row

---@param row table
---@param source bs.UnfilledRows
---@param sample_id integer
local function give_stack(row, source, sample_id)
  row.stack = model.frames(source.samples:sample(sample_id, source.frames))
  row.key = model.stack_key(row.stack)
end

---@param row table
---@param field string
---@return any
local function fill_when_read(row, field)
  if field == "key" or field == "stack" then
    local source = getmetatable(row)
    give_stack(setmetatable(row, nil), source, source.sample_ids[row])
    return row[field]
  end
end

---@param samples core.SampleTable
---@param by core.StackKey  one of Profile:group's
---@param how { count: integer?, divisors: table?, row_of: fun(grouping: core.Grouping, id: integer): table }
---@return table[] list  the largest first: what `row_of` gives, with its key
---@return integer omitted
function stack_groups.rows(samples, by, how)
  local grouping = stack_groups.new(samples, by, { divisors = how.divisors })
  -- Stacks of equal weight stay in the profile's order: there are many, and their keys are slow to compare.
  local ids = stack_groups.largest(grouping, how.count, by == "stack" and not how.divisors)
  local list, sample_ids =
    new_table(#ids, 0), new_table(0, by == "stack" and math.max(#ids - WHOLE_ROWS, 0) or 0)
  local unfilled = { __index = fill_when_read, samples = samples, frames = {}, sample_ids = sample_ids }
  for index, id in ipairs(ids) do
    local row, sample_id, frame = how.row_of(grouping, id), grouping:origin(id)
    if by ~= "stack" then
      row.key = grouping:text(id)
    elseif index <= WHOLE_ROWS then
      give_stack(row, unfilled, sample_id)
    else
      sample_ids[setmetatable(row, unfilled)] = sample_id
    end
    if by == "line" and frame then
      row.source = samples:frame(frame).source
    end
    list[index] = row
  end
  local omitted = grouping:size() - #list
  grouping:close()
  return list, omitted
end

return stack_groups
