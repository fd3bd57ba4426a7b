-- Adds samples up by several keys at once.

local errors = require "bpfscript.util.errors"
local keys = require "bpfscript.profile.keys"
local label_groups = require "bpfscript.profile.label_groups"
local lists = require "bpfscript.util.lists"
local model = require "bpfscript.profile.model"
local rows = require "bpfscript.profile.rows"
local stack_groups = require "bpfscript.profile.stack_groups"
local tables = require "bpfscript.profile.tables"

local key_lists = {}

---@class bs.KeyListPass
---@field by bs.GroupKey[]
---@field stack_keys core.StackKey[]
---@field label_key fun(labels: bs.Sample): string
---@field label_parts table<string, bs.Group[]>  by label key: its group for each key that reads labels

---Gives a row that has its figures the keys and their details.
---@param pass bs.KeyListPass
---@param row table
---@param label_key string
---@param stack_parts table<string, table>  by the name of their key
---@return bs.Group row
local function with_keys(pass, row, label_key, stack_parts)
  local texts = {}
  row.keys = {}
  for index, by in ipairs(pass.by) do
    local part = stack_parts[by] or pass.label_parts[label_key][index]
    row.keys[index], texts[index] = part.key, tostring(part.key)
    for _, name in ipairs(keys.DETAILS) do
      row[name] = by == "tid" and part[name] or row[name] or part[name]
    end
  end
  row.key = table.concat(texts, ", ")
  return row
end

---C adds up by one key of stacks, so that only the largest groups become rows.
---@param pass bs.KeyListPass
---@param samples core.SampleTable
---@param count integer?
---@return bs.Group[]
---@return integer size
local function by_one_stack_key(pass, samples, count)
  local by, frames = pass.stack_keys[1], {}
  local grouping = stack_groups.new(samples, by, { label_key = pass.label_key })
  local row_of = stack_groups.row_maker(samples, grouping, by, stack_groups.fill_figures)
  local list = lists.map(stack_groups.largest(grouping, count, by == "stack"), function(id)
    local row = row_of(id)
    row.self = by == "frame" and select(5, grouping:sums(id)) or nil
    return with_keys(pass, row, pass.label_key(samples:sample(grouping:origin(id), frames)), { [by] = row })
  end)
  local size = grouping:size()
  grouping:close()
  return list, size
end

---@param samples core.SampleTable
---@param by core.StackKey  not "frame"
---@return table<integer, integer>  by sample: its group, unless the key leaves it out
---@return table<integer, table>  the row of each group, which is made on first use
local function stack_index(samples, by)
  local grouping, group_of = stack_groups.new(samples, by):leave_open(), {}
  for id = 1, grouping:size() do
    for _, member in ipairs(grouping:member_ids(id)) do
      group_of[member] = id
    end
  end
  return group_of, model.memo(stack_groups.row_maker(samples, grouping, by, stack_groups.fill_figures))
end

---Adds up each sample in Lua, by the groups that C gives it for each key of stacks.
---@param pass bs.KeyListPass
---@param profile bs.Profile
---@param count integer?
---@return bs.Group[]
---@return integer size
local function by_each_sample(pass, profile, count)
  local group_of, parts_of, sample_id = {}, {}, 0
  for index, by in ipairs(pass.stack_keys) do
    group_of[index], parts_of[index] = stack_index(tables.summed(profile), by)
  end
  local needs_stacks = pass.stack_keys[1] or lists.set(lists.map(pass.by, type))["function"]
  local all = label_groups.by_reader(label_groups.each(profile, needs_stacks ~= nil), function(sample)
    sample_id = sample_id + 1
    local ids = lists.map(group_of, function(groups)
      return groups[sample_id]
    end)
    return #ids == #group_of and table.concat(ids, " ") .. ":" .. pass.label_key(sample)
  end)
  all = lists.filter(all, function(row)
    return row.key
  end)
  local list = lists.map(rows.first(all, count, label_groups.larger), function(row)
    local ids, label_key = tostring(row.key):match "(.*):(.*)"
    local next_id, parts = ids:gmatch "%d+", {}
    for index, by in ipairs(pass.stack_keys) do
      parts[by] = parts_of[index][tonumber(next_id())]
    end
    return with_keys(pass, row, label_key, parts)
  end)
  return list, #all
end

---@param pass bs.KeyListPass
---@param profile bs.Profile
---@return fun(sample: bs.Sample): string  which also fills `label_parts`
local function label_key_of(pass, profile)
  local finders, count = {}, 0
  for index, by in ipairs(pass.by) do
    finders[index] = not keys.OF_STACKS[by] and label_groups.finder(profile, by)
  end
  local numbers = model.memo(function()
    count = count + 1
    return count
  end)
  return function(sample)
    local parts, key = {}, ""
    for index, find in ipairs(finders) do
      parts[index] = find and find(sample)
      key = key .. numbers[parts[index]] .. " "
    end
    pass.label_parts[key] = parts
    return key
  end
end

---@param profile bs.Profile
---@param by bs.GroupKey[]
---@param count integer?  the result has at least so many of the largest; all if nil
---@return bs.Group[]  without shares
---@return integer size  how many there are in all
function key_lists.sums(profile, by, count)
  local pass = { by = by, label_parts = {} }
  pass.stack_keys = lists.filter(by, function(key)
    return keys.OF_STACKS[key]
  end)
  pass.label_key = label_key_of(pass, profile)
  local has_function = lists.set(lists.map(by, type))["function"]
  if #pass.stack_keys == 1 and not has_function then
    return by_one_stack_key(pass, tables.summed(profile), count)
  elseif lists.set(by)["frame"] then
    errors.raise(
      "usage",
      "the key frame goes with neither a function nor another key of stacks, since a stack has many frames",
      "filter by the other key instead"
    )
  end
  -- Without keys of stacks there are few rows, and all of them let equal ones be ordered by their keys.
  return by_each_sample(pass, profile, pass.stack_keys[1] and count)
end

return key_lists
