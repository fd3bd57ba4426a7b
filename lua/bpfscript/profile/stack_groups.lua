-- Adds samples up by their stacks. C does that, so that only the groups that are shown become Lua values.

local core_grouping = require "bpfscript.core.grouping"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local rows = require "bpfscript.profile.rows"
local stand_ins = require "bpfscript.util.stand_ins"

local stack_groups = {}

-- A million rows with their keys and stacks would take a gigabyte, so a longer list has stand-ins.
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

---@param samples core.SampleTable
---@param grouping core.Grouping
---@param by core.StackKey
---@param fill_figures bs.FillFigures
---@return fun(id: integer): table
function stack_groups.row_maker(samples, grouping, by, fill_figures)
  local frames = {}
  return function(id)
    local row, sample, frame = {}, grouping:origin(id)
    fill_figures(row, grouping, id)
    row.key = grouping:text(id)
    if by == "stack" then
      row.stack = model.frames(samples:sample(sample, frames))
    elseif by == "line" and frame then
      row.source = samples:frame(frame).source
    end
    return row
  end
end

---A loop over the keys and figures of all rows makes none of them, and so takes no memory.
---@param grouping core.Grouping  by stack
---@param fill_figures bs.FillFigures
---@return fun(id: integer, field: any): boolean, any
local function field_reader(grouping, fill_figures)
  local latest_id, figures
  return function(id, field)
    if field == "stack" then
      return false
    elseif field == "key" then
      return true, grouping:text(id)
    elseif id ~= latest_id then
      local filled = {}
      fill_figures(filled, grouping, id)
      latest_id, figures = id, filled
    end
    return true, figures[field]
  end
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
  local make = stack_groups.row_maker(samples, grouping, by, how.fill_figures)
  if by == "stack" and #list > MOST_WHOLE_ROWS then
    stand_ins.replace(list, { make = make, read = field_reader(grouping, how.fill_figures) })
    grouping:leave_open()
    return list, omitted
  end
  for index, id in ipairs(list) do
    list[index] = make(id)
  end
  grouping:close()
  return list, omitted
end

return stack_groups
